package login

import (
	"context"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
)

const (
	// renewsBefore is how long before a token's expiry Claude Code and Codex renew it.
	renewsBefore = 5 * time.Minute
	// A turn ends with a renewal, or else after longTurn. While the login has time
	// left, a connection is seldom for a renewal, and gets shortTurn.
	longTurn  = 30 * time.Second
	shortTurn = 3 * time.Second
	// patience is how long an agent waits before it goes on without a turn.
	patience = 45 * time.Second
	// readAhead is how long before it connects an agent may have read its token.
	readAhead = 2 * time.Second
)

// Loan is one agent's use of its logins. It is safe for concurrent use.
//
// Of all the agents that have copies of one file, one at a time has the turn to renew
// it. The others then find the new tokens in their copies, which they read again before
// they would renew.
type Loan struct {
	// GiveBack ends it. It is idempotent.
	GiveBack func()

	home       *Home
	replicas   []*replica
	tokenHosts []string
	ended      chan struct{}

	mu      sync.Mutex
	started time.Time
	turn    *turn
}

type turn struct {
	// extend takes the time for which it is to last from now on.
	extend chan time.Duration
	over   chan struct{}
}

// renewed returns the file that holds the tokens, or nil.
func (l *Loan) renewed() *replica {
	at := slices.IndexFunc(l.replicas, func(r *replica) bool { return r.Renew && len(versionOf(r.latest())) > 0 })
	if at < 0 {
		return nil
	}
	return l.replicas[at]
}

// due reports whether an agent would renew a login now, if the file says.
func due(r *replica) (due, known bool) {
	at := expiry(r.latest())
	return !at.IsZero() && time.Until(at) < renewsBefore, !at.IsZero()
}

// AwaitStart holds an agent back while another renews a login that has expired, since
// that is the first thing that each would do.
func (l *Loan) AwaitStart(ctx context.Context) {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer func() { l.started = time.Now() }()
	r := l.renewed()
	if r == nil {
		return
	}
	_ = r.sync(ctx) // a failure that lasts is noted by the replica
	if expired, _ := due(r); !expired {
		return
	}
	notice := time.AfterFunc(time.Second, func() { caller.Status(ctx, "waiting for another agent to renew the login") })
	defer notice.Stop()
	l.take(ctx, r, func(time.Time) time.Duration {
		if expired, _ := due(r); expired {
			return longTurn
		}
		return 0
	})
}

// BeforeConnect makes a connection to a token host wait for the agent's turn. It fails if
// the login has been renewed meanwhile: the request would spend the old token a second
// time, for which a server may revoke the new one too. Nothing of the connection is read.
func (l *Loan) BeforeConnect(ctx context.Context, host string, port uint16) error {
	target := net.JoinHostPort(strings.TrimSuffix(host, "."), strconv.Itoa(int(port)))
	if !slices.ContainsFunc(l.tokenHosts, func(known string) bool { return strings.EqualFold(known, target) }) {
		return nil
	}
	r, read := l.renewed(), time.Now().Add(-readAhead)
	if r == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	var err error
	l.take(ctx, r, func(changed time.Time) time.Duration {
		expired, known := due(r)
		switch {
		case changed.After(read) && changed.After(l.started):
			err = fault.New(fault.Busy, "the login has just been renewed, and ~/%s has the new one", r.File)
			return 0
		case known && !expired:
			return shortTurn
		}
		return longTurn
	})
	return err
}

// take waits for the turn, brings the copy up to date, and keeps the turn for at most
// as long as need says, which is told when the tokens last changed.
func (l *Loan) take(ctx context.Context, r *replica, need func(changed time.Time) time.Duration) {
	if l.turn.last(longTurn) {
		_ = r.sync(ctx)
		changed, _ := r.changes()
		l.turn.last(need(changed))
		return
	}
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	unlock, err := l.home.ledger.lock(waiting, r.Source, "turn")
	_ = r.sync(ctx)
	changed, renewed := r.changes()
	length := need(changed)
	if err != nil {
		return
	}
	t := &turn{extend: make(chan time.Duration), over: make(chan struct{})}
	l.turn = t
	go func() {
		defer close(t.over)
		defer unlock()
		for length > 0 {
			select {
			case length = <-t.extend:
			case <-time.After(length):
				return
			case <-renewed:
				return
			case <-l.ended:
				return
			}
		}
	}()
}

// last gives a turn a new length, and reports false if there is none or it is over.
func (t *turn) last(length time.Duration) bool {
	if t == nil {
		return false
	}
	select {
	case t.extend <- length:
		return true
	case <-t.over:
		return false
	}
}
