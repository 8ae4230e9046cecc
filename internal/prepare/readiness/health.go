package readiness

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/protocol/wire"
)

const (
	// settling is how long a service that has no port or health command must
	// last to count as healthy.
	settling = 300 * time.Millisecond
	// healthTimeout bounds one try of a health command.
	healthTimeout = 30 * time.Second
)

// awaitHealth polls a service until it is healthy, has ended or is out of time.
// The process is nil for a sidecar.
func (r *Runner) awaitHealth(ctx context.Context, s *service, p *process.Process, spec process.Spec) api.Step {
	began, limit := time.Now(), s.Timeout.Or(serviceStart)
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var done <-chan struct{}
	if p != nil {
		done, began = p.Done(), p.Info().Started
	}
	said := ""
	for pause := 10 * time.Millisecond; ; pause = min(pause*3/2, 500*time.Millisecond) {
		healthy, output := r.healthy(ctx, s, spec, began)
		if ctx.Err() == nil {
			said = output
		}
		if p != nil {
			// A command that leaves a daemon behind may exit, but not fail.
			if info := p.Info(); info.State == api.ProcessEnded || info.ExitCode != nil && *info.ExitCode != 0 {
				step := ended(info)
				if step.ExitCode == 0 {
					step = api.Step{ExitCode: exitOther, Summary: "ended, but a service has to keep running"}
				}
				return explainPort(s, step)
			}
		}
		if p == nil && (!healthy || !s.probed()) {
			state := r.sidecar(ctx, s)
			if state.Ended {
				summary := fmt.Sprintf("exited with %d, but a service has to keep running", state.ExitCode)
				return api.Step{
					ExitCode: cmp.Or(state.ExitCode, exitOther), Summary: summary, Output: state.Output,
					Hint: SidecarRemedy(r.Lease.Record().Name),
				}
			}
			if ctx.Err() == nil {
				said = state.Output + said
			}
		}
		if healthy {
			return api.Step{Summary: "healthy"}
		}
		select {
		case <-time.After(pause):
		case <-done:
		case <-r.Guest.Done():
			return ended(api.Process{})
		case <-ctx.Done():
			summary := fmt.Sprintf("was not healthy after %s", limit)
			return explainPort(s, api.Step{ExitCode: exitTimedOut, Summary: summary, Output: said})
		}
	}
}

// probed reports whether its health is more than that it stays up.
func (s *service) probed() bool { return s.Health != "" || s.port != 0 }

// explainPort names the likeliest cause of a failure on a leased port.
func explainPort(s *service, step api.Step) api.Step {
	if s.port != s.Port && step.Party == "" {
		step.Party = api.PartyRepository
		step.Hint = fmt.Sprintf("this sandbox shares the host's localhost, where port %d is taken, "+
			"so the service has to listen on $PORT (%d)", s.Port, s.port)
	}
	return step
}

// healthy tries once, and returns what the health command said.
func (r *Runner) healthy(ctx context.Context, s *service, spec process.Spec, began time.Time) (ok bool, output string) {
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	switch {
	case s.Health != "":
		// It is a helper, so that polling does not fill the event log.
		result, err := wire.Run(ctx, r.Guest, wire.Command{
			Argv: []string{"sh", "-c", "exec >&2\n" + s.Health}, Dir: spec.Dir, Env: slices.Concat(r.Env, spec.Env),
		})
		// Only whole lines are kept, since a secret that was cut is not redacted.
		said := process.Redact(string(result.Stderr), spec.Secrets)
		said = said[:min(len(said), tailOfPassed)]
		said = said[:strings.LastIndexByte(said, '\n')+1]
		return err == nil && result.ExitCode == 0, strings.ToValidUTF8(said, "\ufffd")
	case s.port != 0:
		for _, host := range []string{"127.0.0.1", "[::1]"} {
			if conn, err := r.Guest.Dial(ctx, "tcp", host+":"+strconv.Itoa(s.port)); err == nil {
				_ = conn.Close()
				return true, ""
			}
		}
		return false, fmt.Sprintf("nothing listens on port %d\n", s.port)
	}
	return time.Since(began) >= settling, ""
}
