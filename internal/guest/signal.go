package guest

import (
	"os"
	"os/signal"
	"runtime"
	"syscall"
)

// surviveSignals keeps a command's `kill 1` or `kill $PPID` from ending the
// guest. The signals are caught and dropped rather than ignored, because a
// child would inherit being deaf to them.
func surviveSignals() {
	last := syscall.Signal(31)
	if runtime.GOOS == "linux" {
		last = 64
	}
	dropped := make(chan os.Signal, 1)
	for s := syscall.Signal(1); s <= last; s++ {
		switch s {
		case syscall.SIGKILL, syscall.SIGSTOP, syscall.SIGCHLD, syscall.SIGURG, syscall.SIGPROF:
		default:
			signal.Notify(dropped, s)
		}
	}
}
