package proc

import (
	"net"
	"net/netip"
	"slices"
)

// Socket is a TCP socket as the kernel showed it.
type Socket struct {
	// Remote has port zero for one that listens.
	Local, Remote netip.AddrPort
	// Inode and UID are known on Linux only. Inode is zero once no process holds it.
	Inode uint64
	UID   int
}

// peerOf returns the addresses that the client's end of an accepted connection has.
func peerOf(conn net.Conn) (peer Socket, ok bool) {
	client, isTCP := conn.RemoteAddr().(*net.TCPAddr)
	server, _ := conn.LocalAddr().(*net.TCPAddr)
	if !isTCP || !client.IP.IsLoopback() {
		return peer, false
	}
	return Socket{Local: unmapped(client.AddrPort()), Remote: unmapped(server.AddrPort())}, true
}

func unmapped(at netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(at.Addr().Unmap(), at.Port())
}

func (s Socket) sameEnds(other Socket) bool {
	return s.Local == other.Local && s.Remote == other.Remote
}

// localPorts returns, in order, the ports at which sockets listen for localhost.
func localPorts(sockets []Socket) (ports []uint16) {
	for _, s := range sockets {
		ip := s.Local.Addr()
		local := ip.IsUnspecified() || ip == netip.IPv6Loopback() || ip == netip.AddrFrom4([4]byte{127, 0, 0, 1})
		if local && s.Remote.Port() == 0 {
			ports = append(ports, s.Local.Port())
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// Split sorts a table into the descendants of a process, and the others. A process
// whose line of parents cannot be followed to its end is in neither.
func Split(table []Entry, ancestor int) (descendants, others []Entry) {
	parents := make(map[int]int, len(table))
	for _, e := range table {
		parents[e.PID] = e.Parent
	}
	for _, e := range table {
		at, known := e.Parent, true
		for steps := 0; known && at > 1 && at != ancestor && steps < len(table); steps++ {
			at, known = parents[at]
		}
		switch {
		case at == ancestor:
			descendants = append(descendants, e)
		case known && at <= 1:
			others = append(others, e)
		}
	}
	return descendants, others
}
