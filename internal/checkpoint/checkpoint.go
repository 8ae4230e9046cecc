// Package checkpoint records every step of a workspace, and goes back to any.
//
// The baseline is the raw tree as it was created; git holds most of its bytes.
// A checkpoint is each worktree's HEAD and index, and the step from the checkpoint
// before: for each path that changed, both versions and where their bytes are.
// Bytes go into blobs first and the checkpoint into the store last, so one
// exists whole or not at all. The first checkpoint names the baseline, and is
// never thinned.
//
// A [Log] takes and restores checkpoints, through the guest and under the
// workspace's lease. An [Archive] reads them when the tree is remote or gone.
// [Collect] thins histories and deletes the blobs that none needs.
package checkpoint

import (
	"cmp"
	"context"
	"io"
	"io/fs"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/tree/scan"
	"github.com/berth/berth/store"
)

// maxListed is the most files that [Checkpoint.View] names.
const maxListed = 100

// Checkpoint is one stored point of a workspace.
type Checkpoint struct {
	ID     string
	States []git.State
	// New is true when the Take that returned it also stored it.
	New bool
	// Unsaved names what a full Take could not hold, or any Take of its Hold.
	// Directories that can be rebuilt, sockets and FIFOs are not among them: see
	// [Log.Skipped].
	Unsaved []string

	archive Archive
	header  header
	// base, if it is at hand, saves reading it.
	base *baseline
	// unstored is set by [Log.Peek].
	unstored unstored
}

func (a Archive) checkpoint(h header) Checkpoint {
	return Checkpoint{ID: h.id(), States: h.States, archive: a, header: h}
}

// Latest fails with not_found when there is no checkpoint yet.
func (a Archive) Latest(ctx context.Context) (Checkpoint, error) {
	last, err := a.headers(ctx, 1)
	if err != nil || len(last) == 0 {
		return Checkpoint{}, cmp.Or[error](err, fault.New(fault.NotFound, "the workspace has no checkpoint yet"))
	}
	return a.checkpoint(last[0]), nil
}

// Get takes an id or a label as the user typed it. It fails with not_found.
func (a Archive) Get(ctx context.Context, id string) (Checkpoint, error) {
	history, err := a.upTo(ctx, id)
	if err != nil {
		return Checkpoint{}, err
	}
	return a.checkpoint(history[len(history)-1]), nil
}

func (a Archive) upTo(ctx context.Context, id string) ([]header, error) {
	history, err := a.headers(ctx, 0)
	if err != nil {
		return nil, err
	}
	i, err := find(history, id)
	if err != nil {
		return nil, err
	}
	return history[:i+1], nil
}

// List returns the latest limit checkpoints, or all for zero, oldest first.
func (a Archive) List(ctx context.Context, limit int) ([]api.Checkpoint, error) {
	history, err := a.headers(ctx, limit)
	views := make([]api.Checkpoint, len(history))
	for i := 0; i < len(history) && err == nil; i++ {
		views[i], err = a.checkpoint(history[i]).View(ctx)
		if fault.Is(err, fault.Damaged) {
			views[i].Label, err = views[i].Label+" (damaged)", nil
		}
	}
	return views, err
}

// View returns what callers see.
func (c Checkpoint) View(ctx context.Context) (api.Checkpoint, error) {
	h := c.header
	view := api.Checkpoint{
		ID: c.ID, Label: cmp.Or(h.Label, h.Step), Time: h.Time, Kind: h.Kind,
		Pinned: h.Label != "", Live: h.Live, Git: h.Git, Changed: h.Changed, Files: []api.FileChange{},
	}
	changes, err := c.archive.step(ctx, h)
	for _, c := range changes {
		if !c.restorable() || len(view.Files) == maxListed {
			continue
		}
		file, kind := api.FileChange{Path: c.path, Status: "modified"}, c.after.Kind
		if c.before.Kind == scan.Absent {
			file.Status = "added"
		} else if kind == scan.Absent {
			file.Status, kind = "deleted", c.before.Kind
		}
		if kind == scan.Dir {
			file.Path += "/"
		}
		file.Path = shown(file.Path)
		view.Files = append(view.Files, file)
	}
	return view, err
}

