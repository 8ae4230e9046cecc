package live

import "sync"

// stepGate counts the steps under way, and can be shut to new ones.
type stepGate struct {
	mu      sync.Mutex
	running int
	// drained is non-nil while the gate is shut, and closed once none runs.
	drained chan struct{}
}

func (g *stepGate) enter() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.drained != nil {
		return false
	}
	g.running++
	return true
}

func (g *stepGate) leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.running--
	if g.running == 0 && g.drained != nil {
		close(g.drained)
	}
}

// shut returns a channel that is closed when the last step has left.
func (g *stepGate) shut() <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.drained == nil {
		g.drained = make(chan struct{})
		if g.running == 0 {
			close(g.drained)
		}
	}
	return g.drained
}

func (g *stepGate) reopen() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.drained = nil
}
