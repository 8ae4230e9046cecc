package proc

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// FromThisUser reports whether a process of this user holds the client's end of an
// accepted loopback connection. It is false whenever that cannot be told. It looks
// through the user's processes, because newer systems leave other processes' sockets
// out of net.inet.tcp.pcblist_n.
func FromThisUser(conn net.Conn) bool {
	own, _ := unix.SysctlKinfoProcSlice("kern.proc.uid", os.Geteuid())
	processes := make([]Entry, len(own))
	for i := range own {
		processes[i].PID = int(own[i].Proc.P_pid)
	}
	return FromOneOf(conn, processes)
}

// FromOneOf reports whether one of some processes is seen to hold the client's end.
func FromOneOf(conn net.Conn, processes []Entry) bool {
	peer, ok := peerOf(conn)
	return ok && slices.ContainsFunc(processes, func(e Entry) bool {
		return slices.ContainsFunc(socketsOf(e.PID), peer.sameEnds)
	})
}

// PortsOf returns the ports of localhost on which some processes listen.
func PortsOf(processes []Entry) ([]uint16, error) {
	var sockets []Socket
	for _, e := range processes {
		sockets = append(sockets, socketsOf(e.PID)...)
	}
	return localPorts(sockets), nil
}

// OthersPorts is for a network of one's own, which macOS does not give.
func OthersPorts() ([]uint16, error) { return nil, errors.ErrUnsupported }

// socketsOf returns those that listen or are connected. The numbers are those of
// sys/proc_info.h, and the offsets are in struct socket_fdinfo.
func socketsOf(pid int) (sockets []Socket) {
	const (
		ofProcess, listDescriptors = 2, 1 // PROC_INFO_CALL_PIDINFO, PROC_PIDLISTFDS
		ofDescriptor, socketInfo   = 3, 3 // PROC_INFO_CALL_PIDFDINFO, PROC_PIDFDSOCKETINFO
		entrySize, socket          = 8, 2 // struct proc_fdinfo, PROX_FDTYPE_SOCKET
		tcp, closed, hasIPv4       = 2, 0, 1
		infoSize, kindAt, stateAt  = 792, 256, 344
		remotePortAt, localPortAt  = 264, 268
		flagsAt, remoteAt, localAt = 288, 296, 312
		mostDescriptors            = 1 << 14
	)
	order := binary.NativeEndian
	list := procInfo(ofProcess, pid, listDescriptors, 0, entrySize*mostDescriptors)
	for entry := range slices.Chunk(list, entrySize) {
		if len(entry) < entrySize || order.Uint32(entry[4:]) != socket {
			continue
		}
		info := procInfo(ofDescriptor, pid, socketInfo, int(order.Uint32(entry)), infoSize)
		if len(info) < infoSize || order.Uint32(info[kindAt:]) != tcp || order.Uint32(info[stateAt:]) == closed {
			continue
		}
		end := func(addressAt, portAt int) netip.AddrPort {
			ip := netip.AddrFrom16([16]byte(info[addressAt:])).Unmap()
			if info[flagsAt]&hasIPv4 != 0 {
				ip = netip.AddrFrom4([4]byte(info[addressAt+12:]))
			}
			return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(info[portAt:]))
		}
		sockets = append(sockets, Socket{Local: end(localAt, localPortAt), Remote: end(remoteAt, remotePortAt)})
	}
	return sockets
}
