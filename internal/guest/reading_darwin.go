package guest

import (
	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/base/proc"
)

const getTermios = unix.TIOCGETA

// awaitsLine is false, because macOS does not show that a process is blocked in a read.
func awaitsLine(string, []proc.Entry) bool { return false }
