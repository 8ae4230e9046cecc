package live

import (
	"context"
	"errors"
	"io"
	"math"
	"path/filepath"
	"strings"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/protocol/relay"
)

// Exec runs a person's command as a step. It takes no permit, so that a shell
// left open never stalls an agent.
func (o *Workspace) Exec(ctx context.Context, req api.ExecRequest, streams api.Streams) (result api.Process, err error) {
	spec, err := o.execSpec(ctx, req)
	if err != nil {
		return result, err
	}
	spec.Stdin, spec.Started = streams.Stdin != nil, streams.Started
	spec.Stdout, spec.Stderr, spec.Combined = orDiscard(streams.Stdout), streams.Stderr, req.Combined
	defer o.noteBlocked(ctx)()
	err = o.Step(ctx, Step{Label: execLabel(spec)}, func(ctx context.Context) error {
		p, err := o.Processes().Start(ctx, spec)
		if err != nil {
			return err
		}
		ctx, fail := context.WithCancelCause(ctx)
		defer fail(nil)
		relay.Start(ctx, fail, streams, p)
		if result, err = p.Wait(ctx); err != nil && ctx.Err() != nil {
			err = errors.Join(context.Cause(ctx), p.Stop(context.WithoutCancel(ctx), api.StopTerminate))
			result = p.Info()
		}
		return err
	})
	return result, err
}

// Start starts a person's command in the background. What it changes is
// captured by the steps that follow.
func (o *Workspace) Start(ctx context.Context, req api.ExecRequest) (result api.Process, err error) {
	spec, err := o.execSpec(ctx, req)
	if err != nil {
		return result, err
	}
	spec.Background = true
	err = o.Step(ctx, Step{Label: execLabel(spec)}, func(ctx context.Context) error {
		p, err := o.Processes().Start(ctx, spec)
		if err == nil {
			result = p.Info()
		}
		return err
	})
	return result, err
}

// Join connects a caller to a process until it is done.
func Join(ctx context.Context, p *process.Process, cursor int64, streams api.Streams) (api.Process, error) {
	if streams.Started != nil {
		streams.Started(p.Info())
	}
	if streams.Stdin != nil && !p.TakesInput() && p.Info().State != api.ProcessEnded {
		caller.Note(ctx, "%s was started without input, so it gets none", p.Handle())
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	relay.Start(ctx, fail, streams, p)
	err := p.Follow(ctx, cursor, orDiscard(streams.Stdout))
	return p.Info(), err
}

func orDiscard(w io.Writer) io.Writer {
	if w == nil {
		return io.Discard
	}
	return w
}

func (o *Workspace) execSpec(ctx context.Context, req api.ExecRequest) (process.Spec, error) {
	spec := process.Spec{
		Argv: req.Argv, Dir: req.Workdir, Origin: "exec", Stdin: req.Stdin, Terminal: req.Terminal, OutputLimit: req.OutputLimit,
		Timeout: time.Duration(min(max(req.TimeoutMS, -1), math.MaxInt64/int64(time.Millisecond))) * time.Millisecond,
	}
	if !filepath.IsAbs(spec.Dir) {
		spec.Dir = filepath.Join(o.Record().Root, spec.Dir)
	}
	spec.Env, spec.Secrets = o.Secrets(ctx)
	for _, entry := range req.Env {
		if strings.Index(entry, "=") < 1 {
			return spec, fault.New(fault.Invalid, "%q is not a variable", entry).WithHint("write it as NAME=value")
		}
		spec.Env = append(spec.Env, entry)
	}
	return spec, nil
}

func execLabel(spec process.Spec) string {
	return "exec " + process.Redact(strings.Join(spec.Argv, " "), spec.Secrets)
}
