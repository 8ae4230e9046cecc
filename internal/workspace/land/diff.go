// Package land gets work out of a workspace: diff, export, merge and push, and
// the taking of a fork's changes. All of it works from checkpoints, so git on
// the host never reads a tree that a sandbox can write.
package land

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/look"
	"github.com/berth/berth/store"
)

// Diff counts what differs between two points and, unless only that is asked
// for, writes the patch. Like any look, it changes nothing.
func Diff(
	ctx context.Context, m *workspace.Manager, key store.Key, req api.DiffRequest, patch io.Writer,
) (api.Diff, error) {
	if err := checkDiff(req); err != nil {
		return api.Diff{}, err
	}
	return diffWith(ctx, m, key, req, patch, compare)
}

// OwnChanges counts what differs between two checkpoints, apart from what the workspace
// took in from its target meanwhile.
func OwnChanges(ctx context.Context, m *workspace.Manager, key store.Key, from, to string) (api.Diff, error) {
	return diffWith(ctx, m, key, api.DiffRequest{From: from, To: to, Stat: true}, io.Discard, compareOwn)
}

func diffWith(
	ctx context.Context, m *workspace.Manager, key store.Key, req api.DiffRequest, patch io.Writer,
	pair func(ctx context.Context, w record.Workspace, earlier, works []git.Work) ([]git.Comparison, error),
) (api.Diff, error) {
	w, done, err := withWorktrees(ctx, m, key)
	if err != nil {
		return api.Diff{}, err
	}
	defer done()
	options := git.WorkOptions{Ignored: req.Ignored}
	ctx, forget := git.CacheConfig(ctx)
	defer forget()
	var allAutoruns []git.Autorun
	worksAt := func(w record.Workspace, id string) (works []git.Work, err error) {
		err = lookAt(ctx, m, w, id, func(point checkpoint.Checkpoint) (err error) {
			var snapshot git.Snapshot
			snapshot, works, err = worksOf(ctx, point, w.Worktrees, ".", options)
			if err == nil && req.From == "" && req.With == "" {
				allAutoruns, err = snapshot.Autoruns(ctx)
			}
			return err
		})
		return works, err
	}
	works, err := worksAt(w, req.To)
	if err != nil {
		return api.Diff{}, err
	}
	noteLeftOut(ctx, works)
	var earlier []git.Work
	if req.From != "" || req.With != "" {
		other, err := comparedWith(ctx, m, w, req.With)
		if err != nil {
			return api.Diff{}, err
		}
		earlier, err = worksAt(other, req.From)
		if err != nil {
			return api.Diff{}, err
		}
	}
	comparisons, err := pair(ctx, w, earlier, works)
	if err != nil {
		return api.Diff{}, err
	}
	diff := api.Diff{Files: []api.FileDiff{}}
	for _, comparison := range comparisons {
		files, err := writePatch(ctx, comparison, req, patch)
		if err != nil {
			return api.Diff{}, err
		}
		found, err := comparison.Autoruns(ctx, files)
		if err != nil {
			return api.Diff{}, err
		}
		allAutoruns = append(allAutoruns, found...)
		for _, f := range files {
			status := cmp.Or(map[byte]string{'A': "added", 'D': "deleted", 'R': "renamed"}[f.Status], "modified")
			diff.Files = append(diff.Files, api.FileDiff{
				Path: f.Path, Status: status, OldPath: f.OldPath, Added: f.Added, Deleted: f.Deleted, Binary: f.Binary,
				Omitted: f.Omitted,
			})
			diff.Added, diff.Deleted = diff.Added+f.Added, diff.Deleted+f.Deleted
		}
	}
	diff.Autoruns = autoruns(allAutoruns)
	return diff, nil
}

// maxPaths keeps git's command line within the kernel's limit.
const maxPaths = 100 << 10

func checkDiff(req api.DiffRequest) error {
	if req.With != "" && req.From != "" {
		return fault.New(fault.Invalid, "a diff starts from a checkpoint or from another workspace, not both").
			WithHint("leave out --with, or the checkpoints")
	}
	if len(strings.Join(req.Paths, " ")) > maxPaths {
		return fault.New(fault.Limit, "the paths come to more than %d KiB", maxPaths>>10).
			WithHint("name their folders instead")
	}
	for _, name := range req.Paths {
		if !filepath.IsLocal(name) || strings.ContainsRune(name, 0) {
			return fault.New(fault.Invalid, "%q is not a path in the workspace", name)
		}
	}
	return nil
}

