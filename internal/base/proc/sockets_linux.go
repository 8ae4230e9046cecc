package proc

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// FromThisUser reports whether a process of this user holds the client's end of an
// accepted loopback connection. It is false whenever that cannot be told.
func FromThisUser(conn net.Conn) bool {
	peer, found := findPeer(conn)
	return found && peer.UID == os.Geteuid()
}

// FromOneOf reports whether one of some processes is seen to hold the client's end.
func FromOneOf(conn net.Conn, processes []Entry) bool {
	peer, found := findPeer(conn)
	return found && slices.ContainsFunc(processes, func(e Entry) bool {
		return slices.Contains(socketsOf(e.PID), peer.Inode)
	})
}

// findPeer checks the kernel's answer: with no such connection it gives a listener on
// the client's port, and it shows a closed socket as root's.
func findPeer(conn net.Conn) (peer Socket, found bool) {
	peer, ok := peerOf(conn)
	if !ok {
		return peer, false
	}
	sockets, err := diagnose(peer)
	if err != nil {
		sockets, _ = readTables()
	}
	at := slices.IndexFunc(sockets, func(s Socket) bool { return s.sameEnds(peer) && s.Inode != 0 })
	if at < 0 {
		return peer, false
	}
	return sockets[at], true
}

// PortsOf returns the ports of localhost on which some processes listen.
func PortsOf(processes []Entry) ([]uint16, error) {
	var held []uint64
	for _, e := range processes {
		held = append(held, socketsOf(e.PID)...)
	}
	return portsWhere(func(inode uint64) bool { return slices.Contains(held, inode) })
}

// OthersPorts returns the ports of localhost on which anything but this process listens.
func OthersPorts() ([]uint16, error) {
	var own []uint64
	return portsWhere(func(inode uint64) bool {
		if own == nil { // after the listing, so that a new socket of its own is not missed
			own = socketsOf(os.Getpid())
		}
		return !slices.Contains(own, inode)
	})
}

func portsWhere(wanted func(inode uint64) bool) ([]uint16, error) {
	sockets, err := Listeners()
	if err != nil {
		sockets, err = readTables()
	}
	return localPorts(slices.DeleteFunc(sockets, func(s Socket) bool { return !wanted(s.Inode) })), err
}

