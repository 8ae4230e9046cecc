package guest

import (
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// arrivals tells which of some pipes was written to first, since epoll lists files in
// the order in which they became ready. A nil one tells nothing.
type arrivals struct {
	mu    sync.Mutex
	epoll int
}

// watchArrivals must come before the first write. It returns nil if it cannot watch.
func watchArrivals(pipes ...*os.File) *arrivals {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil
	}
	for i, pipe := range pipes {
		raw, _ := pipe.SyscallConn() // which fails only for nil
		_ = raw.Control(func(fd uintptr) {
			event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLET, Fd: int32(i)}
			_ = unix.EpollCtl(epoll, unix.EPOLL_CTL_ADD, int(fd), &event) // it is still read, only not in its turn
		})
	}
	return &arrivals{epoll: epoll}
}

// take returns the indexes of the pipes that have been written to since the last call.
func (a *arrivals) take() (order []int) {
	if a == nil {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	var events [2]unix.EpollEvent
	n, _ := unix.EpollWait(a.epoll, events[:], 0)
	for _, event := range events[:max(n, 0)] {
		order = append(order, int(event.Fd))
	}
	return order
}

func (a *arrivals) close() {
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	_ = unix.Close(a.epoll)
	a.epoll = -1
}
