package checkpoint

import (
	"context"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/tree/scan"
)

// A checkpoint has the modification times that changed since the one before. They
// are never put back as they were: they give the order for [scan.Scanner.Redate].

// maxInlineTimes is the most that is stored in a header, for some 200 files.
const maxInlineTimes = 8 << 10

// The times of files for which none is stored.
const (
	// asCreated is for a file of the baseline.
	asCreated = 0
	// undated is for one that was saved by a version that kept no times.
	undated = 1
)

// noteTimes keeps what a scan has found for the next checkpoint.
func (t *tracker) noteTimes(found scan.Times) {
	const tick = 10 * time.Millisecond // by which a file's time can lag the clock
	created := t.history.headers[0].Time.Add(-tick).UnixNano()
	for path, modified := range found {
		seen := t.seen(path).Entry
		if seen.Kind == scan.File && (modified > created || seen != t.history.present.base.at(path).Entry) {
			t.times[path] = modified
		}
	}
}

func (a Archive) setTimes(ctx context.Context, h *header, times scan.Times) (err error) {
	h.Times, h.TimesBlob = times.Encode(), ""
	if len(h.Times) > maxInlineTimes {
		h.TimesBlob, err = a.write(ctx, h, h.Times)
		h.Times = nil
	}
	return err
}

// times returns those that changed over a run of checkpoints. Damage costs only
// the times that it touches.
func (a Archive) times(ctx context.Context, run []header) (scan.Times, error) {
	times := scan.Times{}
	for _, h := range run {
		data, err := string(h.Times), error(nil)
		if h.TimesBlob != "" {
			data, err = a.read(ctx, h.TimesBlob)
		}
		if err == nil {
			err = times.Decode(data)
		}
		if err != nil && !fault.Is(err, fault.Damaged) {
			return nil, err
		}
	}
	return times, nil
}

// ordering works out in which order the files get their new modification times.
type ordering struct {
	tree *tracker
	base *baseline
	plan *plan
	// then has the times at the point that the plan leads to.
	then scan.Times
	// oldest is the time from which files have to move with the written ones.
	oldest int64
}

// newOrdering lists the files that a plan writes and the directories it alters.
func (wr *writer) newOrdering(p *plan, then scan.Times) ordering {
	d := ordering{tree: wr.tree, base: wr.history.present.base, plan: p, then: then, oldest: math.MaxInt64}
	altered := map[string]bool{}
	for path, c := range p.edits {
		if c.before.Kind == c.after.Kind && c.before.Content == c.after.Content {
			continue
		}
		if c.after.Kind == scan.File {
			d.oldest = min(d.oldest, d.timeOf(path, c.after))
			d.add(path, scan.Written, d.timeOf(path, c.after))
		}
		if c.after.Kind == scan.Dir {
			altered[path] = true
		}
		if dir := scan.Parent(path); dir != "" {
			altered[dir] = true
		}
	}
	for dir := range altered {
		if d.after(dir).Kind != scan.Dir {
			continue
		}
		d.add(dir, scan.Altered, 0)
		// A directory can be a rule's target, and its own time is not stored.
		if wr.history.present.base.at(dir).Kind == scan.Absent {
			d.oldest = asCreated
		}
	}
	return d
}

// after returns what is at a path once the plan has been carried out.
func (d ordering) after(path string) version {
	if c, ok := d.plan.edits[path]; ok {
		return c.after
	}
	return d.tree.seen(path)
}

func (d ordering) timeOf(path string, v version) int64 {
	if modified, ok := d.then[path]; ok {
		return max(modified, undated)
	}
	if v.Entry == d.base.at(path).Entry {
		return asCreated
	}
	return undated
}

func (d ordering) add(path string, role scan.Role, modified int64) {
	tracked := d.base.at(path).Kind != scan.Absent
	d.plan.dated = append(d.plan.dated, scan.Dated{Path: path, Role: role, Time: modified, Tracked: tracked})
}

// leaves reports whether the plan leaves the bytes of a file as they are.
func (d ordering) leaves(path string) bool {
	c, edited := d.plan.edits[path]
	return d.after(path).Kind == scan.File &&
		(!edited || c.before.Kind == scan.File && c.before.Content == c.after.Content)
}

