package local

import (
	"bytes"

	"golang.org/x/sys/unix"
)

const zombie = 5 // SZOMB

func bootID() string {
	id, _ := unix.Sysctl("kern.bootsessionuuid")
	return id
}

func startTime(pid int) (start uint64, running bool) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return 0, false
	}
	return uint64(info.Proc.P_starttime.Nano()), info.Proc.P_stat != zombie
}

func processTable() map[int]processEntry {
	table := map[int]processEntry{}
	all, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	for _, info := range all {
		if info.Proc.P_stat != zombie {
			table[int(info.Proc.P_pid)] = processEntry{
				parent: int(info.Eproc.Ppid), start: uint64(info.Proc.P_starttime.Nano()),
			}
		}
	}
	return table
}

func hasVariable(pid int, variable string) bool {
	argsAndEnv, _ := unix.SysctlRaw("kern.procargs2", pid)
	return bytes.Contains(argsAndEnv, []byte("\x00"+variable+"\x00"))
}