// comparedWith finds a workspace of the same repository. Without a name it is w.
func comparedWith(
	ctx context.Context, m *workspace.Manager, w record.Workspace, name string,
) (record.Workspace, error) {
	if name == "" {
		return w, nil
	}
	other, err := m.Records.Named(ctx, w.Tenant, w.Scope, name)
	if err != nil || other.Empty() {
		other.Worktrees = w.Worktrees
		return other, err
	}
	return m.WithStores(ctx, other.Key)
}

// compare pairs each work with the earlier one of its repository or, if there is
// none, with the commit that it starts from.
func compare(ctx context.Context, w record.Workspace, earlier, works []git.Work) ([]git.Comparison, error) {
	starts, err := git.ForkPoints(ctx, works, targets(w))
	if err != nil {
		return nil, err
	}
	comparisons := make([]git.Comparison, len(works))
	for i, work := range works {
		comparisons[i] = git.Comparison{Worktree: work.Worktree, From: starts[i], To: work.Tree}
		at := slices.IndexFunc(earlier, func(e git.Work) bool {
			return e.Worktree.Repo.CommonDir == work.Worktree.Repo.CommonDir
		})
		var from git.Work
		if at >= 0 {
			from = earlier[at]
			comparisons[i].From, comparisons[i].FromStore = from.Tree, from.Worktree.Repo.Store
			earlier = slices.Delete(earlier, at, at+1)
		}
		comparisons[i], err = comparisons[i].WithOmitted(ctx, from, work)
		if err != nil {
			return nil, err
		}
	}
	for _, e := range earlier {
		caller.Note(ctx, "%s is left out, because %s does not have it", git.Quote(e.Worktree.Rel), w.Name)
	}
	return comparisons, nil
}

// compareOwn is [compare] with each earlier work moved to where the later one starts from.
func compareOwn(ctx context.Context, w record.Workspace, earlier, works []git.Work) ([]git.Comparison, error) {
	then, err := git.ForkPoints(ctx, earlier, targets(w))
	if err != nil {
		return nil, err
	}
	now, err := git.ForkPoints(ctx, works, targets(w))
	if err != nil {
		return nil, err
	}
	for i, e := range earlier {
		at := slices.IndexFunc(works, func(later git.Work) bool { return later.Worktree.Rel == e.Worktree.Rel })
		if at < 0 || then[i] == now[at] {
			continue
		}
		earlier[i].Tree, err = e.MovedOnto(ctx, then[i], now[at])
		if err != nil {
			return nil, err
		}
	}
	return compare(ctx, w, earlier, works)
}

func writePatch(ctx context.Context, c git.Comparison, req api.DiffRequest, patch io.Writer) ([]git.FileDiff, error) {
	c, err := c.Limit(ctx, req.Paths)
	if err != nil {
		return nil, err
	}
	files, err := c.Files(ctx)
	if err != nil || req.Stat || len(files) == 0 {
		return files, err
	}
	return files, c.Patch(ctx, patch, false)
}

// lookAt hands use the checkpoint with an id or, for none, the present. The
// present of a removed workspace is what its removal saved.
func lookAt(
	ctx context.Context, m *workspace.Manager, w record.Workspace, id string, use func(checkpoint.Checkpoint) error,
) error {
	if id == "" && w.State == api.Closed {
		id = w.Saved
	}
	if id != "" {
		point, err := m.Archive(w.Key).Get(ctx, id)
		if err != nil {
			return err
		}
		return use(point)
	}
	err := look.Peek(ctx, m, w.Key, use)
	if !errors.Is(err, look.ErrNeedsSandbox) {
		return err
	}
	// The workspace has to recover from the crash first. Its services stay down.
	_, release, err := m.Use(ctx, w.Key)
	if err != nil {
		return err
	}
	defer release()
	return look.Peek(ctx, m, w.Key, use)
}
