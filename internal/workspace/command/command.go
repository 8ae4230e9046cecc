// Package command runs the commands that a person or a program gives a live
// workspace, each as a step. An agent's are run by its tools.
package command

import (
	"cmp"
	"context"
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
	"github.com/berth/berth/internal/workspace/live"
)

// Exec runs a command and waits for it.
func Exec(
	ctx context.Context, ws *live.Workspace, req api.ExecRequest, streams api.Streams,
) (result api.Process, err error) {
	spec, err := connected(ctx, ws, req, streams)
	if err != nil {
		return result, err
	}
	done, err := applyMode(ctx, ws, &spec, req.Mode)
	if err != nil {
		return result, err
	}
	defer done()
	if err := ws.NamePrompt(ctx, &spec); err != nil {
		return result, err
	}
	if req.Survive {
		spec.Survives = true
		captureAtEnd(ctx, ws, &spec, req)
	}
	blocked := ws.Network.Proxy.Watch()
	err = asStep(ctx, ws, &spec, req, func(ctx context.Context) error {
		p, err := ws.Processes.Start(ctx, spec)
		if err != nil {
			return err
		}
		ctx, fail := context.WithCancelCause(ctx)
		defer fail(nil)
		relay.Start(ctx, fail, streams, p)
		result, err = p.Wait(ctx)
		if err != nil && ctx.Err() != nil {
			err = cmp.Or(p.Disown(ctx), context.Cause(ctx))
			result = p.Info()
		}
		return err
	})
	for _, b := range blocked() {
		caller.Note(ctx, "%s", b.Error())
	}
	return result, err
}

// Start starts a command in the background. What it changes is captured by the
// steps that follow, and when it ends.
func Start(ctx context.Context, ws *live.Workspace, req api.ExecRequest) (result api.Process, err error) {
	spec, err := specOf(ctx, ws, req)
	if err != nil {
		return result, err
	}
	if req.Mode == api.ExecBuiltin {
		return result, fault.New(fault.Invalid, "a builtin program cannot run in the background").
			WithHint("run it with exec, which connects its streams")
	}
	if _, err := applyMode(ctx, ws, &spec, req.Mode); err != nil {
		return result, err
	}
	spec.Background, spec.Apart, spec.Combined = true, true, req.Combined
	captureAtEnd(ctx, ws, &spec, req)
	err = asStep(ctx, ws, &spec, req, func(ctx context.Context) error {
		p, err := ws.Processes.Start(ctx, spec)
		if err == nil {
			result = p.Info()
		}
		return err
	})
	return result, err
}

// captureAtEnd saves what a command has changed if it ends in the background.
func captureAtEnd(ctx context.Context, ws *live.Workspace, spec *process.Spec, req api.ExecRequest) {
	if !req.Reserve.ReadOnly {
		later := caller.WithProgress(context.WithoutCancel(ctx), nil)
		spec.Notify = func(api.Process) { go ws.CaptureLate(later, "") }
	}
}

// asStep takes a command's reservation, and calls start, which starts it. The step
// has no permit, so that a shell left open never stalls an agent.
func asStep(
	ctx context.Context, ws *live.Workspace, spec *process.Spec, req api.ExecRequest,
	start func(context.Context) error,
) error {
	step, want := live.Step{Label: execLabel(*spec)}, req.Reserve
	if err := ws.Reserve(ctx, spec, want, step.Label); err != nil {
		return err
	}
	if want.ReadOnly || isTunnel(req) {
		leave, err := ws.Admit()
		if err != nil {
			return err
		}
		defer leave()
		return start(ctx)
	}
	if want.IsZero() {
		if spec.Terminal == nil { // a person's shell is like their editor
			if err := ws.AwaitWhole(ctx); err != nil {
				return err
			}
		}
		ws.NoteReservations(ctx)
	}
	reached := false
	err := ws.Step(ctx, step, func(ctx context.Context) error {
		reached = true
		return start(ctx)
	})
	if !reached {
		spec.Release()
	}
	return err
}

// Foreground describes an agent that is connected to the caller's streams.
func Foreground(
	ctx context.Context, ws *live.Workspace, req api.ExecRequest, streams api.Streams,
) (process.Spec, error) {
	if !req.Reserve.IsZero() {
		return process.Spec{}, fault.New(fault.Invalid,
			"an agent cannot have a reservation: its tools would wait for it").
			WithHint("run it as a plain command, with exec")
	}
	return connected(ctx, ws, req, streams)
}

func connected(
	ctx context.Context, ws *live.Workspace, req api.ExecRequest, streams api.Streams,
) (process.Spec, error) {
	spec, err := specOf(ctx, ws, req)
	spec.Stdin, spec.Started = streams.Stdin != nil, streams.Started
	spec.Stdout, spec.Stderr, spec.Combined = cmp.Or(streams.Stdout, io.Discard), streams.Stderr, req.Combined
	return spec, err
}

func specOf(ctx context.Context, ws *live.Workspace, req api.ExecRequest) (process.Spec, error) {
	timeoutMS := min(max(req.TimeoutMS, -1), math.MaxInt64/int64(time.Millisecond)) // so that it cannot overflow
	spec := process.Spec{
		Argv: req.Argv, Dir: req.Workdir, Origin: "exec", Stdin: req.Stdin, Terminal: req.Terminal,
		Tag: req.Tag, OutputLimit: req.OutputLimit, Timeout: time.Duration(timeoutMS) * time.Millisecond,
	}
	if !filepath.IsAbs(spec.Dir) {
		spec.Dir = filepath.Join(ws.Record().RootInside(), spec.Dir)
	}
	for _, entry := range req.Env {
		if strings.Index(entry, "=") < 1 {
			return spec, fault.New(fault.Invalid, "%q is not a variable", entry).WithHint("write it as NAME=value")
		}
	}
	own := ws.Conceal(ctx, req.Env)
	spec.Env, spec.Secrets = ws.Secrets(ctx)
	spec.Env = append(spec.Env, own...)
	return spec, nil
}

func execLabel(spec process.Spec) string {
	shown := spec.Shown
	if shown == nil {
		shown = spec.Argv
	}
	return "exec " + process.Redact(strings.Join(shown, " "), spec.Secrets)
}
