package guest

import (
	"bytes"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// adoptsOrphans says that a process whose parent has ended becomes the
// guest's child.
const adoptsOrphans = true

// marks label a job's processes, so that a daemon which has left its session,
// lost its parent, closed its descriptors and overwritten its environment is
// still known for whose it is.
//
// The label is the soft RLIMIT_LOCKS. Every descendant inherits it, /proc shows
// it to anyone, and no kernel since 2.4.25 enforces it (see getrlimit(2)). It
// counts down from a random base, so that a guest inside this one does not hand
// out the same labels.
type marks struct{ base, hard uint64 }

func adoptOrphans() (marks, error) {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_LOCKS, &limit); err != nil {
		return marks{}, err
	}
	m := marks{base: min(limit.Max, 1<<40+rand.Uint64N(1<<50)), hard: limit.Max}
	return m, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
}

// set labels the children forked from now on. Should it fail, a job is still
// known by its session.
func (m marks) set(id uint64) {
	_ = unix.Setrlimit(unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: m.base - id%max(m.base, 1), Max: m.hard})
}

// of returns the id of the job that a process is labelled with, or zero.
func (m marks) of(pid int) uint64 {
	limits, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/limits")
	_, row, _ := strings.Cut(string(limits), "Max file locks")
	soft, _, _ := strings.Cut(strings.TrimSpace(row), " ")
	mark, err := strconv.ParseUint(soft, 10, 64)
	if err != nil {
		return 0
	}
	return m.base - mark
}

func processTable() []task {
	proc, err := os.Open("/proc")
	if err != nil {
		return nil
	}
	defer proc.Close()
	names, _ := proc.Readdirnames(-1)
	var table []task
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			if t, ok := readTask(pid); ok {
				table = append(table, t)
			}
		}
	}
	return table
}

// readTask parses /proc/pid/stat, which proc_pid_stat(5) describes.
func readTask(pid int) (task, bool) {
	fd, err := unix.Open("/proc/"+strconv.Itoa(pid)+"/stat", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return task{}, false
	}
	defer unix.Close(fd)
	var buffer [1024]byte
	n, _ := unix.Read(fd, buffer[:])
	stat := buffer[:max(n, 0)]
	// The name is the process's own choice, and may hold brackets and spaces.
	from, to := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
	fields := strings.Fields(string(stat[to+1:]))
	if from < 0 || to < from || len(fields) < 20 {
		return task{}, false
	}
	t := task{pid: pid, name: string(stat[from+1 : to]), zombie: fields[0] == "Z"}
	t.parent, _ = strconv.Atoi(fields[1])
	t.group, _ = strconv.Atoi(fields[2])
	t.session, _ = strconv.Atoi(fields[3])
	t.born, _ = strconv.ParseUint(fields[19], 10, 64)
	return t, true
}

func platformSignals() []os.Signal { return []os.Signal{syscall.SIGSTKFLT} }
