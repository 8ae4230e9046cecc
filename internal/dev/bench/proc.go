package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// What is here reads /proc, so the rows that use it run on Linux alone.

// family returns a process and its descendants.
func family(pid int) []int {
	pids := []int{pid}
	for _, list := range get(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))) {
		text, _ := os.ReadFile(list) // the thread may have ended
		for child := range strings.FieldsSeq(string(text)) {
			pids = append(pids, family(get(strconv.Atoi(child)))...)
		}
	}
	return pids
}

// cpuOf is what a process and its descendants, living or reaped, have used.
func cpuOf(pid int) (total time.Duration) {
	const tick = 10 * time.Millisecond // USER_HZ
	for _, pid := range family(pid) {
		stat := string(get(os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))))
		// These are utime, stime, cutime and cstime in proc_pid_stat(5).
		for _, field := range strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])[11:15] {
			total += time.Duration(get(strconv.Atoi(field))) * tick
		}
	}
	return total
}

// cpuOfCommands is what the commands that have been waited for have used.
func cpuOfCommands() time.Duration {
	var usage syscall.Rusage
	must(syscall.Getrusage(syscall.RUSAGE_CHILDREN, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// memoryOf is the proportional set size of a process and its descendants, in MB.
func memoryOf(pid int) (total float64) {
	for _, pid := range family(pid) {
		_, rest, _ := strings.Cut(string(get(os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid)))), "\nPss:")
		total += get(strconv.ParseFloat(strings.Fields(rest)[0], 64)) * 1024 / 1e6
	}
	return total
}
