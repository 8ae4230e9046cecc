package checkpoint

import (
	"context"
	"errors"
	"maps"
	"slices"
	"syscall"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/crashpoint"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/tree/scan"
)

// Revived names the step of an Apply of the workspace's own checkpoint.
const Revived = "revived"

// Apply puts a checkpoint, with all that a full one holds, onto a fresh tree of
// the same base. The checkpoint is another workspace's for a fork, after
// Baseline; or this one's, to revive it or to refill a tree that was lost. What
// the tree has of its own is overwritten, and is not saved. Repeating Apply
// finishes it.
func (l *Log) Apply(ctx context.Context, c Checkpoint) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.begin(ctx); err != nil {
		return err
	}
	source, extra, err := c.contents(ctx, l.history.headers[0].Baseline, l.history.present.base)
	if err != nil {
		return err
	}
	if err := l.tree.update(ctx, l.history.latest().States, false); err != nil {
		return err
	}
	if err := l.writer.deleteInCaches(ctx, source, c.States); err != nil {
		return err
	}
	paths := slices.AppendSeq(l.tree.changedPaths(), maps.Keys(source.differs))
	// Another umask or line ending makes another baseline of the same commit.
	if source.base != l.history.present.base {
		for _, r := range slices.Concat(source.base.records(), l.history.present.base.records()) {
			paths = append(paths, r.Path)
		}
	}
	target := make(map[string]version, len(paths))
	for _, path := range paths {
		target[path] = source.at(path)
	}
	p := l.writer.newPlan(l.tree.seen, target, true)
	for _, e := range extra {
		e.before = l.tree.seen(e.path)
		if e.before.Skip != scan.Held {
			e.before = version{}
		}
		p.edits[e.path] = e
		delete(source.differs, e.path)
	}
	if err := l.writer.orderApply(ctx, &p, c, source); err != nil {
		return err
	}
	written, err := l.writer.stage(ctx, p, false, l.writer.fetch)
	if err != nil {
		return err
	}
	if err := l.writer.write(ctx, &p); err != nil {
		return err
	}
	crashpoint.Reach("apply.files")
	if err := l.writer.restoreGit(ctx, c.States); err != nil {
		return err
	}
	crashpoint.Reach("apply.git")
	lacking := pathsWhere(source.differs, func(v version) bool { return irreplaceable(v.Skip) })
	if len(lacking) > 0 {
		caller.Note(ctx, "checkpoint %s does not hold %s", c.ID, git.Few(lacking))
	}
	h := header{Kind: api.CheckpointCreated, Step: "forked at checkpoint " + c.ID}
	if c.archive.Key == l.archive.Key {
		h.Step = Revived
	}
	_, err = l.saver.take(ctx, h, takeOptions{endRestore: true, known: written})
	return err
}

// deleteInCaches deletes what a fresh tree was given, in directories that no plan
// touches, wherever the source is known to have had something else.
func (wr *writer) deleteInCaches(ctx context.Context, source manifest, states []git.State) error {
	if !wr.tree.rebuildable {
		return nil
	}
	added, err := wr.tree.addedFiles(ctx, states)
	if err != nil {
		return err
	}
	toDelete := slices.DeleteFunc(added, func(path string) bool { return source.at(path).Kind != scan.Absent })
	for _, path := range wr.tree.changedPaths() {
		// Dependencies that the source merely lacked are worth having.
		then := source.at(path)
		if wr.tree.seen(path).Skip == scan.Rebuildable && then.Skip == scan.Held &&
			(then.Kind != scan.Absent || source.base.at(path).Kind != scan.Absent) {
			toDelete = append(toDelete, path)
		}
	}
	if len(toDelete) == 0 {
		return nil
	}
	if err := wr.config.Lease.Check(ctx); err != nil {
		return err
	}
	files := wr.config.Guest.Files(wr.workspace().Root)
	for _, path := range toDelete {
		if err := files.RemoveAll(ctx, path); err != nil && !errors.Is(err, syscall.ENOTDIR) {
			return err
		}
	}
	wr.tree.touch("") // anywhere, for a path may have led through a link
	return wr.tree.update(ctx, wr.history.latest().States, false)
}
