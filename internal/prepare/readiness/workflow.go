package readiness

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/explain"
	"github.com/berth/berth/internal/config/contract"
	"github.com/berth/berth/internal/state/lease"
)

// A task is a step that has not run yet. Run fills in how it ended.
type task struct {
	phase   api.Phase
	command contract.Command
	run     func(context.Context) api.Step
}

func (t task) label() string {
	return string(t.phase) + ": " + cmp.Or(t.command.Name, explain.FirstLine(t.command.Run))
}

// judges reports whether a phase only passes judgement, so that the steps after
// it can still run when it fails.
func judges(phase api.Phase) bool {
	return phase == api.PhaseCheck || phase == api.PhaseSkewCheck || phase == api.PhaseValidate
}

// perform runs tasks in order, and tells the caller and the event log.
func (r *Runner) perform(ctx context.Context, name string, tasks []task) (api.Readiness, error) {
	result := api.Readiness{Outcome: api.OutcomeReady, Steps: []api.Step{}, Contract: r.contract.Digest()}
	flow := lease.NewWorkflow(name, len(tasks))
	// The events hold no command, and no output but a data hook's last line.
	log := func(what string, step int, attrs map[string]string) {
		if len(tasks) > 0 {
			// A store that fails here fails the next command's own event too.
			_ = r.Lease.Log(context.WithoutCancel(ctx), flow.Event(what, step, attrs))
		}
	}
	log("started", 0, nil)
	for i, t := range tasks {
		label := t.label()
		caller.Report(ctx, api.Progress{Kind: api.ProgressStatus, Message: label, Step: i + 1, Steps: len(tasks)})
		log("step.started", i+1, map[string]string{"phase": string(t.phase)})
		began, blocked := time.Now(), r.Network.Proxy.Watch()
		step := t.run(ctx)
		if ctx.Err() != nil {
			log("completed", 0, map[string]string{"outcome": "interrupted"})
			return result, context.Cause(ctx)
		}
		step.Phase, step.Name, step.Command = t.phase, t.command.Name, cmp.Or(step.Command, t.command.Run)
		step.DurationMS = time.Since(began).Milliseconds()
		if step.ExitCode != 0 && step.Party == "" {
			refused, remedy := blocked(), step.Hint
			step.Party, step.Hint = r.blame(ctx, step, refused)
			step.Hint = strings.TrimSpace(step.Hint + "\n" + remedy)
			step.Blocked = allowable(refused)
		}
		result.Steps = append(result.Steps, step)
		caller.Report(ctx, api.Progress{
			Kind: api.ProgressStep, Message: label + ": " + step.Summary, Step: i + 1, Steps: len(tasks),
		})
		log("step.completed", i+1, map[string]string{
			"phase": string(t.phase), "exit_code": strconv.Itoa(step.ExitCode),
			"cached": strconv.FormatBool(step.Cached),
		})
		if attrs := decision(step); attrs != nil {
			log("data.decided", i+1, attrs)
		}
		if step.ExitCode == 0 {
			continue
		}
		// Skew comes last and outranks failed checks, which it may explain.
		result.Outcome = api.OutcomeFailed
		if isSkew(step) {
			result.Outcome = api.OutcomeDataSkew
		}
		if !judges(t.phase) || step.Party == api.PartyProvider {
			break
		}
	}
	log("completed", 0, map[string]string{"outcome": string(result.Outcome)})
	return result, nil
}
