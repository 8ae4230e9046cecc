package sandbox

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// brokerFlags ask for a filter's listener.
const brokerFlags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV

// Supervision says what a broker closes that Landlock leaves open.
type Supervision struct {
	// Network means that TCP is confined; the rest of the network always is.
	Network bool
	// Files means that metadata outside the workspace, and the guarded paths,
	// cannot be changed.
	Files bool
}

// Supervise puts the policy's commands under a broker, as far as the kernel lets
// it, in a process that is already under Landlock. Forbidden is a private file of
// the user's outside the sandbox, on which it proves that.
func (p *Policy) Supervise(forbidden string) (Supervision, error) {
	s := Supervision{Files: canReadDescendants()}
	s.Network = s.Files && landlockABI() >= abiTCP && canBorrowSockets()
	err := p.startThread(s)
	if errors.Is(err, unix.EBUSY) {
		// A process can have one seccomp listener, and an outer sandbox has it.
		s = Supervision{}
		err = p.startThread(s)
	}
	if err == nil && s.Network {
		err = p.network.onStarter(canaryConnect)
	}
	if err == nil && s.Files {
		err = p.network.onStarter(func() error { return canaryChmod(forbidden) })
	}
	return s, err
}

// startThread makes the thread from which ordinary commands fork. Sharing it
// puts them in one Landlock domain, so that one can signal another.
func (p *Policy) startThread(s Supervision) error {
	starter, ready := make(chan func()), make(chan error)
	p.network = &network{brokered: s.Network, starter: starter, ports: map[uint16]bool{}, sockets: map[uint64]bool{}}
	p.guard = nil
	if s.Files {
		p.guard = &guard{paths: p.Guarded, parents: p.parents()}
	}
	go func() {
		ready <- onThrowawayThread(func() error {
			if err := p.supervise(); err != nil {
				return err
			}
			ready <- nil
			for f := range starter {
				f()
			}
			return nil
		})
	}()
	return <-ready
}

// supervise confines the calling thread, and starts its broker.
func (p *Policy) supervise() error {
	rules, err := p.network.restrict()
	if err != nil {
		return err
	}
	calls := p.fileCalls()
	rules = slices.Concat(rules, calls.rules())
	if calls == nil && !p.network.brokered {
		_, err := installFilter(rules, 0)
		return err
	}
	listener, err := installFilter(rules, brokerFlags)
	if err == nil {
		go p.broker(listener, calls)
	}
	return err
}

// canaryChmod fails if this thread can set the mode of a private file.
func canaryChmod(path string) error {
	if err := os.Chmod(path, 0o600); !errors.Is(err, unix.EPERM) {
		return errors.Join(fmt.Errorf("the sandbox did not refuse a change to the mode of %s", path), err)
	}
	return nil
}
