package guest

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/base/proc"
)

const (
	getTermios = unix.TCGETS
	// maxWatched bounds how many of the descriptors that a thread waits for are looked at.
	maxWatched = 64
)

// awaitsLine reports whether one of some processes is blocked until a terminal has input.
func awaitsLine(terminal string, processes []proc.Entry) bool {
	return isBeingRead(terminal) || slices.ContainsFunc(processes, func(p proc.Entry) bool {
		dir := fmt.Sprintf("/proc/%d", p.PID)
		threads, _ := filepath.Glob(dir + "/task/*") // the pattern is valid
		return slices.ContainsFunc(threads, func(thread string) bool {
			return slices.ContainsFunc(watchedBy(thread), func(fd int) bool {
				file, _ := os.Readlink(fmt.Sprintf("%s/fd/%d", dir, fd))
				return file == terminal || file == "/dev/tty"
			})
		})
	})
}

// isBeingRead needs no right to trace the reader. The kernel lets one read a terminal
// at a time, so another that will not wait fails, even if it asks for no bytes.
func isBeingRead(terminal string) bool {
	fd, err := unix.Open(terminal, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	_, err = unix.Read(fd, nil)
	return errors.Is(err, unix.EAGAIN)
}

// watchedBy returns the descriptors on which a thread, given by its directory in /proc,
// is blocked for input in poll, select or epoll_wait. See proc_pid_syscall(5).
func watchedBy(thread string) (fds []int) {
	var call, first, second int64
	text, _ := os.ReadFile(thread + "/syscall") // a thread that cannot be read watches nothing
	if _, err := fmt.Sscanf(string(text), "%d %v %v", &call, &first, &second); err != nil {
		return nil
	}
	// Only amd64 still has the older form of each.
	const poll, selectCall, epollWait = 7, 23, 232
	older := func(number int64) bool { return runtime.GOARCH == "amd64" && call == number }
	switch {
	case call == unix.SYS_PPOLL || older(poll):
		const size = 8 // of a struct pollfd
		for entry := range slices.Chunk(memoryOf(thread, first, size*min(second, maxWatched)), size) {
			if binary.NativeEndian.Uint16(entry[4:])&unix.POLLIN != 0 {
				fds = append(fds, int(binary.NativeEndian.Uint32(entry)))
			}
		}
	case call == unix.SYS_PSELECT6 || older(selectCall):
		set := memoryOf(thread, second, maxWatched/8)
		for fd := range min(int(first), 8*len(set)) {
			if binary.NativeEndian.Uint64(set)&(1<<fd) != 0 {
				fds = append(fds, fd)
			}
		}
	case call == unix.SYS_EPOLL_PWAIT || call == unix.SYS_EPOLL_PWAIT2 || older(epollWait):
		info, _ := os.ReadFile(fmt.Sprintf("%s/fdinfo/%d", thread, first))
		for line := range strings.Lines(string(info)) {
			var fd, events int
			_, err := fmt.Sscanf(line, "tfd: %d events: %x", &fd, &events)
			if err == nil && events&unix.EPOLLIN != 0 && len(fds) < maxWatched {
				fds = append(fds, fd)
			}
		}
	}
	return fds
}

// memoryOf returns all of the bytes, or none.
func memoryOf(thread string, address, size int64) []byte {
	memory, err := os.Open(thread + "/mem")
	if err != nil {
		return nil
	}
	defer memory.Close()
	data := make([]byte, max(size, 0))
	if _, err := memory.ReadAt(data, address); err != nil {
		return nil
	}
	return data
}
