package gate

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/berth/berth/fault"
)

// grantLife leaves a call time to queue behind a long command for its permit.
const grantLife = 15 * time.Minute

// Grant is the proof that one execution passed the gate. It is an object
// rather than a secret: it cannot be forged, stored or sent, and it prints as
// a placeholder. A nil Grant covers nothing.
type Grant struct {
	request Request
	expires time.Time
	// spent has each command that has been started.
	spent sync.Map
	// life ends when the grant is revoked.
	life   context.Context
	revoke context.CancelFunc
}

func mint(r Request) *Grant {
	r.Requirements = slices.Clone(r.Requirements)
	life, revoke := context.WithCancel(context.Background())
	return &Grant{request: r, expires: time.Now().Add(grantLife), life: life, revoke: revoke}
}

// Covers reports whether the grant is in force and was given to this execution
// for exactly these requirements, or more.
func (g *Grant) Covers(execution string, requirements ...Requirement) bool {
	if g.Revoked() || execution != g.request.Execution || time.Now().After(g.expires) {
		return false
	}
	return !slices.ContainsFunc(requirements, func(r Requirement) bool {
		return !slices.Contains(g.request.Requirements, r)
	})
}

// Redeem spends the grant on starting a command. It succeeds once for each command,
// and only for what the grant covers; otherwise it fails with denied.
func (g *Grant) Redeem(execution string, requirements ...Requirement) error {
	if !g.Covers(execution, requirements...) || !g.spend(requirements) {
		return fault.New(fault.Denied,
			"the approval has been used, has expired or was for something else; nothing was run").
			WithHint("repeat the call")
	}
	return nil
}

// spend reports whether none of the commands among the requirements was spent before.
// Requirements that have no command count as one.
func (g *Grant) spend(requirements []Requirement) bool {
	commands := slices.DeleteFunc(slices.Clone(requirements), func(r Requirement) bool { return r.Kind != Command })
	if len(commands) == 0 {
		commands = []Requirement{{}}
	}
	return !slices.ContainsFunc(commands, func(r Requirement) bool {
		_, before := g.spent.LoadOrStore(r, nil)
		return before
	})
}

// Revoked reports whether the grant's call is over. A grant that has merely expired
// covers nothing either, but its call can still do what needs no approval.
func (g *Grant) Revoked() bool { return g == nil || g.life == nil || g.life.Err() != nil }

// Revoke ends the grant. A command that it has started keeps what it was given.
func (g *Grant) Revoke() {
	if g.revoke != nil {
		g.revoke()
	}
}

// AfterRevoke calls f, in a goroutine of its own, once the grant has been revoked.
func (g *Grant) AfterRevoke(f func()) {
	if g.life != nil {
		context.AfterFunc(g.life, f)
	}
}

// Format keeps what was granted out of logs, whatever the verb.
func (g *Grant) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, "[grant]") }