// keep lists a file that the plan leaves, if it came after one that is written.
func (d ordering) keep(path string) {
	if !d.leaves(path) {
		return
	}
	if modified := d.timeOf(path, d.after(path)); modified >= max(d.oldest, undated) {
		d.add(path, scan.Kept, modified)
	}
}

// orderRestore orders a plan that leads back to the checkpoint at an index, or
// part of the way there.
func (wr *writer) orderRestore(ctx context.Context, p *plan, index int) error {
	resumed := wr.history.intent.Target != 0
	if len(p.edits) == 0 && !resumed {
		return nil
	}
	then, err := wr.archive.times(ctx, wr.history.headers[:index+1])
	if err != nil {
		return err
	}
	since, err := wr.archive.times(ctx, wr.history.headers[index+1:])
	if err != nil {
		return err
	}
	maps.Copy(since, wr.tree.times)
	was, err := wr.history.versionsAt(ctx, index)
	if err != nil && !fault.Is(err, fault.Damaged) {
		return err
	}
	d := wr.newOrdering(p, then)
	if resumed {
		d.oldest = asCreated // an earlier attempt may have written any of them
	}
	if d.oldest == math.MaxInt64 {
		return nil
	}
	for _, path := range pathsOf(wr.history.present.differs, then, since) {
		modified, touched := since[path]
		now := d.after(path)
		earlier, changed := was[path]
		switch {
		case !d.leaves(path):
		case changed && earlier.Content != now.Content, touched && now.Skip != scan.Held && modified != then[path]:
			d.add(path, scan.Later, max(modified, undated))
		default:
			d.keep(path)
		}
	}
	return nil
}

func pathsOf(files map[string]version, times ...scan.Times) []string {
	paths := slices.Collect(maps.Keys(files))
	for _, t := range times {
		paths = slices.AppendSeq(paths, maps.Keys(t))
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// orderApply orders a plan that puts a checkpoint onto a fresh tree.
func (wr *writer) orderApply(ctx context.Context, p *plan, c Checkpoint, source manifest) error {
	history, err := c.archive.upTo(ctx, c.ID)
	if err != nil {
		return err
	}
	then, err := c.archive.times(ctx, history)
	if err != nil {
		return err
	}
	d := wr.newOrdering(p, then)
	// Output that no checkpoint holds may come along, and be newer than a spare.
	d.oldest = asCreated
	for _, path := range pathsOf(source.differs, then) {
		d.keep(path)
	}
	return nil
}

// orderUncommitted gives a plan the order of the checkouts that it copies from.
func (wr *writer) orderUncommitted(p *plan) {
	then := scan.Times{}
	look := func(path string) {
		worktree := wr.worktreeOf(path)
		if worktree.Repo.Root == "" {
			return
		}
		info, err := os.Lstat(filepath.Join(worktree.Repo.Root, nameIn(worktree, path)))
		if err == nil && info.Mode().IsRegular() {
			then[path] = info.ModTime().UnixNano()
		}
	}
	for path := range p.edits {
		look(path)
	}
	d := wr.newOrdering(p, then)
	if len(then) == 0 {
		return
	}
	// No directory's time is needed here, where every file's is known.
	d.oldest = slices.Min(slices.Collect(maps.Values(then)))
	for _, r := range wr.history.present.base.records() {
		look(r.Path)
	}
	for _, path := range wr.tree.changedPaths() {
		look(path)
	}
	for path := range then {
		d.keep(path)
	}
}

// redate follows the writing of a plan.
func (wr *writer) redate(ctx context.Context, p *plan) error {
	if len(p.dated) == 0 {
		return nil
	}
	for _, d := range p.dated {
		if d.Role != scan.Altered {
			wr.tree.touch(d.Path)
		}
	}
	list := scan.ListReader(scan.EncodeDated(p.dated))
	_, err := wire.Upload[wire.None](ctx, wr.config.Guest, wire.RedateTree, wire.None{}, list)
	return err
}
