package readiness

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/explain"
	"github.com/berth/berth/internal/config/contract"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/state/record"
)

// ClonedMarker is the file in the sandbox's home that says that the clone hook has passed.
// It is kept there rather than in the record so that it is lost when the data is.
const ClonedMarker = ".berth/data-cloned"

var dataPhases = []api.Phase{api.PhaseClone, api.PhaseReset, api.PhaseMigrate, api.PhaseSkewCheck}

// ForgetData makes the next proof clone the data again, for a sandbox that has
// kept its home and lost its services.
func ForgetData(ctx context.Context, home wire.Files) error { return home.RemoveAll(ctx, ClonedMarker) }

func (r *Runner) hook(line string) contract.Command {
	return contract.Command{Run: line, Timeout: r.contract.Data.Timeout}
}

// hookTask returns the task of a data hook, or none if the contract lacks it.
func (r *Runner) hookTask(phase api.Phase, line string) []task {
	if line == "" {
		return nil
	}
	return []task{{phase, r.hook(line), func(ctx context.Context) api.Step { return r.runHook(ctx, phase, line) }}}
}

// runHook puts the hook's last line, which is its decision, in the summary.
func (r *Runner) runHook(ctx context.Context, phase api.Phase, line string) api.Step {
	step := r.shell(ctx, phase, r.hook(line), shortStep)
	if said := lastLine(step); said != "" {
		step.Summary += " (" + said + ")"
	}
	return step
}

func lastLine(step api.Step) string {
	output := strings.TrimSpace(step.Output)
	return explain.FirstLine(strings.TrimSpace(output[strings.LastIndexAny(output, "\r\n")+1:]))
}

// decision returns the attributes of a data hook's event, or nil for any other step.
func decision(step api.Step) map[string]string {
	if !slices.Contains(dataPhases, step.Phase) {
		return nil
	}
	attrs := map[string]string{"hook": string(step.Phase), "exit_code": strconv.Itoa(step.ExitCode)}
	switch {
	case step.Cached:
		attrs["decision"] = "skipped"
	case step.ExitCode == 0:
		attrs["decision"] = "passed"
	case isSkew(step):
		attrs["decision"] = "skew"
	default:
		attrs["decision"] = "failed"
	}
	if said := lastLine(step); said != "" {
		attrs["message"] = said
	}
	return attrs
}

// clone loads the data once, for doing it again would overwrite the work's own.
func (r *Runner) clone(ctx context.Context, again bool) api.Step {
	home := r.Guest.Files(r.Lease.Record().Dir.Home())
	marker, err := home.Lstat(ctx, ClonedMarker)
	if err != nil {
		return broken(err)
	}
	if (marker[0].Exists || r.Lease.Record().DataInTree) && !again {
		return api.Step{Cached: true, Summary: "skipped, because the workspace has its data"}
	}
	if err := home.RemoveAll(ctx, ClonedMarker); err != nil {
		return broken(err)
	}
	var step api.Step
	changed := r.Changes(ctx, "clone the data", func() { step = r.runHook(ctx, api.PhaseClone, r.contract.Data.Clone) })
	// With a service to hold the data, what changed in the tree may be only a log.
	inTree := step.ExitCode == 0 && changed && len(r.serviceTasks(false)) == 0
	err = r.Lease.Update(ctx, func(w *record.Workspace) { w.DataInTree = inTree })
	if step.ExitCode == 0 && err == nil {
		_, err = home.Write(ctx, ClonedMarker, 0, strings.NewReader(""))
	}
	if step.ExitCode == 0 && err != nil {
		return broken(err)
	}
	return step
}

// isSkew tells a skew check's verdict from its failure to reach one.
func isSkew(step api.Step) bool {
	return step.Phase == api.PhaseSkewCheck && step.ExitCode > 0 && step.ExitCode < exitTimedOut
}

// skewRemedy names the hooks that would bring the data and the code together.
func (r *Runner) skewRemedy() string {
	data, name := r.contract.Data, r.Lease.Record().Name
	remedy := "the data does not match the code, and " + contract.FileName +
		" has no migrate hook to bring it up to date"
	if data.Migrate != "" {
		remedy = fmt.Sprintf("the data does not match the code; if it is behind, fix and run the migrate hook (%s): "+
			"berth ready %s", explain.FirstLine(data.Migrate), name)
	}
	hook, line := "reset", data.Reset
	if line == "" {
		hook, line = "clone", data.Clone
	}
	if line != "" {
		remedy += fmt.Sprintf("\nto start the data again, run the %s hook (%s): berth ready %s --reset",
			hook, explain.FirstLine(line), name)
	}
	return remedy
}
