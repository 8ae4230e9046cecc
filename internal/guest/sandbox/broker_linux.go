package sandbox

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/base/proc"
)

// notification is struct seccomp_notif.
type notification struct {
	id        uint64
	thread, _ uint32
	number    int32
	_         uint32
	_         uint64
	arguments [6]uint64
}

// pending fails unless the caller still waits, in which case its thread id has
// not gone to another process.
func (n *notification) pending(listener int) error {
	if errno := ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&n.id)); errno != 0 {
		return errno
	}
	return nil
}

// memory copies bytes from the caller.
func (n *notification) memory(address uint64, size int) ([]byte, error) {
	data := make([]byte, size)
	if size == 0 {
		return data, nil
	}
	local := []unix.Iovec{{Base: &data[0]}}
	local[0].SetLen(size)
	read, err := unix.ProcessVMReadv(int(n.thread), local, []unix.RemoteIovec{{Base: uintptr(address), Len: size}}, 0)
	if errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOSYS) {
		return data, n.readProcMem(address, data)
	}
	if err == nil && read != size {
		err = unix.EFAULT
	}
	return data, err
}

// readProcMem is slower, and needs the same rights. It is for the container
// profiles that refuse process_vm_readv, as those of Docker 20.10 and containerd 1.6 do.
func (n *notification) readProcMem(address uint64, data []byte) error {
	fd, err := unix.Open("/proc/"+strconv.Itoa(int(n.thread))+"/mem", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return unix.EPERM
	}
	defer unix.Close(fd)
	if read, err := unix.Pread(fd, data, int64(address)); err != nil || read != len(data) {
		return unix.EFAULT
	}
	return nil
}

// verdict is struct seccomp_notif_resp.
type verdict struct {
	id    uint64
	_     int64
	errno int32
	flags uint32
}

// canReadDescendants reports whether this process may read the memory of its
// descendants, which Yama's stricter modes and some container profiles forbid.
func canReadDescendants() bool {
	_, _, errno := unix.Syscall6(unix.SYS_PROCESS_VM_READV, uintptr(os.Getpid()), 0, 0, 0, 0, 0)
	return errno == 0 && !yamaIsStrict()
}

func yamaIsStrict() bool {
	scope, err := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope")
	return err == nil && !bytes.ContainsAny(scope, "01")
}

// canBorrowSockets reports whether this process may also list sockets and take
// copies of them, which Docker's default profile forbids.
func canBorrowSockets() bool {
	if _, err := listeners(); err != nil {
		return false
	}
	pidfd, err := unix.PidfdOpen(os.Getpid(), 0)
	if err != nil {
		return false
	}
	defer unix.Close(pidfd)
	fd, err := unix.PidfdGetfd(pidfd, pidfd, 0)
	return err == nil && unix.Close(fd) == nil
}

// broker answers the calls that a filter hands over, until the last of its
// processes has ended. A connect or listen call that it lets continue meets
// Landlock, and no other ever continues, so nothing is gained by changing an
// argument after the broker has looked. What it allows, it does itself, from a
// copy.
func (p *Policy) broker(listener int, calls fileCalls) {
	defer unix.Close(listener)
	// From Linux 6.6 the caller and the broker can hand one CPU back and forth.
	_ = unix.IoctlSetInt(listener, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	for {
		ready := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}
		if _, err := unix.Poll(ready, -1); err != nil {
			continue
		}
		if ready[0].Revents&unix.POLLIN == 0 {
			if ready[0].Revents&unix.POLLERR != 0 {
				continue // a signal interrupted the kernel's wait for its lock
			}
			return
		}
		var call notification
		if ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&call)) != 0 {
			continue
		}
		if perform := calls[uint32(call.number)]; perform != nil {
			errno := p.answer(listener, &call, perform)
			send(listener, verdict{id: call.id, errno: -int32(errno)})
			continue
		}
		// A blocking connect must not hold up the others, and its answer may
		// come after this loop has closed the listener.
		reply, err := unix.FcntlInt(uintptr(listener), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			send(listener, verdict{id: call.id, errno: -int32(unix.ENOBUFS)})
			continue
		}
		go func() {
			defer unix.Close(reply)
			answer := verdict{id: call.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
			if errno, done := p.network.perform(reply, &call); done {
				answer.errno, answer.flags = -int32(errno), 0
			}
			send(reply, answer)
		}()
	}
}

