package sandbox

import (
	"path/filepath"
	"slices"

	"github.com/berth/berth/internal/base/subpath"
)

// Guarded is a path among the writable ones that commands can read, but not
// change, replace or move away, at a level that has no mounts to cover it with.
type Guarded struct {
	Path string
	Kind GuardKind
	// Blank is what a [GuardPlaceholder] holds.
	Blank string
}

// GuardKind says what is at a guarded path. Seatbelt treats all alike. Landlock
// cannot keep one name in a directory from being made, so something has to be
// there.
type GuardKind int

// The kinds of guarded path.
const (
	GuardFile        GuardKind = iota // a file, if it exists
	GuardPlaceholder                  // a file that is made if it is absent
	GuardEmptyDir                     // a directory that stays empty
	GuardGitConfig                    // a file in which git may still make harmless settings
)

// parents lists the writable directories above guarded paths. Renaming one would
// move the guarded path with it.
func (p *Policy) parents() []string {
	var dirs []string
	for _, g := range p.Guarded {
		for dir := filepath.Dir(g.Path); dir != "/" && subpath.WithinAny(p.Write, dir); dir = filepath.Dir(dir) {
			dirs = append(dirs, dir)
		}
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}
