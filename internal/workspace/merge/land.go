package merge

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/crashpoint"
	"github.com/berth/berth/internal/config/contract"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace/live"
)

// land moves the targets to the end of a batch, and settles it. Unproven, if set,
// has a [record.Landing.Unproven] for each link.
//
// The workspaces take their new commits before any target does. A repeat after a
// crash therefore finds the same heads, and merges those that are still missing.
func (q *queue) land(ctx context.Context, batch []*link, unproven []*contract.Contract, how pass) error {
	if err := check(ctx, batch); err != nil {
		return err
	}
	spaces := make([]*live.Workspace, len(batch))
	for i, l := range batch {
		ws, release, err := q.hold(ctx, l.candidate)
		if err != nil {
			l.settle(err)
			return nil
		}
		defer release()
		spaces[i] = ws
	}
	for i, l := range batch {
		landing, err := l.landing(ctx, spaces[i].Record().Intent.Landing)
		if err != nil {
			return err
		}
		if unproven != nil {
			landing.Unproven = unproven[i]
		}
		l.result, err = l.describe(ctx)
		if err != nil {
			return err
		}
		if l.moves() && how != noPass {
			l.result.Validation, l.result.Remembered = api.ValidationPassed, how == rememberedPass
		}
		err = l.begin(ctx, spaces[i], landing, q.req)
		if errors.Is(err, errAgain) || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		} else if err != nil {
			l.settle(err)
			return nil
		}
	}
	// A workspace may have kept us waiting, and the user has not been.
	if err := check(ctx, batch); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	if err := move(ctx, batch, spaces); err != nil {
		return err
	}
	q.tips = batch[len(batch)-1].tips()
	for i, l := range batch {
		l.settle(l.finish(ctx, spaces[i]))
	}
	return nil
}

// hold keeps a workspace from being stopped or removed until release is called.
func (q *queue) hold(ctx context.Context, c *candidate) (_ *live.Workspace, release func(), _ error) {
	ws, unuse, err := q.m.Use(ctx, c.w.Key)
	if err != nil {
		return nil, nil, err
	}
	leave, err := ws.Admit()
	if err != nil {
		unuse()
		return nil, nil, err
	}
	return ws, func() {
		leave()
		unuse()
	}, nil
}

// check makes sure that the targets and their checkouts can still take a batch.
func check(ctx context.Context, batch []*link) error {
	for i, m := range batch[len(batch)-1].merges {
		err := m.Check(ctx, batch[0].merges[i].Before)
		if fault.Is(err, fault.Dirty) {
			return errAgain // to find out whose files are in the way
		} else if err != nil {
			return err
		}
	}
	return nil
}

// landing has the link's moves, and those of an interrupted merge that took place.
func (l *link) landing(ctx context.Context, interrupted record.Landing) (landing record.Landing, _ error) {
	for i, m := range l.merges {
		r := l.w.Repos[i]
		if m.After != m.Before {
			landing.Moves = append(landing.Moves,
				record.Move{Repo: r.ID, Head: m.Head, Into: m.Into, Before: m.Before, After: m.After})
			continue
		}
		for _, move := range interrupted.Moves {
			if move.Repo != r.ID || move.Into != m.Into {
				continue
			}
			// git fails for a commit that never reached the repository.
			if moved, _ := r.Git.IsAncestor(ctx, move.After, m.After); moved {
				landing.Moves, landing.Unproven = append(landing.Moves, move), interrupted.Unproven
			}
		}
	}
	return landing, ctx.Err()
}

// turnPatience bounds the wait for a reservation, which may never end, while the
// repository's other merges wait for this one.
const turnPatience = 10 * time.Second