// contents returns the checkpoint's tree, and its extras. A baseline that is
// at hand, and is stored as blobs, is not read again.
func (c Checkpoint) contents(
	ctx context.Context, blobs []store.Digest, base *baseline,
) (m manifest, extra []change, err error) {
	history, err := c.archive.upTo(ctx, c.ID)
	if err != nil {
		return m, nil, err
	}
	if !slices.Equal(history[0].Baseline, blobs) {
		base = c.base
	}
	m, err = c.archive.manifest(ctx, history, base)
	if err != nil {
		return m, nil, err
	}
	extra, err = c.archive.readChanges(ctx, c.header.Extra)
	return m, extra, err
}

// Snapshot returns the checkpoint in the form that git trees are made from.
func (c Checkpoint) Snapshot(ctx context.Context, worktrees []git.Worktree) (git.Snapshot, error) {
	snapshot := git.Snapshot{Worktrees: worktrees, States: c.States, Unread: map[string]string{}}
	m, extra, err := c.present(ctx)
	if err != nil {
		return snapshot, err
	}
	for _, e := range extra {
		if forSize(m.differs[e.path].Skip) {
			m.differs[e.path] = e.after
		}
	}
	files := &reader{archive: c.archive}
	for _, differing := range m.changes() {
		path, v := differing.path, differing.after
		out := git.Change{Path: path, Mode: fs.FileMode(v.Mode).Perm()}
		switch dir := scan.Parent(path); {
		case dir != "" && v.Kind != scan.Absent && m.at(dir).Kind != scan.Dir:
			return snapshot, fault.New(fault.Damaged, "checkpoint %s has %s beneath what is no directory",
				c.ID, git.Quote(path))
		case v.Skip != scan.Held || v.storage == nowhere:
			snapshot.Skipped = append(snapshot.Skipped, path)
			if v.Kind == scan.File && (forSize(v.Skip) || v.Skip == scan.Unreadable) {
				snapshot.Unread[path] = reason(v.Skip)
			}
			if was := m.base.at(path).Kind; was == scan.Absent || was == v.Kind {
				continue
			}
			out.Deleted = v.Kind != scan.Dir
			if !out.Deleted {
				out.Mode = fs.ModeDir
			}
		case v.Kind == scan.Absent:
			out.Deleted = true
		case v.Kind == scan.Dir:
			out.Mode |= fs.ModeDir
		case v.Kind == scan.Link:
			out.Mode = fs.ModeSymlink
			out.Open = func(context.Context) (io.ReadCloser, error) {
				return io.NopCloser(strings.NewReader(v.Content)), nil
			}
		case c.unstored.has(path):
			out.Open = func(ctx context.Context) (io.ReadCloser, error) { return c.unstored.open(ctx, path) }
		case v.Size > 0 && (v.storage == inBase || v.storage == inCommit):
			out.Object = v.objectID()
		default:
			out.Open = func(ctx context.Context) (io.ReadCloser, error) { return files.open(ctx, v) }
		}
		snapshot.Changes = append(snapshot.Changes, out)
	}
	return snapshot, nil
}

// shown quotes a path that is not UTF-8, which JSON would otherwise mangle.
func shown(path string) string {
	if utf8.ValidString(path) {
		return path
	}
	return git.Quote(path)
}

func reason(skip scan.Skip) string {
	return [...]string{
		scan.Rebuildable: "rebuildable", scan.TooLarge: "too_large", scan.Unreadable: "unreadable",
		scan.Special: "special", scan.Repository: "repository", scan.OverBudget: "over_budget",
	}[skip]
}
