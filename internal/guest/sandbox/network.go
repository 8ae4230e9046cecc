package sandbox

import "sync"

// network closes a network that commands share with the host. They can connect
// to loopback ports on which they or the guest listen, and to those given to
// AllowPort, and nowhere else. Seatbelt cannot tell one loopback port's owner from
// another's, so there all of them stay open.
type network struct {
	mu sync.Mutex
	// ports are the host's ports that were allowed.
	ports map[uint16]bool
	// sockets are the inodes of the sockets on which commands have listened.
	sockets map[uint64]bool
	// starter runs functions on the thread from which ordinary commands fork.
	starter chan func()
	// brokered is false where the kernel leaves TCP open.
	brokered bool
}

// AllowPort lets commands connect to one of the host's loopback ports, where
// the policy closes a shared network.
func (p *Policy) AllowPort(port uint16) {
	if p.network == nil {
		return
	}
	p.network.mu.Lock()
	defer p.network.mu.Unlock()
	p.network.ports[port] = true
}