// begin records the intent, and gives the workspace the commits that were made for it.
func (l *link) begin(ctx context.Context, ws *live.Workspace, landing record.Landing, req api.MergeRequest) error {
	states := make([]git.State, len(l.works))
	for i, work := range l.works {
		state, err := work.Committed(ctx)
		if err != nil {
			return err
		}
		states[i] = state.WithoutRefs()
	}
	intend := func(ctx context.Context) error {
		err := ws.Lease.Update(ctx, func(w *record.Workspace) {
			w.Intent = record.Intent{Op: record.OpMerge, Landing: landing}
		})
		crashpoint.Reach("merge.recorded")
		for _, work := range l.works {
			if err == nil && work.Worktree.Branch == "" {
				err = work.Worktree.KeepMerged(ctx, work.State.Commit)
			}
		}
		return err
	}
	if slices.Equal(states, l.found) {
		return intend(ctx) // it was all committed, so it does not matter what has been done there since
	}
	return ws.Step(live.WithPatience(ctx, turnPatience), step(), func(ctx context.Context) error {
		now, err := ws.Git.Sync(ctx)
		if err != nil {
			return err
		}
		if !slices.EqualFunc(now, l.found, func(now, found git.State) bool { return now.WithoutRefs() == found }) {
			return l.takeAgain(ctx, ws, req)
		}
		if err := intend(ctx); err != nil {
			return err
		}
		if err := ws.Git.Restore(context.WithoutCancel(ctx), states); err != nil {
			return err
		}
		l.found = states
		crashpoint.Reach("merge.committed")
		return nil
	})
}

// takeAgain follows a use of git in the workspace, as long as the work is the same.
// Newer work is nothing that the user has asked to merge.
func (c *candidate) takeAgain(ctx context.Context, ws *live.Workspace, req api.MergeRequest) error {
	asked := c.works
	if err := c.commit(ctx, ws, req); err != nil {
		return err
	}
	if slices.EqualFunc(asked, c.works, func(a, b git.Work) bool { return a.Tree == b.Tree }) {
		return errAgain
	}
	return fault.New(fault.Busy, "git was used in %s during the merge, and its work has changed; nothing was merged",
		c.w.Name).
		WithHint("repeat the command")
}

// move takes each target to the end of the batch in one step, so that it never
// holds a tree in between.
func move(ctx context.Context, batch []*link, spaces []*live.Workspace) error {
	last := batch[len(batch)-1]
	for i, l := range batch {
		if err := spaces[i].Lease.Check(ctx); err != nil {
			return err
		}
		for _, m := range l.merges {
			if l == last {
				break
			}
			if err := errors.Join(m.Publish(ctx), m.RememberSquash(ctx)); err != nil {
				return err
			}
		}
	}
	var moved []string
	for i, m := range last.merges {
		id := last.w.Repos[i].ID
		err := m.Apply(ctx)
		if err != nil && len(moved) > 0 {
			return fault.New(fault.OutcomeUnknown, "the work was merged in %s, but not in %s: %s",
				git.Few(moved), id, err.Error()).
				WithHint("remove the cause, then repeat the command to merge the rest")
		} else if err != nil {
			return err
		}
		if m.After != batch[0].merges[i].Before {
			moved = append(moved, id)
		}
		crashpoint.Reach("merge.moved")
	}
	return nil
}

func (l *link) finish(ctx context.Context, ws *live.Workspace) error {
	first := l.merges[0]
	var events []api.Event
	if !l.result.Already {
		attrs := map[string]string{"into": first.Into, "commit": first.After, "validation": string(l.result.Validation)}
		events = append(events, api.Event{Type: "workspace.merged", Attrs: attrs})
	}
	err := ws.Lease.Update(ctx, func(w *record.Workspace) {
		if len(w.Intent.Landing.Moves) > 0 {
			w.LastMerge = w.Intent.Landing
		}
		w.Intent = record.Intent{}
		for i, m := range l.merges {
			r := &w.Repos[i]
			// What came with another's merge may go again with that one's unmerge.
			anothers := l.result.Already && !m.Squash && m.Into == r.Target
			if m.Head != "" && !anothers && !slices.Contains(r.Merged, m.Head) {
				r.Merged = append(r.Merged, m.Head)
			}
		}
	}, events...)
	crashpoint.Reach("merge.done")
	return record.Unrecorded(err, "%s was merged into %s", l.w.Name, first.Into)
}
