package guest

import (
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

func platformSignals() []os.Signal { return []os.Signal{syscall.SIGSTKFLT} }
