// Package occupant finds the processes that use a tree from outside its
// sandbox, such as an editor's build or a shell in another terminal.
package occupant

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/berth/berth/internal/base/proc"
	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/guest/sandbox"
)

// Process is one that stands in a tree, or has a file there open for writing.
type Process struct {
	PID     int
	Name    string
	Writing bool
}

// Of returns the occupants of a directory that this user can see in /proc,
// other than this process and those of berth's guests. A system without /proc
// has none.
func Of(root string) []Process {
	var found []Process
	for _, name := range processes() {
		pid, err := strconv.Atoi(name)
		if err != nil || pid == os.Getpid() {
			continue
		}
		dir := "/proc/" + name
		writing := writesTo(dir, root)
		if (writing || leadsInto(dir+"/cwd", root)) && !inGuest(pid) {
			comm, _ := os.ReadFile(dir + "/comm")
			found = append(found, Process{PID: pid, Name: strings.TrimSpace(string(comm)), Writing: writing})
		}
	}
	return found
}

// Any reports whether a process that this user can see, this one included,
// stands in a directory or has anything there open.
func Any(root string) bool {
	for _, name := range processes() {
		dir := "/proc/" + name
		inside := func(fd string) bool { return leadsInto(dir+"/fd/"+fd, root) }
		if leadsInto(dir+"/cwd", root) || slices.ContainsFunc(names(dir+"/fd"), inside) {
			return true
		}
	}
	return false
}

// processes leaves out the kernel's threads, which are most of a quiet machine's.
func processes() []string {
	kernel := map[string]bool{}
	// They are the children of a process 2 that has no parent, group or session.
	if stat, _ := os.ReadFile("/proc/2/stat"); bytes.HasPrefix(stat, []byte("2 (kthreadd) S 0 0 0 ")) {
		threads, _ := os.ReadFile("/proc/2/task/2/children")
		for pid := range strings.FieldsSeq(string(threads)) {
			kernel[pid] = true
		}
	}
	return slices.DeleteFunc(names("/proc"), func(name string) bool {
		return name[0] < '0' || name[0] > '9' || kernel[name]
	})
}

func names(dir string) []string {
	f, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer f.Close()
	list, _ := f.Readdirnames(0)
	return list
}

func leadsInto(link, root string) bool {
	target, _ := os.Readlink(link)
	return subpath.Within(root, target)
}

func writesTo(process, root string) bool {
	for _, fd := range names(process + "/fd") {
		link := filepath.Join(process, "fd", fd)
		if !leadsInto(link, root) {
			continue
		}
		// The link's own mode shows how the file was opened: proc_pid_fd(5).
		if info, err := os.Lstat(link); err == nil && info.Mode()&0o200 != 0 {
			return true
		}
	}
	return false
}

// inGuest reports whether a process is a guest, descends from one, or has just
// ended.
func inGuest(pid int) bool {
	for pid != 0 {
		cmdline, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cmdline")
		entry, exists := proc.Read(pid)
		if runsGuest(strings.Split(string(cmdline), "\x00")) || !exists {
			return true
		}
		pid = entry.Parent
	}
	return false
}

// runsGuest reports whether a command line is a guest's. In a container, the
// guest may be an argument of the engine's init, of a shell or of a loader.
func runsGuest(argv []string) bool {
	return filepath.Base(argv[0]) == sandbox.LocalGuest ||
		slices.Contains(argv, sandbox.ContainerDir+"/"+sandbox.ContainerGuest)
}
