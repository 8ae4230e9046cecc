package daemon

import (
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/berth/berth/fault"
)

// confinement is what a process can see of the machine: its namespaces, and
// the seccomp filters by which sandboxes without namespaces show. It is empty
// where there is no /proc.
type confinement map[string]string

func ownConfinement() confinement {
	c := confinement{}
	for link, name := range map[string]string{"mnt": "mount", "user": "user", "pid": "process", "net": "network"} {
		if id, err := os.Readlink("/proc/self/ns/" + link); err == nil {
			c[name+" namespace"] = id
		}
	}
	status, _ := os.ReadFile("/proc/self/status") // absent on macOS
	if _, rest, found := strings.Cut(string(status), "Seccomp_filters:"); found {
		count, _, _ := strings.Cut(rest, "\n")
		c["system call filters"] = strings.TrimSpace(count)
	}
	return c
}

// admit refuses a daemon that is confined differently. Paths would mean other
// things to it, and either the caller would get out of its sandbox through the
// daemon, or every workspace would be stuck in the daemon's.
func (c confinement) admit(daemon card) error {
	var differ []string
	for _, name := range slices.Sorted(maps.Keys(c)) {
		if theirs, known := daemon.Within[name]; known && theirs != c[name] {
			differ = append(differ, name)
		}
	}
	if differ == nil {
		return nil
	}
	return fault.New(fault.Unsupported, "this command and berth's daemon (pid %d) are in different sandboxes: "+
		"they do not share their %s; nothing was done", daemon.PID, strings.Join(differ, ", ")).
		WithHint("if this command is the sandboxed one:  run it outside, or give it a BERTH_HOME of its own\n" +
			"if the daemon is:                      berth daemon stop, then repeat the command")
}
