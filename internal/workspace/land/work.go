package land

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/process/permit"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/internal/workspace/look"
	"github.com/berth/berth/store"
)

// savedPoint returns a checkpoint that holds all of the present, for work that leaves
// berth. It starts the sandbox only if there is something to save.
func savedPoint(ctx context.Context, m *workspace.Manager, w record.Workspace) (checkpoint.Checkpoint, error) {
	if w.State == api.Closed && w.Saved != "" {
		return m.Archive(w.Key).Get(ctx, w.Saved)
	}
	if point, whole := look.SavedAlready(ctx, m, w.Key); whole {
		return point, nil
	}
	ws, release, err := m.Use(ctx, w.Key)
	if err != nil {
		return checkpoint.Checkpoint{}, err
	}
	defer release()
	done, err := ws.Acquire(ctx, permit.Request{Exclusive: true})
	if err != nil {
		return checkpoint.Checkpoint{}, err
	}
	defer done()
	return present(ctx, ws)
}

// present takes a full checkpoint. It is for work that leaves berth, so it does
// not make do with an earlier git state when the last cannot be read.
func present(ctx context.Context, ws *live.Workspace) (checkpoint.Checkpoint, error) {
	if _, err := ws.Git.Flush(ctx); err != nil {
		return checkpoint.Checkpoint{}, err
	}
	return ws.Capture(ctx, checkpoint.Options{Full: true})
}

// withWorktrees returns a record whose checkpoints git can read, until done is called.
func withWorktrees(
	ctx context.Context, m *workspace.Manager, key store.Key,
) (w record.Workspace, done func(), err error) {
	w, err = m.WithStores(ctx, key)
	if err != nil || !w.Empty() {
		return w, func() {}, err
	}
	worktree, done, err := git.TempWorktree(ctx, record.DefaultBranch(w.Name))
	w.Worktrees = []git.Worktree{worktree}
	return w, done, err
}

// worksOf turns the part of a checkpoint that lies under rel into git trees.
func worksOf(
	ctx context.Context, point checkpoint.Checkpoint, worktrees []git.Worktree, rel string, options git.WorkOptions,
) (git.Snapshot, []git.Work, error) {
	snapshot, err := point.Snapshot(ctx, worktrees)
	if err != nil {
		return snapshot, nil, err
	}
	if len(snapshot.States) == 0 { // an empty workspace, whose worktree is from withWorktrees
		snapshot.States = []git.State{{Worktree: "."}}
	}
	snapshot = snapshot.Under(rel)
	works, err := snapshot.Work(ctx, options)
	return snapshot, works, ExplainFullDisk(err)
}

// ExplainFullDisk gives a code and a next step to a git that ran out of space. Only
// its message tells, which is in English because git runs in the C locale.
func ExplainFullDisk(err error) error {
	failed, fromGit := errors.AsType[*git.Error](err)
	if !fromGit || !fault.Is(err, fault.Internal) {
		return err
	}
	for _, sign := range []string{"No space left on device", "Out of diskspace", "quota exceeded"} {
		if strings.Contains(failed.Stderr, sign) {
			return fault.New(fault.Limit, "a disk is full, so git could not write; no work was lost (%w)", err).
				WithHint("free some disk space (berth gc may help), then repeat the command\n" +
					"git writes to berth's state directory, the repository and the temporary directory")
		}
	}
	return err
}

// targets maps each repository's Rel to the branch that its work is meant for.
func targets(w record.Workspace) map[string]string {
	branches := map[string]string{}
	for _, r := range w.Repos {
		branches[r.Rel] = r.Target
	}
	return branches
}

func workOf(works []git.Work, rel string) git.Work {
	return works[slices.IndexFunc(works, func(work git.Work) bool { return work.Worktree.Rel == rel })]
}

// noteLeftOut names what a person might take for work and the trees lack.
func noteLeftOut(ctx context.Context, works []git.Work) {
	for _, work := range works {
		if len(work.Hidden) > 0 {
			caller.Note(ctx, "edits to files marked skip-worktree or assume-unchanged are left out: %s",
				git.Few(work.Hidden))
		}
		if len(work.Uncaptured) > 0 {
			caller.Note(ctx, "what the checkpoint does not hold is left out (berth checkpoint says why): %s",
				git.Few(work.Uncaptured))
		}
		if len(work.Foreign) > 0 {
			caller.Note(ctx, "of a submodule that was cloned inside the workspace only the pointer is taken, "+
				"so push its commits: %s", git.Few(work.Foreign))
		}
	}
}

func movedSubmodules(works []git.Work) (rels []string) {
	for _, work := range works {
		if work.Worktree.Branch == "" && work.State.Commit != work.Worktree.Base {
			rels = append(rels, work.Worktree.Rel)
		}
	}
	return rels
}

// CheckSettled refuses a workspace whose HEAD or files are half-way somewhere.
func CheckSettled(w record.Workspace, works []git.Work, verb string) error {
	for _, work := range works {
		if len(work.Conflicts) > 0 {
			return fault.New(fault.MergeConflict, "%s has unresolved conflicts (%s); nothing was %s",
				w.Name, git.Few(work.Conflicts), verb).
				WithHint("resolve them and git add them: berth shell %s", w.Name)
		}
		if op := work.State.Operation; op != "" {
			return fault.New(fault.Busy, "%s is in the middle of a git %s; nothing was %s", w.Name, op, verb).
				WithHint("finish or abort it: berth shell %s", w.Name)
		}
	}
	return nil
}
