package local

import (
	"context"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/proc"
)

// markVariable is in the environment of every command at a level without a PID
// namespace. It finds those that have outlived their guest.
const markVariable = "BERTH_GUEST"

// guestRecord identifies a guest after its parent has gone.
type guestRecord struct {
	PID int `json:"pid"`
	// Start tells the guest from a later process with its id.
	Start uint64 `json:"start"`
	Mark  string `json:"mark,omitempty"`
}

func (g guestRecord) alive() bool {
	now, ok := proc.Read(g.PID)
	return ok && !now.Ended && now.Start == g.Start
}

// end returns once the guest and its processes are gone.
func (g guestRecord) end(ctx context.Context) error {
	const patience = 30 * time.Second
	for began, pause := time.Now(), time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		if !g.kill() {
			return nil
		}
		if time.Since(began) > patience {
			return fault.New(fault.CleanupUnconfirmed, "the processes of the sandbox (pid %d) have not ended", g.PID).
				WithHint("they may be waiting for a disk or a network file system; repeat the command")
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

// kill reports whether anything was left to kill. While a guest without a PID
// namespace lives, its descendants can be told by their ancestry, so they go
// first. Those that have outlived it can only be told by their mark.
func (g guestRecord) kill() bool {
	alive := g.alive()
	if g.Mark != "" {
		ancestor := 0
		if alive {
			ancestor = g.PID
		}
		if found := strays(ancestor, markVariable+"="+g.Mark); len(found) > 0 {
			for _, stray := range found {
				stray.Signal(syscall.SIGKILL)
			}
			return true
		}
	}
	if alive {
		g.signal()
	}
	return alive
}

func (g guestRecord) signal() { proc.Entry{PID: g.PID, Start: g.Start}.Signal(syscall.SIGKILL) }

// strays lists the live processes that descend from ancestor or carry mark.
func strays(ancestor int, mark string) []proc.Entry {
	live := slices.DeleteFunc(proc.Table(), func(e proc.Entry) bool { return e.Ended })
	parents := map[int]int{}
	for _, e := range live {
		parents[e.PID] = e.Parent
	}
	return slices.DeleteFunc(live, func(e proc.Entry) bool {
		up := e.Parent
		for hops := 0; up > 1 && up != ancestor && hops < len(parents); hops++ {
			up = parents[up]
		}
		descends := ancestor != 0 && up == ancestor
		return !descends && (e.PID == os.Getpid() || !proc.HasVariable(e.PID, mark))
	})
}
