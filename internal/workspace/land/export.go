package land

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/rules"
	"github.com/berth/berth/store"
)

// Export streams a workspace's work, also after the workspace was removed.
func Export(
	ctx context.Context, m *workspace.Manager, key store.Key, req api.ExportRequest, out io.Writer,
) (api.Export, error) {
	w, done, err := withWorktrees(ctx, m, key)
	if err != nil {
		return api.Export{}, err
	}
	defer done()
	req.Format = cmp.Or(req.Format, api.ExportPatch)
	rel, branches, err := exportScope(w, req)
	if err != nil {
		return api.Export{}, err
	}
	point, err := savedPoint(ctx, m, w)
	if err != nil {
		return api.Export{}, err
	}
	snapshot, works, err := worksOf(ctx, point, w.Worktrees, rel, git.WorkOptions{Ignored: req.Ignored})
	if err != nil {
		return api.Export{}, err
	}
	noteLeftOut(ctx, works)
	starts, err := git.ForkPoints(ctx, works, branches)
	if err != nil {
		return api.Export{}, err
	}
	switch req.Format {
	case api.ExportTar:
		err = snapshot.Tar(ctx, out, works)
	case api.ExportBundle:
		err = bundle(ctx, out, w, works, starts[0])
	default:
		for i := 0; i < len(works) && err == nil; i++ {
			err = git.Comparison{Worktree: works[i].Worktree, From: starts[i], To: works[i].Tree}.Patch(ctx, out, true)
		}
	}
	return api.Export{Format: req.Format, Checkpoint: point.ID}, err
}

// exportScope returns the directory that becomes the export's root, and the
// target branches by the Rel that their repositories have there.
func exportScope(w record.Workspace, req api.ExportRequest) (rel string, branches map[string]string, err error) {
	if !slices.Contains([]api.ExportFormat{api.ExportPatch, api.ExportBundle, api.ExportTar}, req.Format) {
		return "", nil, fault.New(fault.Invalid, "there is no export format %q", req.Format).
			WithHint("choose from: patch, bundle, tar")
	}
	var ids []string
	for _, r := range w.Repos {
		ids = append(ids, r.ID)
		if r.ID == req.Repo {
			return r.Rel, map[string]string{".": r.Target}, nil
		}
	}
	hint := "give --repo one of: " + strings.Join(ids, ", ")
	switch {
	case req.Repo != "" && w.Empty():
		return "", nil, w.NeedRepository("--repo")
	case req.Repo != "":
		return "", nil, fault.New(fault.Invalid, "%s has no repository %q", w.Name, req.Repo).WithHint("%s", hint)
	case req.Format == api.ExportBundle && len(ids) > 1:
		return "", nil, fault.New(fault.Invalid, "a bundle holds one repository, and %s has %d", w.Name, len(ids)).
			WithHint("%s", hint)
	}
	return ".", targets(w), nil
}

func bundle(ctx context.Context, out io.Writer, w record.Workspace, works []git.Work, start string) error {
	message, err := rules.Draft(ctx, w.Name, works)
	if err != nil {
		return err
	}
	works, err = git.Commit(ctx, works, message)
	if err != nil {
		return err
	}
	if works[0].State.Commit == "" {
		return fault.New(fault.NotFound, "%s has no commits and no files, so there is nothing to bundle", w.Name)
	}
	if moved := movedSubmodules(works); len(moved) > 0 {
		caller.Note(ctx, "a bundle holds only the pointer to a submodule's commits (%s); "+
			"a patch or a tar holds their files", git.Few(moved))
	}
	return works[0].Worktree.Bundle(ctx, out, works[0].State.Commit, start)
}
