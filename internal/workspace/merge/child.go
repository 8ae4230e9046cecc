package merge

import (
	"context"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/land"
)

// Child holds a child agent's work to the checks of a merge, on its way into the
// parent's files.
type Child struct {
	Manager                  *workspace.Manager
	Name                     string
	AllowMarkers, NoValidate bool
}

// Judge is for [land.TakeRequest]. A parent's unfinished work may fail by itself, so
// the child's is refused only if it turns a pass into a failure.
func (c Child) Judge(ctx context.Context, w record.Workspace, taken land.Taken) error {
	marked, err := git.AddedMarkers(ctx, taken.Changes)
	if err != nil {
		return err
	}
	if len(marked) > 0 && !c.AllowMarkers {
		return fault.New(fault.MergeConflict, "%s adds unresolved conflict markers (%s); nothing was taken",
			c.Name, git.Few(marked)).
			WithHint("have it resolve them, or repeat the call with conflict_markers=true")
	}
	if c.NoValidate || len(marked) > 0 || len(w.Contract.Validate) == 0 {
		return nil
	}
	failed, err := c.validate(ctx, w, taken.After, w.Name+" with the work of "+c.Name)
	if err != nil || failed == nil {
		return err
	}
	alone, err := c.validate(ctx, w, taken.Before, w.Name+" alone")
	if err != nil || alone != nil {
		return err
	}
	return fault.New(fault.NotReady, "with the work of %s, your workspace fails validation: %s; nothing was taken",
		c.Name, failed.why).
		WithHint("%shave it fix that, or repeat the call with skip_validation=true", failed.details)
}

func (c Child) validate(ctx context.Context, w record.Workspace, works []git.Work, what string) (*failure, error) {
	works, err := git.Commit(ctx, works, "Validate "+what)
	if err != nil {
		return nil, err
	}
	box := &sandbox{m: c.Manager, trial: trial{like: w, contract: w.Contract}}
	defer box.drop()
	for _, work := range works {
		if work.Worktree.Branch != "" {
			box.commits, box.trees = append(box.commits, work.State.Commit), append(box.trees, work.Tree)
		}
	}
	box.publish = func(ctx context.Context) error {
		for _, work := range works {
			if err := work.Worktree.Store().Publish(ctx, []string{work.State.Commit}); err != nil {
				return err
			}
		}
		return nil
	}
	_, failed, err := box.validate(ctx, what)
	return failed, err
}
