package readiness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/config/contract"
	"github.com/berth/berth/internal/process"
)

// The exit codes of steps that have none of their own, and those of sh.
const (
	exitTimedOut      = 124
	exitOther         = 125
	exitNotExecutable = 126
	exitNotFound      = 127
)

// How much of a step's output is kept.
const (
	tailOfPassed = 1 << 10
	tailOfFailed = 4 << 10
)

// spec describes a line of the contract as a process. The line stops at its
// first failing command, as one that spans several lines is meant to.
func (r *Runner) spec(ctx context.Context, phase api.Phase, c contract.Command) process.Spec {
	spec := process.Spec{Argv: []string{"sh", "-c", c.Run}, Dir: r.dir(c), Origin: string(phase)}
	if strings.Contains(c.Run, "\n") {
		spec.Argv[1] = "-ec"
	}
	spec.Env, spec.Secrets = r.Secrets(ctx)
	return spec
}

func (r *Runner) shell(ctx context.Context, phase api.Phase, c contract.Command, usual time.Duration) api.Step {
	spec := r.spec(ctx, phase, c)
	spec.Timeout = c.Timeout.Or(usual)
	if phase == api.PhaseSetup {
		if err := r.SetupSecrets(ctx, &spec); err != nil {
			return broken(err)
		}
		defer spec.Release() // what the step leaves running does not keep them
	}
	return r.run(ctx, spec)
}

// run runs a process until it exits, or ends it when the context does.
func (r *Runner) run(ctx context.Context, spec process.Spec) api.Step {
	p, err := r.Processes.Start(ctx, spec)
	if err != nil {
		return broken(err)
	}
	info, err := p.Wait(ctx)
	if ctx.Err() != nil {
		_ = p.Stop(context.WithoutCancel(ctx), api.StopTerminate) // it fails only if the guest has ended
	}
	var step api.Step
	switch {
	case info.Reason == api.EndTimedOut:
		step = api.Step{ExitCode: exitTimedOut, Summary: fmt.Sprintf("timed out after %s", spec.Timeout)}
	case err != nil:
		step = broken(err)
	default:
		step = ended(info)
	}
	step.Output = tail(p, step.ExitCode)
	return step
}

func ended(info api.Process) api.Step {
	switch {
	case info.ExitCode == nil:
		return api.Step{
			ExitCode: exitOther, Summary: "ended with its sandbox", Party: api.PartyProvider,
			Hint: "berth doctor checks the sandbox",
		}
	case info.Reason != "" && info.Reason != api.EndExited:
		return api.Step{
			ExitCode: max(*info.ExitCode, 1), Summary: "was stopped", Party: api.PartyOperator,
			Hint: "let it run to its end",
		}
	case *info.ExitCode != 0:
		return api.Step{ExitCode: *info.ExitCode, Summary: fmt.Sprintf("exited with %d", *info.ExitCode)}
	}
	return api.Step{Summary: "passed in " + time.Since(info.Started).Round(10*time.Millisecond).String()}
}

// broken is a step that berth could not carry out.
func broken(err error) api.Step {
	f := fault.From(err)
	step := api.Step{
		ExitCode: exitOther, Summary: "could not run: " + f.Message, Party: api.PartyProvider,
		Hint: cmp.Or(f.Hint, "berth doctor checks the sandbox"),
	}
	switch f.Code {
	case fault.Missing, fault.Invalid, fault.PathEscape:
		step.Party, step.Hint = api.PartyRepository, "correct the step in "+contract.FileName
	case fault.Limit:
		step.Party = api.PartyOperator
	}
	if errors.Is(err, fs.ErrPermission) {
		step.Party, step.Hint = api.PartyRepository, "make that path readable (chmod)"
	}
	return step
}

// tail returns the end of a process's redacted output, from the start of a line.
func tail(p *process.Process, exitCode int) string {
	limit := tailOfFailed
	if exitCode == 0 {
		limit = tailOfPassed
	}
	from := p.Cursor(-int64(limit))
	text := p.Read(from, limit).Data
	if cut := slices.Index(text, '\n'); from > 0 && cut >= 0 && cut < len(text)/2 {
		text = text[cut+1:]
	}
	return strings.ToValidUTF8(strings.ReplaceAll(string(text), "\x00", ""), "\ufffd")
}
