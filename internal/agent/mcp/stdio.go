package mcp

import (
	"os"

	"golang.org/x/sys/unix"
)

// TakeStdio moves the process's standard input and output to descriptors that
// nothing else knows, and points 0 at the null device and 1 at standard error.
// After it no child and no stray print can consume or corrupt the protocol.
func TakeStdio() (in, out *os.File, err error) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, nil, err
	}
	defer null.Close()
	move := func(fd, replacement int) (*os.File, error) {
		private, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 3)
		if err != nil {
			return nil, err
		}
		return os.NewFile(uintptr(private), "mcp"), unix.Dup2(replacement, fd)
	}
	in, err = move(0, int(null.Fd()))
	if err != nil {
		return nil, nil, err
	}
	out, err = move(1, 2)
	return in, out, err
}
