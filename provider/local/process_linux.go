package local

import (
	"bytes"
	"os"
	"strconv"
	"strings"
)

func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}

func startTime(pid int) (start uint64, running bool) {
	entry, running := readProcess(pid)
	return entry.start, running
}

func readProcess(pid int) (entry processEntry, running bool) {
	// The fields of proc_pid_stat(5), counted from the one after the name.
	const state, parent, threads, start = 0, 1, 17, 19
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if err != nil || len(fields) <= start {
		return entry, false
	}
	entry.parent, _ = strconv.Atoi(fields[parent])
	entry.start, _ = strconv.ParseUint(fields[start], 10, 64)
	// The first thread can be a zombie while the last still empties the PID namespace.
	return entry, fields[state] != "Z" || fields[threads] != "1"
}

func processTable() map[int]processEntry {
	table := map[int]processEntry{}
	entries, _ := os.ReadDir("/proc")
	for _, dir := range entries {
		if pid, err := strconv.Atoi(dir.Name()); err == nil {
			if entry, running := readProcess(pid); running {
				table[pid] = entry
			}
		}
	}
	return table
}

func hasVariable(pid int, variable string) bool {
	env, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/environ")
	return bytes.Contains(env, []byte(variable+"\x00"))
}
