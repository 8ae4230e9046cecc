// Package proc reads the system's process table.
package proc

import (
	"os"
	"runtime"
	"syscall"
	"time"
)

// Entry is a process as the table showed it.
type Entry struct {
	PID, Parent, Group, Session int
	// Start tells it from a later process with the same id.
	Start uint64
	Name  string
	// Running means that its first thread wants the processor or the disk. Only Linux tells.
	Running bool
	// Zombie means that its first thread has ended, and Ended that all have. The
	// last may take a while, for example to empty a PID namespace.
	Zombie, Ended bool
	// Stopped means that a signal or a debugger holds its first thread.
	Stopped bool
	// CPU is the time that it and the children that it has reaped have used, and Pages how
	// many it has resident. Only Linux tells.
	CPU   time.Duration
	Pages int64
}

// Signal does nothing if the id has passed to another process. Where there are
// pidfds, holding one across the check leaves no gap at all.
func (e Entry) Signal(s syscall.Signal) {
	p, err := os.FindProcess(e.PID)
	if err != nil {
		return
	}
	if now, ok := Read(e.PID); ok && now.Start == e.Start {
		_ = p.Signal(s)
	}
	_ = p.Release()
}

// Self is a path to this program. On Linux it works even after an upgrade has
// replaced the file, and in a sandbox that does not show it.
func Self() (string, error) {
	if runtime.GOOS == "linux" {
		return "/proc/self/exe", nil
	}
	return os.Executable()
}
