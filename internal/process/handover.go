package process

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/wire"
)

// Handed is a running process, as one supervisor leaves it to the next. It holds secrets.
type Handed struct {
	Info   api.Process
	Remote wire.Started
	// Exited and Code stand for Info.ExitCode, since gob drops a pointer to zero.
	Exited   bool
	Code     int
	ExitedAt int64

	// These are of its [Spec].
	Argv, Env, Secrets       []string
	Stdin, Private, Confined bool
	Timeout                  time.Duration
	OutputLimit              int64

	// Printed counts its output before redaction, and Held has the redactor of each stream.
	Printed              int64
	Held                 [2]heldBack
	InputClosed, MidLine bool
	Stopping             api.EndReason
	Stops                int
}

// heldBack is what a [redactor] has not let go of yet.
type heldBack struct {
	Bytes   []byte
	Covered int
	Inside  bool
}

// Spec returns what the process was started with, but for its functions and streams.
func (h Handed) Spec() Spec {
	spec := Spec{
		Argv: h.Argv, Dir: h.Info.Workdir, Env: h.Env, Secrets: h.Secrets, Origin: h.Info.Origin, Tag: h.Info.Tag,
		Call: h.Info.CallRef, Stdin: h.Stdin, Private: h.Private, Reserved: h.Info.Reserved, Timeout: h.Timeout,
		OutputLimit: h.OutputLimit, Background: true,
	}
	if h.Info.TTY {
		spec.Terminal = &api.TerminalSize{}
	}
	if h.Confined {
		spec.Confine = &wire.Confinement{} // the guest has the real one
	}
	return spec
}

// Disown is for a process whose starter has gone. It is terminated, unless it survives that
// or the supervisor is about to hand over: then it goes on in the background. In the second
// case, the error says so.
func (p *Process) Disown(ctx context.Context) error {
	switch {
	case p.GoOn():
		return fault.New(fault.OutcomeUnknown, "the server is restarting, and the command goes on as the process %s",
			p.handle).WithHint("berth attach returns to it, and berth logs has its output")
	case p.spec.Survives:
		p.abandon()
		p.Background()
		return nil
	}
	return p.Stop(context.WithoutCancel(ctx), api.StopTerminate)
}

// GoOn moves a process to the background, and away from its starter's writers, if the
// supervisor is about to hand over. It reports whether it has. One that serves a connection,
// as an SSH session's does, would only keep the sandbox from going idle.
func (p *Process) GoOn() bool {
	leaving := p.supervisor.options.Leaving
	if leaving == nil || !leaving() || p.spec.Unkept || p.spec.Attended {
		return false
	}
	p.abandon()
	return p.Background()
}

// StopForeground is [Supervisor.StopAll] for the processes that somebody waits for.
func (s *Supervisor) StopForeground(ctx context.Context) error {
	waitedFor := slices.DeleteFunc(s.running(), func(p *Process) bool { return p.Info().Background })
	return StopEach(ctx, waitedFor, api.EndShutdown)
}

// HandOver detaches from the processes that run, with all their output up to there on
// disk. They neither end nor print here after that, and the supervisor must start no more.
func (s *Supervisor) HandOver(ctx context.Context) (all []Handed, _ error) {
	for _, p := range s.running() {
		p.abandon()
		p.detaching.Store(true)
		if err := p.remote.Detach(ctx); err != nil {
			return nil, err
		}
		select {
		case <-p.detached:
			all = append(all, p.handed())
		case <-p.done:
		case <-ctx.Done():
			return nil, fmt.Errorf("detaching from %s: %w", p.handle, ctx.Err())
		}
	}
	return all, nil
}

// leave is the end of following a process that has been detached.
func (p *Process) leave() {
	p.mu.Lock()
	for _, timer := range p.timers {
		timer.Stop()
	}
	p.mu.Unlock()
	p.spool.describe(p.Info())
	p.spool.release()
	close(p.detached)
}

func (p *Process) handed() Handed {
	spec := p.spec
	h := Handed{
		Info: p.Info(), Remote: p.remote.Started(), Argv: spec.Argv, Env: spec.Env, Secrets: spec.Secrets,
		Stdin: spec.Stdin, Private: spec.Private, Confined: spec.Confine != nil, Timeout: spec.Timeout,
		OutputLimit: spec.OutputLimit, Printed: p.output.total,
		InputClosed: p.inputClosed.Load(), MidLine: p.midLine.Load(),
	}
	if code := h.Info.ExitCode; code != nil {
		h.Exited, h.Code = true, *code
	}
	for i, s := range p.output.streams {
		h.Held[i] = heldBack{s.redactor.held, s.redactor.covered, s.redactor.inside}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	h.ExitedAt, h.Stopping, h.Stops = p.exitedAt, p.stopping, p.stops
	return h
}

// TakeOver goes on with a process that [Supervisor.Recover] was told of. spec is
// [Handed.Spec], with whatever the caller has added.
func (s *Supervisor) TakeOver(ctx context.Context, h Handed, spec Spec) (*Process, error) {
	remote, err := s.guest.Attach(ctx, h.Remote, h.Exited)
	if err != nil {
		spec.Release()
		return nil, err
	}
	p := newProcess(s, h.Info.Handle, spec)
	p.remote, p.info, p.inherited = remote, h.Info, true
	p.exitedAt, p.stops = h.ExitedAt, h.Stops
	if h.Exited {
		p.info.ExitCode = &h.Code
	}
	if p.info.State == api.ProcessLingering {
		close(p.settled)
	}
	p.inputClosed.Store(h.InputClosed)
	p.midLine.Store(h.MidLine)
	if kept := s.handed[p.handle]; kept != nil {
		p.spool = kept
	}
	p.spool.reopen(h.Info.OutputBytes)
	p.output.total = h.Printed
	for i, stream := range p.output.streams {
		r, held := stream.redactor, h.Held[i]
		r.held, r.covered, r.inside = held.Bytes, held.Covered, held.Inside
	}
	p.begin()
	if h.Stopping != "" {
		err = p.stop(ctx, api.StopTerminate, h.Stopping)
	}
	return p, err
}

// DisownInherited is [Process.Disown] for what a session's tools started under earlier owners.
func (s *Supervisor) DisownInherited(ctx context.Context, session string) error {
	inherited := slices.DeleteFunc(s.running(), func(p *Process) bool {
		return !p.inherited || p.spec.Call.Session != session || p.spec.Call.Execution == "" || p.GoOn()
	})
	return StopEach(ctx, inherited, api.EndTerminated)
}

// release closes the file of a spool that another will go on with.
func (s *spool) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seal()
}

// reopen goes on after so many bytes. If the disk has refused some of them, it goes on in
// the next segment, and the rest of this one reads as a gap.
func (s *spool) reopen(total int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.total, s.closed = total, false
	index := segmentAt(total)
	var c contents
	if last := s.last(); last.index == index {
		c = readSegment(s.fileOf(last))
		last.runs = c.runs
	}
	if segmentStart(index)+c.length != total {
		s.total = segmentStart(index + 1)
	}
}
