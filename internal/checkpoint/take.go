package checkpoint

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/caller"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/scan"
	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/store"
)

const (
	maxLabel = 1000
	// worthAsking is the size of a step from which git is asked whether it
	// already has the bytes.
	worthAsking = 1 << 20
	// readBatch is the most files that the guest is asked for in one call.
	readBatch = 2048
)

// Options say why a checkpoint is taken. With none of Step, Label and Manual,
// it captures edits that were made from outside, which undo leaves in place.
type Options struct {
	// Step names the command or tool call that has just run.
	Step string
	// Label keeps the checkpoint from being thinned. A new label makes a new
	// checkpoint even when nothing has changed.
	Label string
	// Manual is true when the user asked for it.
	Manual bool
	// Setup is true when berth itself made the changes, as part of making the
	// workspace. Undo never goes back over them.
	Setup bool
	// Live is true while background processes may be writing.
	Live bool
	// Full is for merge, fork and removal. It walks the whole tree whatever the
	// watcher says, and holds large files and nested repositories' git
	// directories too, as far as the budget allows.
	Full bool
}

// Take syncs git and returns a checkpoint of the present. When nothing has
// changed that is the latest one, and nothing is written.
func (l *Log) Take(ctx context.Context, o Options) (Checkpoint, error) {
	h := header{Kind: api.CheckpointOutside, Label: strings.TrimSpace(o.Label), Step: oneLine(o.Step), Live: o.Live}
	if len(h.Label) > maxLabel || strings.ContainsFunc(h.Label, unicode.IsControl) {
		return Checkpoint{}, fault.New(fault.Invalid, "a checkpoint's label is one line of at most %d bytes", maxLabel).WithHint("give a shorter label")
	}
	switch {
	case o.Setup:
		h.Kind = api.CheckpointCreated
	case o.Manual || h.Label != "":
		h.Kind = api.CheckpointManual
	case h.Step != "":
		h.Kind = api.CheckpointStep
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.begin(ctx); err != nil {
		return Checkpoint{}, err
	}
	how := taking{walk: o.Full, full: o.Full, always: h.Label != "" && h.Label != l.latest().Label}
	if l.intent.Target != 0 && h.Kind == api.CheckpointStep {
		caller.Note(ctx, "a restore was interrupted, so the files may be a mix of checkpoints %d and %d; restore one of them", l.intent.Saved, l.intent.Target)
		how.settle = true
	}
	return l.take(ctx, h, how)
}

// taking is how to take one checkpoint.
type taking struct {
	walk, full bool
	// always stores a checkpoint even when nothing has changed.
	always bool
	// settle drops the intent to restore, in the same write.
	settle bool
	// known has versions whose bytes are stored already.
	known []wanted
}

func (l *Log) take(ctx context.Context, h header, how taking) (_ Checkpoint, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("no checkpoint was taken: %w", err)
		}
	}()
	if h.States, err = l.sync(ctx); err != nil {
		return Checkpoint{}, err
	}
	if err := l.observe(ctx, h.States, how.walk); err != nil {
		return Checkpoint{}, err
	}
	if h.Kind == api.CheckpointOutside && h.Step == "" {
		h.Step = "changes between steps"
	}
	h.Blobs = map[store.Digest]int64{}
	changes, unsettled, err := l.collect(ctx, &h, how)
	if err != nil {
		return Checkpoint{}, err
	}
	var unsaved []string
	if how.full {
		if unsaved, err = l.keepSkipped(ctx, &h, changes); err != nil {
			return Checkpoint{}, err
		}
		unsaved = append(unsaved, unsettled...)
		slices.Sort(unsaved)
	}
	var also []store.Change
	if how.settle && l.intent.Target != 0 {
		also = []store.Change{{Item: store.Item{Kind: intentKind, Name: intentKind}, Delete: true}}
	}
	fresh := how.always || len(changes) > 0 || !slices.Equal(h.States, l.latest().States) || how.full && h.Extra != l.latest().Extra
	if fresh {
		err = l.commit(ctx, h, changes, also...)
	} else if also != nil {
		err = l.config.Lease.Apply(ctx, also)
	}
	if err != nil {
		return Checkpoint{}, err
	}
	if how.settle {
		l.intent = intent{}
	}
	for _, c := range changes {
		if l.tree.pending[c.path] == c.after.Entry || c.after.Skip == scan.OverBudget {
			delete(l.tree.pending, c.path)
		}
	}
	taken := l.archive.checkpoint(l.latest())
	taken.New, taken.Unsaved = fresh, unsaved
	if fresh {
		l.tidy(ctx)
	}
	return taken, nil
}

