package provision

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/config/contract"
	"github.com/berth/berth/internal/prepare/carry"
	"github.com/berth/berth/internal/prepare/spare"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/state/statedir"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/store"
)

// maxCarriedNames bounds each kind of name in a record. The checkpoint that
// follows the carrying has every file.
const maxCarriedNames = 100

// carryIn gives fresh trees the ignored files that make them usable. A fork's
// dependencies are its source's, and an adopted tree has its own. All that git
// did not check out lies at or beneath the paths that it returns.
func carryIn(ctx context.Context, s *workspace.Slot) (added []string, err error) {
	m, w := s.Manager, s.Lease.Record()
	if !w.Owned || w.Empty() {
		return nil, nil
	}
	can := m.Capabilities(w)
	job := carry.Job{
		Worktrees: w.Worktrees, Patterns: w.Contract.Carry, Except: w.Contract.CachedOutputs(w.Repos[0].Rel),
		OnlyDependencies: w.Intent.Op != record.OpNew, Foreign: !can.HostTools, Manifest: w.Dir.Carried(),
		Watcher: &m.CheckoutWatcher, Latest: statedir.BeforeCheckout(w.Dir), Home: w.Dir.Home(),
	}
	setUp := w.SetUp
	if w.Intent.Op == record.OpFork && w.ForkedAt == "" && can.SharedFiles {
		source, err := m.Records.Get(ctx, store.Key{Tenant: w.Tenant, ID: w.Parent})
		if err == nil && source.Usable() == nil {
			job.From, job.Except, job.Foreign, setUp = source.Worktrees, nil, false, source.SetUp
			ws := m.Live(source.Key)
			job.Nothing = ws != nil && !ws.Checkpoints.HasRebuildable()
		}
	}
	_, err = os.Lstat(job.Manifest)
	wasSpare := err == nil // and so has its dependencies in its own manifest already
	result, err := carry.Run(ctx, job)
	if err != nil {
		return nil, err
	}
	if !wasSpare && job.From == nil {
		var folders []string
		for _, name := range result.Dependencies {
			folders = append(folders, filepath.Join(w.Root, name))
		}
		spare.AddToManifest(w.Dir, folders)
	}
	added = slices.Concat(result.Dependencies, result.Files)
	for _, glob := range w.Contract.CachedOutputs(w.Repos[0].Rel) { // a spare has them
		if strings.ContainsAny(glob, `*?[{\`) {
			glob, _ = doublestar.SplitPattern(glob)
		}
		added = append(added, strings.TrimPrefix(path.Clean("/"+glob), "/"))
	}
	few := func(names []string) []string { return names[:min(len(names), maxCarriedNames)] }
	carried := slices.Concat(few(result.Dependencies), few(result.Files))
	notes := slices.Concat(result.Notes, unusedContracts(w))
	if len(carried)+len(notes)+len(w.Carried) == 0 && slices.Equal(setUp, w.SetUp) {
		return added, nil
	}
	return added, s.Lease.Update(ctx, func(w *record.Workspace) {
		w.Carried, w.Editable, w.SetUp = carried, result.Editable, setUp
		addNotes(w, notes)
	})
}

func unusedContracts(w record.Workspace) (notes []string) {
	for _, r := range w.Repos[1:] {
		if _, err := os.Lstat(filepath.Join(r.Path, contract.FileName)); err == nil {
			notes = append(notes,
				fmt.Sprintf("the %s of %s is not used: a workspace follows that of its first repository, %s",
					contract.FileName, r.ID, w.Repos[0].ID))
		}
	}
	return notes
}

// settleCarried makes what was carried part of the start, which undo does not go
// back over, and says whether the tree may fill the set-up cache.
func settleCarried(ctx context.Context, ws *live.Workspace) error {
	w := ws.Record()
	if w.Intent.Op != record.OpNew {
		return nil
	}
	if len(w.Carried)+len(w.SetUp) > 0 {
		if _, err := ws.Capture(ctx, checkpoint.Options{Setup: true, Step: "carried in"}); err != nil {
			return err
		}
	}
	if len(w.Contract.CachedOutputs(".")) > 0 && !w.Request.Dirty && !w.AffectSetUp() &&
		!slices.ContainsFunc(w.Repos, func(r record.Repo) bool { return !accepted(ctx, w, r) }) {
		ws.Contract.MarkPristine()
	}
	return nil
}

// accepted reports whether a tree starts from a commit that the user's checkout
// or a remote's main line has. Any other may be an agent's.
func accepted(ctx context.Context, w record.Workspace, r record.Repo) bool {
	if r.Git.Sandboxed() {
		return false
	}
	if w.From(r) == "" && r.NewBranch {
		return true
	}
	beyond, err := r.Git.Git().Line(ctx, "rev-list", "-n1", r.Base, "--not", "HEAD",
		"--remotes=*/HEAD", "--remotes=*/main", "--remotes=*/master", "--")
	return err == nil && beyond == ""
}