func socketsOf(pid int) (inodes []uint64) {
	dir := "/proc/" + strconv.Itoa(pid) + "/fd/"
	descriptors, _ := os.ReadDir(dir)
	for _, fd := range descriptors {
		if pid == os.Getpid() { // a process that is not dumpable may not read even its own links
			var st unix.Stat_t
			number, _ := strconv.Atoi(fd.Name())
			if unix.Fstat(number, &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFSOCK {
				inodes = append(inodes, st.Ino)
			}
			continue
		}
		target, _ := os.Readlink(dir + fd.Name())
		if number, isSocket := strings.CutPrefix(target, "socket:["); isSocket {
			inode, _ := strconv.ParseUint(strings.TrimSuffix(number, "]"), 10, 64)
			inodes = append(inodes, inode)
		}
	}
	return inodes
}

// Listeners returns every TCP socket that listens. It asks sock_diag, because
// /proc/net/tcp walks every connection of the machine.
func Listeners() ([]Socket, error) { return diagnose(Socket{}) }

const (
	getSockets = 18 // TCPDIAG_GETSOCK, which covers IPv4 and IPv6
	// Offsets that struct inet_diag_req and struct inet_diag_msg share.
	localPortAt, remotePortAt, localAt, remoteAt, cookieAt = 4, 6, 8, 24, 44
)

// diagRequest asks for the socket with the given ends or, with none, for all listeners.
func diagRequest(ends Socket) []byte {
	const typeAt, flagsAt, statesAt, bodySize, listening = 4, 6, 52, 60, 1 << 10
	request := make([]byte, unix.NLMSG_HDRLEN+bodySize)
	body, flags := request[unix.NLMSG_HDRLEN:], uint16(unix.NLM_F_REQUEST)
	if ends.Local.IsValid() {
		body[0] = unix.AF_INET6
		if ends.Local.Addr().Is4() {
			body[0] = unix.AF_INET
		}
		binary.BigEndian.PutUint16(body[localPortAt:], ends.Local.Port())
		binary.BigEndian.PutUint16(body[remotePortAt:], ends.Remote.Port())
		copy(body[localAt:], ends.Local.Addr().AsSlice())
		copy(body[remoteAt:], ends.Remote.Addr().AsSlice())
		binary.NativeEndian.PutUint64(body[cookieAt:], ^uint64(0)) // INET_DIAG_NOCOOKIE
	} else {
		flags |= unix.NLM_F_DUMP
		binary.NativeEndian.PutUint32(body[statesAt:], listening)
	}
	binary.NativeEndian.PutUint32(request, uint32(len(request)))
	binary.NativeEndian.PutUint16(request[typeAt:], getSockets)
	binary.NativeEndian.PutUint16(request[flagsAt:], flags)
	return request
}

func diagnose(ends Socket) (found []Socket, _ error) {
	const uidAt, inodeAt, messageSize = 64, 68, 72
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	if _, err := unix.Write(fd, diagRequest(ends)); err != nil {
		return nil, err
	}
	for buffer := make([]byte, 32<<10); ; {
		size, err := unix.Read(fd, buffer)
		if err != nil {
			return nil, err
		}
		messages, err := syscall.ParseNetlinkMessage(buffer[:size])
		if err != nil {
			return nil, err
		}
		for _, m := range messages {
			if m.Header.Type == unix.NLMSG_DONE {
				return found, nil
			}
			if m.Header.Type != getSockets || len(m.Data) < messageSize {
				return nil, errors.New("this kernel does not list its sockets")
			}
			found = append(found, Socket{
				Local: diagAddress(m.Data, localAt, localPortAt), Remote: diagAddress(m.Data, remoteAt, remotePortAt),
				UID:   int(binary.NativeEndian.Uint32(m.Data[uidAt:])),
				Inode: uint64(binary.NativeEndian.Uint32(m.Data[inodeAt:])),
			})
			if ends.Local.IsValid() {
				return found, nil
			}
		}
	}
}

func diagAddress(message []byte, addressAt, portAt int) netip.AddrPort {
	ip := netip.AddrFrom16([16]byte(message[addressAt:])).Unmap()
	if message[0] == unix.AF_INET {
		ip = netip.AddrFrom4([4]byte(message[addressAt:]))
	}
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(message[portAt:]))
}

// readTables is for a kernel that has no sock_diag, as gVisor has not.
func readTables() (sockets []Socket, _ error) {
	four, err := os.ReadFile("/proc/net/tcp")
	six, _ := os.ReadFile("/proc/net/tcp6") // there may be no IPv6
	for line := range strings.Lines(string(four) + string(six)) {
		const local, remote, uid, inode = 1, 2, 7, 9
		fields := strings.Fields(line)
		if len(fields) <= inode {
			continue
		}
		s := Socket{Local: tableAddress(fields[local]), Remote: tableAddress(fields[remote])}
		s.Inode, _ = strconv.ParseUint(fields[inode], 10, 64)
		if user, err := strconv.Atoi(fields[uid]); err == nil {
			s.UID = user
			sockets = append(sockets, s)
		}
	}
	return sockets, err
}

// tableAddress reads hexadecimal words of 32 bits, each in the machine's byte order.
func tableAddress(text string) netip.AddrPort {
	words, port, _ := strings.Cut(text, ":")
	raw, _ := hex.DecodeString(words)
	for at := 0; at+4 <= len(raw); at += 4 {
		binary.NativeEndian.PutUint32(raw[at:], binary.BigEndian.Uint32(raw[at:]))
	}
	ip, _ := netip.AddrFromSlice(raw)
	number, _ := strconv.ParseUint(port, 16, 16)
	return netip.AddrPortFrom(ip.Unmap(), uint16(number))
}
