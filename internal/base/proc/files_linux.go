package proc

import (
	"os"
	"strconv"
	"strings"
)

// AllStopped reports whether none of the process's threads can run.
func (e Entry) AllStopped() bool {
	threads, _ := os.ReadDir("/proc/" + strconv.Itoa(e.PID) + "/task")
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		if now, exists := Read(id); exists && !now.Stopped && !now.Zombie {
			return false
		}
	}
	return true
}

// Writing returns the paths of what the process has open for writing, or mapped
// so that it can write there. It is empty for one that may not be inspected.
func (e Entry) Writing() (paths []string) {
	dir := "/proc/" + strconv.Itoa(e.PID)
	descriptors, _ := os.ReadDir(dir + "/fd")
	for _, fd := range descriptors {
		// The link's own mode shows how the file was opened: proc_pid_fd(5).
		if info, err := fd.Info(); err == nil && info.Mode()&0o200 != 0 {
			target, _ := os.Readlink(dir + "/fd/" + fd.Name())
			paths = append(paths, target)
		}
	}
	maps, _ := os.ReadFile(dir + "/maps")
	for line := range strings.Lines(string(maps)) {
		_, rest, _ := strings.Cut(line, " ")
		if at := strings.IndexByte(rest, '/'); at > 3 && rest[1] == 'w' && rest[3] == 's' {
			paths = append(paths, strings.TrimSuffix(rest[at:], "\n"))
		}
	}
	return paths
}