// collect turns the pending changes into a step, and stores its bytes. It also
// names the files that it could not get hold of, which stay pending.
func (l *Log) collect(ctx context.Context, h *header, how taking) (changes []change, unsettled []string, err error) {
	for path, entry := range l.tree.pending {
		changes = append(changes, change{path: path, before: l.present.at(path), after: version{Entry: entry}})
	}
	sortChanges(changes)
	needed, err := l.reuse(ctx, h, changes, how.known)
	if err != nil {
		return nil, nil, err
	}
	if needed, err = l.admit(ctx, needed); err != nil {
		return nil, nil, err
	}
	failed, err := l.download(ctx, h, needed)
	for _, c := range failed {
		// What is beneath the path has gone whatever became of the file.
		if c.after = c.before; c.before.Kind == scan.Dir {
			c.after = version{}
		}
		unsettled = append(unsettled, c.path)
	}
	changes = slices.DeleteFunc(changes, func(c change) bool {
		if c.before.Entry == c.after.Entry && c.after.Skip == scan.OverBudget {
			delete(l.tree.pending, c.path)
		}
		return c.before.Entry == c.after.Entry
	})
	return changes, unsettled, err
}

// reuse finds the files whose bytes are held already, and returns the rest.
func (l *Log) reuse(ctx context.Context, h *header, changes []change, known []wanted) (needed []*change, err error) {
	type key struct{ unit, content string }
	held := map[key]origin{}
	hold := func(path string, v version) {
		if v.HasBytes() && v.place != nowhere {
			held[key{unitOf(l.config.Units, path).Rel, v.Content}] = v.origin
		}
	}
	for _, f := range known {
		hold(f.path, f.version)
	}
	for _, c := range changes {
		hold(c.path, c.before)
		hold(c.path, l.present.base.at(c.path))
	}
	sort := func() (size int64) {
		needed = needed[:0]
		for i := range changes {
			c := &changes[i]
			if base := l.present.base.at(c.path); c.after.Entry == base.Entry {
				c.after = base
			} else if o, ok := held[key{unitOf(l.config.Units, c.path).Rel, c.after.Content}]; ok && c.after.HasBytes() {
				c.after.origin = o
			} else if c.after.Size > 0 {
				needed, size = append(needed, c), size+c.after.Size
			}
		}
		return size
	}
	if sort() >= worthAsking {
		for _, state := range h.States {
			unit := unitOf(l.config.Units, state.Unit)
			if !slices.ContainsFunc(needed, func(c *change) bool { return unit.Rel == state.Unit && within(c.path, unit.Rel) }) {
				continue
			}
			files, err := listCommit(ctx, unit, state.Commit)
			if err != nil {
				return nil, err
			}
			for _, f := range files {
				if _, ok := held[key{unit.Rel, f.object}]; !ok {
					held[key{unit.Rel, f.object}] = origin{place: inCommit, name: state.Commit}
				}
			}
		}
		sort()
	}
	return needed, l.secure(ctx, h, changes)
}

// secure protects the blobs and commits that a step borrows from others.
func (l *Log) secure(ctx context.Context, h *header, changes []change) error {
	anchored := map[[2]string]bool{}
	for _, c := range changes {
		if d, ok := c.after.blob(); ok && h.Blobs[d] == 0 && c.after != l.present.base.at(c.path) {
			info, err := l.archive.Blobs.Touch(ctx, l.archive.Key.Tenant, d)
			if err != nil {
				return err
			}
			h.Blobs[d] = info.Stored
		}
		if unit := unitOf(l.config.Units, c.path); c.after.place == inCommit && !anchored[[2]string{unit.Rel, c.after.name}] {
			anchored[[2]string{unit.Rel, c.after.name}] = true
			if err := unit.Anchor(ctx, heldPrefix+c.after.name, c.after.name); err != nil {
				return err
			}
		}
	}
	return nil
}

// heldPrefix begins the names of the anchors of commits that hold files' bytes.
const heldPrefix = "held/"

// download stores the bytes of files as they are now, which a live process may
// have changed since the scan. It returns those that went away or shrank.
func (l *Log) download(ctx context.Context, h *header, files []*change) (failed []*change, _ error) {
	p := packer{archive: l.archive, stored: h.Blobs}
	for batch := range slices.Chunk(files, readBatch) {
		paths := make([]string, len(batch))
		for i, c := range batch {
			paths[i] = c.path
		}
		_, stream, err := wire.ReadTree.Download(ctx, l.config.Guest, paths)
		if err != nil {
			return nil, err
		}
		in := bufio.NewReader(stream)
		for i := 0; i < len(batch) && err == nil; i++ {
			if err = l.downloadOne(ctx, &p, in, batch[i]); errors.Is(err, scan.ErrChanged) {
				failed, err = append(failed, batch[i]), nil
			}
		}
		if _ = stream.Close(); err != nil {
			return nil, err
		}
	}
	return failed, p.flush(ctx)
}

func (l *Log) downloadOne(ctx context.Context, p *packer, in io.Reader, c *change) error {
	content, size, err := scan.NextFile(in)
	if err != nil {
		return err
	}
	// The budget has allowed for the size at the scan, not for one without end.
	if size > 2*c.after.Size+maxPacked {
		if _, err := io.Copy(io.Discard, content); err != nil {
			return err
		}
		return scan.ErrChanged
	}
	if err := p.add(ctx, &c.after, unitOf(l.config.Units, c.path).Repo.Format, size, content); err != nil {
		return fmt.Errorf("save %s: %w", git.Quote(c.path), err)
	}
	return nil
}
