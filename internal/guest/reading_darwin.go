package guest

import "golang.org/x/sys/unix"

const getTermios = unix.TIOCGETA

// awaitsLine is false, because macOS does not show that a process is blocked in a read.
func awaitsLine(string) bool { return false }
