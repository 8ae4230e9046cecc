package land

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/process/permit"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/store"
)

// maxTaken bounds the patch, which git apply holds in memory.
const maxTaken = 256 << 20

// Mark returns a checkpoint of a workspace's present that will not be thinned
// out. For a removed workspace that is what its removal saved.
func Mark(ctx context.Context, m *workspace.Manager, key store.Key, label string) (string, error) {
	if w, err := m.Records.Get(ctx, key); err != nil || w.State == api.Closed {
		return w.Saved, err
	}
	ws, release, err := m.Use(ctx, key)
	if err != nil {
		return "", err
	}
	defer release()
	saved, err := ws.Checkpoint(ctx, label)
	return saved.ID, err
}

// TakeRequest selects what a fork changed between two of its checkpoints.
type TakeRequest struct {
	From         store.Key
	Since, Until string
	// Label names the step.
	Label string
	// Markers takes conflicting changes too, with git's markers in the files.
	Markers bool
	// Permit is asked about the paths that are about to change, which after a
	// rename need not be those that the fork changed.
	Permit func(paths []string) error
	// Judge may refuse the result, which it is shown before any file changes.
	Judge func(ctx context.Context, w record.Workspace, taken Taken) error
}

// Taken is a workspace's work without and with a fork's changes.
type Taken struct {
	Before, After []git.Work
	// Changes lead from one to the other.
	Changes []git.Comparison
}

// Take merges a fork's changes into a workspace's files, as one step that
// commits and stages nothing. It returns the paths that changed and those with
// conflicts. It fails with merge_conflict, and then has changed nothing.
func Take(
	ctx context.Context, m *workspace.Manager, key store.Key, req TakeRequest,
) (changed, conflicts []string, err error) {
	changes, err := between(ctx, m, req)
	if err != nil {
		return nil, nil, err
	}
	ws, release, err := m.Use(ctx, key)
	if err != nil {
		return nil, nil, err
	}
	defer release()
	var patch boundedPatch
	step := live.Step{Label: req.Label, Access: permit.Request{Exclusive: true}}
	step.Writes = func(ctx context.Context) (_ []string, err error) {
		changes := slices.Clone(changes)
		patch = boundedPatch{}
		patch = boundedPatch{}
		taken := Taken{Changes: slices.Clone(changes)}
		conflicts, err = taken.transplant(ctx, ws)
		if err != nil {
			return nil, err
		}
		if len(conflicts) > 0 && !req.Markers {
			return nil, fault.New(fault.MergeConflict, "both sides have changed %s; nothing was taken",
				git.Few(conflicts))
		}
		changed, err = patch.gather(ctx, taken.Changes)
		if err != nil || len(changed) == 0 {
			return nil, err
		}
		if err := req.Permit(changed); err != nil || len(conflicts) > 0 {
			return changed, err
		}
		return changed, req.Judge(ctx, ws.Record(), taken)
	}
	err = ws.Step(ctx, step, func(ctx context.Context) error {
		if len(changed) == 0 {
			return nil
		}
		return applyPatch(context.WithoutCancel(ctx), ws, patch.text.Bytes())
	})
	return changed, conflicts, err
}

func between(ctx context.Context, m *workspace.Manager, req TakeRequest) (changes []git.Comparison, err error) {
	w, err := m.WithStores(ctx, req.From)
	if err != nil {
		return nil, err
	}
	var ends [2][]git.Work
	for i, id := range []string{req.Since, req.Until} {
		point, err := m.Archive(w.Key).Get(ctx, id)
		if err != nil {
			return nil, err
		}
		_, ends[i], err = worksOf(ctx, point, w.Worktrees, ".", git.WorkOptions{})
		if err != nil {
			return nil, err
		}
	}
	noteLeftOut(ctx, ends[1])
	for i, work := range ends[1] {
		changes = append(changes, git.Comparison{Worktree: work.Worktree, From: ends[0][i].Tree, To: work.Tree})
	}
	return changes, nil
}

// transplant makes each comparison one that starts from the workspace's present.
// A submodule that keeps its objects apart is left as it is, for git apply to
// fit by its context.
func (t *Taken) transplant(ctx context.Context, ws *live.Workspace) (conflicts []string, err error) {
	point, err := ws.Capture(ctx, checkpoint.Options{})
	if err != nil {
		return nil, err
	}
	_, works, err := worksOf(ctx, point, ws.Record().Worktrees, ".", git.WorkOptions{})
	if err != nil {
		return nil, err
	}
	t.Before, t.After = works, slices.Clone(works)
	changes := t.Changes
	for i, c := range changes {
		at := slices.IndexFunc(works, func(w git.Work) bool {
			return w.Worktree.Rel == c.Worktree.Rel && w.Worktree.Repo.CommonDir == c.Worktree.Repo.CommonDir
		})
		if at < 0 {
			continue
		}
		// One store must have the objects of both sides.
		into := works[at].Worktree
		if err := into.Store().Inherit(ctx, c.Worktree.Repo.Store); err != nil {
			return nil, err
		}
		changes[i].Worktree.Repo = into.Repo
		merged, clashing, err := changes[i].Transplant(ctx, works[at].Tree)
		if err != nil {
			return nil, err
		}
		changes[i].From, changes[i].To, conflicts = works[at].Tree, merged, append(conflicts, clashing...)
		t.After[at].Tree = merged
	}
	return conflicts, nil
}

type boundedPatch struct {
	text bytes.Buffer
	over bool
}

func (p *boundedPatch) Write(data []byte) (int, error) {
	p.over = p.over || p.text.Len()+len(data) > maxTaken
	if p.over {
		return 0, bytes.ErrTooLarge
	}
	return p.text.Write(data)
}

func (p *boundedPatch) gather(ctx context.Context, changes []git.Comparison) (paths []string, err error) {
	for _, c := range changes {
		files, err := c.Files(ctx)
		if err == nil && len(files) > 0 {
			err = c.Patch(ctx, p, true)
		}
		if p.over {
			return nil, fault.New(fault.Limit, "the changes come to more than %d MiB; nothing was taken", maxTaken>>20).
				WithHint("the user can merge that workspace with berth merge")
		} else if err != nil {
			return nil, err
		}
		for _, f := range files {
			paths = append(paths, f.Path)
			if f.OldPath != "" {
				paths = append(paths, f.OldPath)
			}
		}
	}
	return paths, nil
}

// applyPatch runs inside the sandbox, so a patch can do no more than a command.
// git checks all of it before it writes anything.
func applyPatch(ctx context.Context, ws *live.Workspace, patch []byte) error {
	p, err := ws.Processes.Start(ctx, process.Spec{
		Argv: []string{"git", "apply", "--whitespace=nowarn", "--no-ignore-whitespace"}, Dir: ws.Record().Root,
		Origin: "take", Stdin: true,
	})
	if err != nil {
		return err
	}
	// If git has stopped reading, its exit code says why.
	for part := range slices.Chunk(patch, 1<<20) {
		_ = p.Write(ctx, part)
	}
	_ = p.CloseStdin(ctx)
	info, err := p.Wait(ctx)
	if err == nil && (info.ExitCode == nil || *info.ExitCode != 0) {
		err = fault.New(fault.MergeConflict, "the changes do not fit the files: %s",
			strings.TrimSpace(string(p.Read(0, 2000).Data)))
	}
	return err
}
