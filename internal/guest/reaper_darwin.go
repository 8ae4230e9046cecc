package guest

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// adoptsOrphans is false because macOS has no subreaper: an orphan goes to
// launchd, and is known only for as long as it stays in its job's session.
const adoptsOrphans = false

type marks struct{}

func adoptOrphans() (marks, error) { return marks{}, nil }

func (marks) set(uint64) {}

func (marks) of(int) uint64 { return 0 }

func processTable() []task {
	all, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	table := make([]task, len(all))
	for i := range all {
		table[i] = taskOf(&all[i])
	}
	return table
}

func readTask(pid int) (task, bool) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return task{}, false
	}
	return taskOf(info), true
}

func taskOf(info *unix.KinfoProc) task {
	const zombie = 5 // SZOMB in sys/proc.h
	t := task{
		pid: int(info.Proc.P_pid), parent: int(info.Eproc.Ppid), group: int(info.Eproc.Pgid),
		born: uint64(info.Proc.P_starttime.Nano()), name: unix.ByteSliceToString(info.Proc.P_comm[:]),
		zombie: info.Proc.P_stat == zombie,
	}
	if t.pid > 0 {
		t.session, _ = unix.Getsid(t.pid)
	}
	return t
}

func platformSignals() []os.Signal { return []os.Signal{syscall.SIGEMT} }
