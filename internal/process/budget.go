package process

import (
	"slices"
	"time"

	"github.com/berth/berth/api"
)

const (
	// maxFinished is how many processes that have ended are remembered.
	maxFinished = 256
	// defaultBudget is for a supervisor that is given none.
	defaultBudget = 2 << 20
)

// A share is a process with what it counts against the budget.
type share struct {
	p    *Process
	held int64
	// ended is zero while it runs.
	ended      time.Time
	background bool
}

func (p *Process) share() share {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := share{p: p, held: p.spool.held(), background: p.info.Background}
	if p.info.State == api.ProcessEnded {
		s.ended = p.info.Ended
	}
	return s
}

// trim keeps the workspace within its bounds. Past the budget, output is given up in
// this order: what one process has beyond half of the budget, so that it cannot crowd
// out the others; that of the processes which ended longest ago; and that of those
// which run, the largest first.
func (s *Supervisor) trim() {
	s.trimming.Lock()
	defer s.trimming.Unlock()
	var ended, running []share
	over := -s.options.Budget
	for _, p := range s.all() {
		one := p.share()
		over += one.held
		if one.ended.IsZero() {
			running = append(running, one)
		} else {
			ended = append(ended, one)
		}
	}
	slices.SortFunc(ended, func(a, b share) int { return a.ended.Compare(b.ended) })
	for len(ended) > maxFinished {
		over -= s.forgetOldest(&ended)
	}
	if over <= 0 {
		return
	}
	slices.SortFunc(running, func(a, b share) int { return int(b.held - a.held) })
	for _, one := range slices.Concat(ended, running) {
		over -= one.p.spool.shed(min(over, one.held-s.options.Budget/2))
	}
	for _, one := range slices.Concat(ended, running) {
		over -= one.p.spool.shed(over)
	}
	for over > 0 && len(ended) > 1 {
		over -= s.forgetOldest(&ended)
	}
}

// forgetOldest returns the bytes that it has freed. Commands that somebody waited for
// go first: their outcome has been seen.
func (s *Supervisor) forgetOldest(ended *[]share) int64 {
	older := (*ended)[:len(*ended)/2]
	i := max(0, slices.IndexFunc(older, func(one share) bool { return !one.background }))
	gone := (*ended)[i].p
	*ended = slices.Delete(*ended, i, i+1)
	s.mu.Lock()
	s.processes = slices.DeleteFunc(s.processes, func(p *Process) bool { return p == gone })
	s.mu.Unlock()
	gone.spool.discard()
	return gone.spool.held()
}
