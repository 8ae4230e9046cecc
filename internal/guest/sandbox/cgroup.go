package sandbox

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/provider"
)

// Cgroups are the settings that would enforce a workspace's limits. macOS has
// no controller for any.
type Cgroups struct {
	settings []setting
	// incomplete is set when a limit has no delegated controller.
	incomplete bool
}

type setting struct {
	dir, file, value string
	// optional files exist only where the kernel accounts for swap.
	optional bool
}

// Limit plans the groups for the workspace in dir. It changes nothing.
func Limit(dir string, limits provider.Limits) Cgroups {
	if limits == (provider.Limits{}) {
		return Cgroups{}
	}
	membership, _ := os.ReadFile("/proc/self/cgroup")
	name := fmt.Sprintf("berth-%.8x", sha256.Sum256([]byte(dir)))
	return planGroups("/sys/fs/cgroup", string(membership), name, limits)
}

func planGroups(mount, membership, name string, limits provider.Limits) Cgroups {
	var c Cgroups
	add := func(controller string, v1, v2 setting) {
		parent, unified := delegated(mount, membership, controller)
		if parent == "" {
			c.incomplete = true
			return
		}
		s := v1
		if unified {
			s = v2
		}
		s.dir = filepath.Join(parent, name)
		c.settings = append(c.settings, s)
	}
	if limits.Processes > 0 {
		most := setting{file: "pids.max", value: strconv.FormatInt(limits.Processes, 10)}
		add("pids", most, most)
	}
	if limits.MemoryBytes > 0 {
		most := strconv.FormatInt(limits.MemoryBytes, 10)
		add("memory", setting{file: "memory.limit_in_bytes", value: most}, setting{file: "memory.max", value: most})
		add("memory", setting{file: "memory.memsw.limit_in_bytes", value: most, optional: true},
			setting{file: "memory.swap.max", value: "0", optional: true})
	}
	if limits.CPUs > 0 {
		const period = 100_000 // microseconds, the kernel's default
		quota := strconv.Itoa(max(1000, int(limits.CPUs*period)))
		add("cpu", setting{file: "cpu.cfs_quota_us", value: quota}, setting{file: "cpu.max", value: quota})
	}
	return c
}

// delegated returns a cgroup in which this process may make another that has
// the controller, or "". membership is the text of /proc/self/cgroup.
func delegated(mount, membership, controller string) (dir string, unified bool) {
	writable := func(dir string) bool { return unix.Access(filepath.Join(dir, "cgroup.procs"), unix.W_OK) == nil }
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(fields) != 3 {
			continue
		}
		if slices.Contains(strings.Split(fields[1], ","), controller) {
			if own := filepath.Join(mount, controller, fields[2]); writable(own) {
				return own, false
			}
		} else if fields[1] == "" {
			// In version 2 only the root may hold processes and hand
			// controllers down as well, so elsewhere it takes a sibling.
			for _, path := range []string{fields[2], filepath.Dir(fields[2])} {
				dir := filepath.Join(mount, path)
				enabled, _ := os.ReadFile(filepath.Join(dir, "cgroup.subtree_control"))
				if slices.Contains(strings.Fields(string(enabled)), controller) && writable(dir) {
					return dir, true
				}
			}
		}
	}
	return "", false
}

// Delegated reports whether this process has a controller for every limit.
func (c Cgroups) Delegated() bool { return !c.incomplete }

// Dirs lists the groups, which are for the caller to remove once they are empty.
func (c Cgroups) Dirs() (dirs []string) {
	for _, s := range c.settings {
		dirs = append(dirs, s.dir)
	}
	return slices.Compact(dirs)
}

// Apply moves a process into the groups, and reports whether every limit holds.
func (c Cgroups) Apply(pid int) bool {
	held := !c.incomplete
	write := func(dir, file, value string) bool {
		return os.WriteFile(filepath.Join(dir, file), []byte(value), 0o644) == nil
	}
	for _, s := range c.settings {
		_ = os.Mkdir(s.dir, 0o755)
		held = (write(s.dir, s.file, s.value) || s.optional) && held
	}
	for _, dir := range c.Dirs() {
		held = write(dir, "cgroup.procs", strconv.Itoa(pid)) && held
	}
	return held
}
