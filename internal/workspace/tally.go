package workspace

import (
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/metric"
)

// Tally counts what a manager has done since it was opened.
type Tally struct {
	// SandboxStarts is by provider, and Creations also by kind and outcome.
	SandboxStarts, Creations metric.Histogram
	Failures                 metric.Counter
}

// Failure is something that went wrong with berth or an engine, and not with a caller's request.
type Failure string

// The kinds of failure.
const (
	CreationFailed   Failure = "create"
	StartFailed      Failure = "sandbox_start"
	SandboxLost      Failure = "sandbox_lost"
	TeardownFailed   Failure = "sandbox_teardown"
	LeaseLost        Failure = "lease_lost"
	BackgroundFailed Failure = "background"
)

// Labels takes "" for a failure that is no provider's.
func (f Failure) Labels(provider string) metric.Labels {
	return metric.Label("kind", string(f)).With("provider", provider)
}

// Failed counts err, unless it is nil or the caller has given up.
func (t *Tally) Failed(kind Failure, provider string, err error) {
	if err != nil && !fault.Is(err, fault.Canceled) {
		t.Failures.Add(kind.Labels(provider), 1)
	}
}

// Sandboxes counts those that run, by provider.
func (m *Manager) Sandboxes() map[string]int {
	m.mu.Lock()
	defer m.mu.Unlock()
	counts := map[string]int{}
	for _, s := range m.slots {
		if ws := s.Live(); ws != nil && !ws.Ended() {
			counts[ws.Record().Provider]++
		}
	}
	return counts
}