// send fails only if the caller has been killed.
func send(listener int, answer verdict) {
	_ = ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&answer))
}

// ioctl retries after a signal: a verdict that is not sent would leave its caller
// waiting for ever.
func ioctl(fd int, request uintptr, argument unsafe.Pointer) unix.Errno {
	for {
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(argument))
		if errno != unix.EINTR {
			return errno
		}
	}
}

// perform makes a call on its caller's behalf, or leaves it to the kernel.
func (n *network) perform(listener int, call *notification) (result unix.Errno, done bool) {
	socket, err := borrow(int(call.thread), int(call.arguments[0]))
	if err != nil {
		return 0, false
	}
	defer unix.Close(socket)
	if protocol, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_PROTOCOL); protocol != unix.IPPROTO_TCP {
		return 0, false
	}
	if call.number == unix.SYS_LISTEN {
		n.remember(socket)
		return 0, false
	}
	raw, err := call.memory(call.arguments[1], int(min(uint32(call.arguments[2]), unix.SizeofSockaddrInet6)))
	if err != nil || call.pending(listener) != nil {
		return 0, false
	}
	port, ok := loopbackPort(raw)
	if !ok {
		return 0, false
	}
	if !n.admits(port) {
		// A command that waits for its server to come up expects this.
		return unix.ECONNREFUSED, true
	}
	_, _, errno := unix.Syscall(unix.SYS_CONNECT, uintptr(socket), uintptr(unsafe.Pointer(&raw[0])), uintptr(len(raw)))
	return errno, true
}

// borrow duplicates a descriptor of another process.
func borrow(thread, fd int) (int, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", thread))
	if err != nil {
		return -1, err
	}
	var process int
	_, rest, _ := strings.Cut(string(status), "\nTgid:")
	if _, err := fmt.Sscan(rest, &process); err != nil {
		return -1, err
	}
	pidfd, err := unix.PidfdOpen(process, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(pidfd)
	return unix.PidfdGetfd(pidfd, fd, 0)
}

// loopbackPort reads a struct sockaddr, if it names a port on this machine's
// loopback interface.
func loopbackPort(raw []byte) (uint16, bool) {
	var address netip.Addr
	switch {
	case len(raw) >= 8 && binary.NativeEndian.Uint16(raw) == unix.AF_INET:
		address = netip.AddrFrom4([4]byte(raw[4:]))
	case len(raw) >= 24 && binary.NativeEndian.Uint16(raw) == unix.AF_INET6:
		address = netip.AddrFrom16([16]byte(raw[8:])).Unmap()
	default:
		return 0, false
	}
	port := binary.BigEndian.Uint16(raw[2:])
	return port, port != 0 && (address.IsLoopback() || address.IsUnspecified())
}

// remember notes that a socket is the workspace's own.
func (n *network) remember(socket int) {
	const most = 4096
	var st unix.Stat_t
	if unix.Fstat(socket, &st) != nil {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.sockets) >= most {
		if live, err := listeners(); err == nil {
			maps.DeleteFunc(n.sockets, func(inode uint64, _ bool) bool { _, ok := live[inode]; return !ok })
		}
	}
	n.sockets[st.Ino] = true
}

// admits reports whether a port was allowed, or everything that listens on it
// is the workspace's own.
func (n *network) admits(port uint16) bool {
	live, err := listeners()
	maps.DeleteFunc(live, func(_ uint64, p uint16) bool { return p != port })
	n.mu.Lock()
	allowed, listening := n.ports[port], len(live) > 0
	maps.DeleteFunc(live, func(inode uint64, _ uint16) bool { return n.sockets[inode] })
	n.mu.Unlock()
	if allowed || err != nil || !listening {
		return allowed
	}
	if len(live) > 0 {
		// The guest's own listeners, such as the proxy's, never pass the filter.
		entries, _ := os.ReadDir("/proc/self/fd")
		for _, entry := range entries {
			var st unix.Stat_t
			fd, err := strconv.Atoi(entry.Name())
			if err == nil && unix.Fstat(fd, &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFSOCK {
				delete(live, st.Ino)
			}
		}
	}
	return len(live) == 0
}

// listeners returns the port of every listening TCP socket, by inode.
func listeners() (map[uint64]uint16, error) {
	sockets, err := proc.Listeners()
	ports := make(map[uint64]uint16, len(sockets))
	for _, s := range sockets {
		ports[s.Inode] = s.Local.Port()
	}
	return ports, err
}
