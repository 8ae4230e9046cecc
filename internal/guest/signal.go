package guest

import (
	"os"
	"os/signal"
	"syscall"
)

// surviveSignals keeps a command's `kill 1` or `kill $PPID` from ending the
// guest. The signals are caught and dropped rather than ignored, because a
// child would inherit an ignored signal.
func surviveSignals() {
	// These are the ones by which os/signal says that a program ends or stops.
	// Catching each takes two thread switches, so the others are left alone.
	signal.Notify(make(chan os.Signal, 1), append(platformSignals(),
		syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM, syscall.SIGPIPE,
		syscall.SIGQUIT, syscall.SIGILL, syscall.SIGTRAP, syscall.SIGABRT, syscall.SIGSYS,
		syscall.SIGBUS, syscall.SIGFPE, syscall.SIGSEGV,
		syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU)...)
}
