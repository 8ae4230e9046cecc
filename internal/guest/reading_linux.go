package guest

import (
	"errors"

	"golang.org/x/sys/unix"
)

const getTermios = unix.TCGETS

// awaitsLine reports whether a process is blocked in a read of a terminal. The kernel
// lets one read at a time, so another that will not wait fails, even if it is for no bytes.
func awaitsLine(terminal string) bool {
	fd, err := unix.Open(terminal, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	_, err = unix.Read(fd, nil)
	return errors.Is(err, unix.EAGAIN)
}
