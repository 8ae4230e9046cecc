package proc

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Table lists the processes that this one can see.
func Table() (table []Entry) {
	dir, err := os.Open("/proc")
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(-1)
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			if e, ok := Read(pid); ok {
				table = append(table, e)
			}
		}
	}
	return table
}

// Read describes a process, if it exists. The fields are those of proc_pid_stat(5).
func Read(pid int) (Entry, bool) {
	fd, err := unix.Open("/proc/"+strconv.Itoa(pid)+"/stat", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return Entry{}, false
	}
	defer unix.Close(fd)
	var buffer [1024]byte
	n, _ := unix.Read(fd, buffer[:])
	stat := buffer[:max(n, 0)]
	// The name is the process's own choice, and may hold brackets and spaces.
	from, to := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
	fields := strings.Fields(string(stat[to+1:]))
	const state, parent, group, session, times, threads, start, pages = 0, 1, 2, 3, 11, 17, 19, 21
	if from < 0 || to < from || len(fields) <= pages {
		return Entry{}, false
	}
	e := Entry{PID: pid, Name: string(stat[from+1 : to]), Zombie: fields[state] == "Z"}
	e.Ended = e.Zombie && fields[threads] == "1"
	e.Stopped = strings.EqualFold(fields[state], "T")
	e.Parent, _ = strconv.Atoi(fields[parent])
	e.Group, _ = strconv.Atoi(fields[group])
	e.Session, _ = strconv.Atoi(fields[session])
	e.Running = fields[state] == "R" || fields[state] == "D"
	e.Start, _ = strconv.ParseUint(fields[start], 10, 64)
	e.Pages, _ = strconv.ParseInt(fields[pages], 10, 64)
	const tick = 10 * time.Millisecond // USER_HZ is 100 wherever Go runs
	for _, field := range fields[times : times+4] {
		ticks, _ := strconv.ParseInt(field, 10, 64)
		e.CPU += time.Duration(ticks) * tick
	}
	return e, true
}

// HasVariable reports whether a process was started with a NAME=value.
func HasVariable(pid int, variable string) bool {
	env, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/environ")
	return bytes.Contains(env, []byte(variable+"\x00"))
}

// BootID changes when the machine starts again, which voids every id and start time.
func BootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}
