package network

import (
	"sync"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/network/proxy"
)

const (
	// period is how long an event stands for its repeats.
	period = time.Hour
	// maxHosts bounds each type's events in a period, since a sandbox can ask for endless names.
	maxHosts = 256
	// otherHosts stands for the hosts beyond that.
	otherHosts = "*"
)

// history turns what a proxy reports into few events.
type history struct {
	mu     sync.Mutex
	since  time.Time
	seen   map[proxy.Event]bool
	counts map[string]int
}

// note returns the event to log, if this is news.
func (h *history) note(e proxy.Event, now time.Time) (_ api.Event, news bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if now.Sub(h.since) >= period {
		h.since, h.seen, h.counts = now, map[proxy.Event]bool{}, map[string]int{}
	}
	kind := "network.reached"
	switch {
	case e.Refused != "":
		kind = "network.refused"
	case e.Secret != "":
		kind = "secret.used"
	}
	if !h.seen[e] && h.counts[kind] >= maxHosts {
		e.Target = otherHosts
		if e.Refused != "" {
			e.Refused = "too many hosts were refused to list them"
		}
	}
	if h.seen[e] {
		return api.Event{}, false
	}
	h.seen[e] = true
	h.counts[kind]++
	attrs := map[string]string{"host": e.Target}
	if e.Refused != "" {
		attrs["reason"] = e.Refused
	}
	if e.Secret != "" {
		attrs["secret"] = e.Secret
	}
	return api.Event{Type: kind, Attrs: attrs}, true
}

func (n *Network) record(e proxy.Event) {
	if event, news := n.history.note(e, time.Now()); news {
		n.opts.Log(event)
	}
}
