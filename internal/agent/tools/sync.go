package tools

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/base/clip"
	"github.com/berth/berth/internal/base/explain"
	"github.com/berth/berth/internal/workspace/update"
	"github.com/berth/berth/tool"
)

// syncArgs has no fetch, which would use the user's credentials.
type syncArgs struct {
	Markers bool `json:"markers,omitempty" jsonschema:"On a conflict, go on and leave git's markers in the files."`
	Merge   bool `json:"merge,omitempty" jsonschema:"Merge instead of rebasing."`
}

func newSync() tool.Tool {
	const description = "Take in the new commits of the branch that this work is meant for. " +
		"Committed, staged, unstaged and untracked work each stay what they were. " +
		"On a conflict it names the files and changes nothing, unless markers is set."
	return acting("Sync", description, func(_ context.Context, w workspace, a syncArgs) (tool.Plan, error) {
		run := func(ctx context.Context) (tool.Result, error) {
			req := update.Request{SyncRequest: api.SyncRequest{Markers: a.Markers, Merge: a.Merge}, ByModel: true}
			done, err := update.Sync(ctx, w.live, req)
			if fault.Is(err, fault.MergeConflict) && len(done.Conflicts) > 0 {
				err = fault.New(fault.MergeConflict, "the work conflicts with its target, so nothing was changed.%s",
					w.ListPaths("Conflicts", done.Conflicts)).
					WithHint("call Sync with markers=true, and resolve them")
			}
			if err != nil {
				return tool.Result{}, err
			}
			return tool.Result{Text: w.showSync(done)}, nil
		}
		return tool.Plan{Requires: w.top().needs(gate.Write), Run: run}, nil
	}).WithHints(api.ToolHints{Idempotent: true}).Alone()
}

func (v View) showSync(done api.Sync) string {
	var lines []string
	for _, r := range done.Repos {
		if r.Method != api.SyncNone {
			lines = append(lines, fmt.Sprintf("%s took in %s by a %s, and is at %.10s.",
				r.ID, r.Onto, r.Method, r.After))
		}
	}
	if done.Already {
		lines = append(lines, "The workspace was up to date.")
	}
	marked := slices.DeleteFunc(slices.Clone(done.Conflicts), func(name string) bool {
		return slices.Contains(done.Unmarked, name)
	})
	text := strings.Join(lines, "\n") +
		v.ListPaths("Resolve these conflicts by editing the files; your side comes first", marked) +
		v.ListPaths("These conflicts have no markers; choose a version, then git add or git rm it", done.Unmarked) +
		v.showEnded(done.Ended)
	switch setup := done.Setup; {
	case setup != nil && setup.Outcome != api.OutcomeReady:
		why, details := explain.Failure(*setup)
		text += "\nSet-up ran again, and did not pass: " + why + "\n" + strings.TrimSpace(details)
	case setup != nil:
		text += "\nSet-up ran again, because its inputs changed."
	}
	return text
}

// Conflicts returns middleware that tells of the conflicts that have appeared, as [Notices] does.
func Conflicts(news func(context.Context) []api.Conflict) tool.Middleware {
	return viewNotices(func(ctx context.Context, v View) string { return v.showConflicts(news(ctx)) })
}

func (v View) showConflicts(conflicts []api.Conflict) (text string) {
	const most, room = 5, 400
	for _, c := range conflicts[:min(len(conflicts), most)] {
		files := clip.Head(strings.TrimPrefix(v.ListPaths(" in", c.Files), "\n"), room)
		if c.Target {
			text += fmt.Sprintf("\n[This work now conflicts with its target branch %s%s. "+
				"Sync with markers=true lets you resolve that.]", c.With, files)
		} else {
			text += fmt.Sprintf("\n[This work now conflicts with the workspace %s%s. "+
				"Whichever lands second will have to resolve that.]", c.With, files)
		}
	}
	if len(conflicts) > most {
		text += fmt.Sprintf("\n[It also conflicts with %s.]", count(len(conflicts)-most, "more workspace"))
	}
	return text
}
