package network

import (
	"net"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/base/proc"
	"github.com/berth/berth/internal/config"
)

// Guard decides who may use the ports of the host's localhost that lead into workspaces.
// One serves all the workspaces of a runtime. It is safe for concurrent use.
type Guard struct {
	Settings func() config.Config

	// open counts the running sandboxes whose commands can connect to any of those ports.
	open atomic.Int64

	mu     sync.Mutex
	closed []int
}

// Admits reports whether a connection comes from one of the user's own processes,
// and from none in a sandbox.
func (g *Guard) Admits(conn net.Conn) bool {
	if g.Settings().URLs.AnyUser {
		return true
	}
	if !proc.FromThisUser(conn) {
		return false
	}
	if g.open.Load() == 0 {
		return true
	}
	// A process can hide its sockets, so the client has to be found outside.
	_, outside := proc.Split(proc.Table(), os.Getpid())
	return proc.FromOneOf(conn, outside)
}

// watch is told of a sandbox whose commands can connect to any port, until it has ended.
func (g *Guard) watch(ended <-chan struct{}) {
	g.open.Add(1)
	go func() {
		<-ended
		g.open.Add(-1)
	}()
}

// Close keeps every sandbox from a port of the host, whatever it has been granted.
func (g *Guard) Close(port int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = append(g.closed, port)
}

// ClosedPorts are those that were given to [Guard.Close].
func (g *Guard) ClosedPorts() []int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.closed)
}

func (g *Guard) closes(port int) bool { return slices.Contains(g.ClosedPorts(), port) }

// denyRules keep the proxy from the closed ports, since it connects as the user.
func (g *Guard) denyRules() []gate.Rule {
	var targets []string
	for _, port := range g.ClosedPorts() {
		for _, host := range []string{"127.0.0.1", "::1", "0.0.0.0", "::", "localhost", "*.localhost"} {
			targets = append(targets, net.JoinHostPort(host, strconv.Itoa(port)))
		}
	}
	rules, _ := hostRules(targets) // each is well formed
	return rules
}
