// Package build says which berth this program is.
package build

import (
	"cmp"
	"os"
	"runtime/debug"
	"strings"
	"time"
)

// Info identifies a build.
type Info struct {
	Version string `json:"version"`
	Commit  string `json:"commit,omitempty"`
	// Time is the commit's, or the program file's when the source was not
	// exactly a commit.
	Time time.Time `json:"time"`
}

const unversioned = "(devel)"

// Current describes the running program, from what the Go toolchain stamped
// into it.
func Current() Info {
	b := Info{Version: unversioned}
	if stamp, ok := debug.ReadBuildInfo(); ok {
		b.Version = cmp.Or(stamp.Main.Version, unversioned)
		for _, setting := range stamp.Settings {
			switch setting.Key {
			case "vcs.revision":
				b.Commit = setting.Value
			case "vcs.time":
				b.Time, _ = time.Parse(time.RFC3339, setting.Value) // zero if unreadable, which is handled below
			}
		}
	}
	if b.Time.IsZero() || !b.exact() {
		if program, err := os.Executable(); err == nil {
			if file, err := os.Stat(program); err == nil {
				b.Time = file.ModTime().UTC()
			}
		}
	}
	return b
}

// exact reports whether the version names one state of the source.
func (b Info) exact() bool {
	return b.Version != unversioned && !strings.HasSuffix(b.Version, "+dirty")
}

// Newer reports whether b is different from other, and later.
func (b Info) Newer(other Info) bool {
	return (b.Version != other.Version || !b.exact()) && b.Time.After(other.Time)
}
