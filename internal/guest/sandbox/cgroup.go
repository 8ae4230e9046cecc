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

// Cgroups are the settings that would enforce a workspace's limits.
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
	const period = 100_000 // microseconds, the kernel's default
	processes, memory := strconv.FormatInt(limits.Processes, 10), strconv.FormatInt(limits.MemoryBytes, 10)
	quota := strconv.Itoa(max(1000, int(limits.CPUs*period)))
	var c Cgroups
	for _, limit := range []struct {
		wanted     bool
		controller string
		v1, v2     []setting
	}{
		{limits.Processes > 0, "pids", []setting{{file: "pids.max", value: processes}},
			[]setting{{file: "pids.max", value: processes}}},
		{
			limits.MemoryBytes > 0, "memory",
			[]setting{
				{
					file: "memory.limit_in_bytes", value: memory,
				}, {file: "memory.memsw.limit_in_bytes", value: memory, optional: true},
			},
			[]setting{{file: "memory.max", value: memory}, {file: "memory.swap.max", value: "0", optional: true}},
		},
		{limits.CPUs > 0, "cpu", []setting{{file: "cpu.cfs_quota_us", value: quota}},
			[]setting{{file: "cpu.max", value: quota}}},
	} {
		if !limit.wanted {
			continue
		}
		parent, unified := delegated(mount, membership, limit.controller)
		if parent == "" {
			c.incomplete = true
			continue
		}
		settings := limit.v1
		if unified {
			settings = limit.v2
		}
		for _, s := range settings {
			s.dir = filepath.Join(parent, name)
			c.settings = append(c.settings, s)
		}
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
func (c Cgroups) Dirs() []string {
	var dirs []string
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
