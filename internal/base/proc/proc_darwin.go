package proc

import (
	"bytes"

	"golang.org/x/sys/unix"
)

// Table lists the processes that this one can see.
func Table() (table []Entry) {
	all, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	for i := range all {
		table = append(table, entryOf(&all[i]))
	}
	return table
}

// Read describes a process, if it exists.
func Read(pid int) (Entry, bool) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return Entry{}, false
	}
	return entryOf(info), true
}

func entryOf(info *unix.KinfoProc) Entry {
	const stopped, zombie = 4, 5 // SSTOP and SZOMB in sys/proc.h
	e := Entry{
		PID: int(info.Proc.P_pid), Parent: int(info.Eproc.Ppid), Group: int(info.Eproc.Pgid),
		Start: uint64(info.Proc.P_starttime.Nano()), Name: unix.ByteSliceToString(info.Proc.P_comm[:]),
		Zombie: info.Proc.P_stat == zombie, Ended: info.Proc.P_stat == zombie,
		Stopped: info.Proc.P_stat == stopped,
	}
	if e.PID > 0 {
		e.Session, _ = unix.Getsid(e.PID)
	}
	return e
}

// HasVariable reports whether a process was started with a NAME=value.
func HasVariable(pid int, variable string) bool {
	argsAndEnv, _ := unix.SysctlRaw("kern.procargs2", pid)
	return bytes.Contains(argsAndEnv, []byte("\x00"+variable+"\x00"))
}

// BootID changes when the machine starts again, which voids every id and start time.
func BootID() string {
	id, _ := unix.Sysctl("kern.bootsessionuuid")
	return id
}
