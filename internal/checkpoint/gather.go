package checkpoint

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/tree/scan"
)

const (
	// worthAsking is the size of a step from which git is asked whether it
	// already has the bytes.
	worthAsking = 1 << 20
	// readBatch is the most files that the guest is asked for in one call.
	readBatch = 2048
)

// gather turns the pending changes into a step, and stores its bytes. It also
// names the files that it could not get hold of, which stay pending.
func (s *saver) gather(ctx context.Context, h *header, how takeOptions) (changes []change, lacking []string, _ error) {
	for path, entry := range s.tree.pending {
		changes = append(changes, change{path: path, before: s.history.present.at(path), after: version{Entry: entry}})
	}
	sortChanges(changes)
	needed, err := s.reuse(ctx, h, changes, how.known)
	if err != nil {
		return nil, nil, err
	}
	admitted, spare, err := s.budget.admit(ctx, needed, how.hold)
	if err != nil {
		return nil, nil, err
	}
	failed, err := s.download(ctx, h, admitted, spare)
	noteOverBudget(ctx, needed)
	for _, c := range failed {
		// What is beneath the path has gone whatever became of the file.
		c.after = c.before
		if c.before.Kind == scan.Dir {
			c.after = version{}
		}
		lacking = append(lacking, c.path)
	}
	changes = slices.DeleteFunc(changes, func(c change) bool {
		if c.before.Entry == c.after.Entry && c.after.Skip == scan.OverBudget {
			delete(s.tree.pending, c.path)
		}
		return c.before.Entry == c.after.Entry
	})
	return changes, lacking, err
}

// reuse finds the files whose bytes are held already, and returns the rest.
func (s *saver) reuse(ctx context.Context, h *header, changes []change, known []wanted) (needed []*change, err error) {
	type key struct{ worktree, content string }
	held := map[key]origin{}
	hold := func(path string, v version) {
		if v.HasBytes() && v.storage != nowhere {
			held[key{s.worktreeOf(path).Rel, v.Content}] = v.origin
		}
	}
	for _, f := range known {
		hold(f.path, f.version)
	}
	for _, c := range changes {
		hold(c.path, c.before)
		hold(c.path, s.history.present.base.at(c.path))
	}
	match := func() (size int64) {
		needed = needed[:0]
		for i := range changes {
			c := &changes[i]
			base := s.history.present.base.at(c.path)
			o, isHeld := held[key{s.worktreeOf(c.path).Rel, c.after.Content}]
			if c.after.Entry == base.Entry {
				c.after = base
			} else if isHeld && c.after.HasBytes() {
				c.after.origin = o
			} else if c.after.Size > 0 {
				needed, size = append(needed, c), size+c.after.Size
			}
		}
		return size
	}
	if match() >= worthAsking {
		for _, state := range h.States {
			worktree := s.worktreeOf(state.Worktree)
			inside := func(c *change) bool { return within(c.path, worktree.Rel) }
			if worktree.Rel != state.Worktree || !slices.ContainsFunc(needed, inside) {
				continue
			}
			files, err := listCommit(ctx, worktree, state.Commit)
			if err != nil {
				return nil, err
			}
			for _, f := range files {
				if _, ok := held[key{worktree.Rel, rawID(f)}]; !ok {
					held[key{worktree.Rel, rawID(f)}] = origin{storage: inCommit, name: state.Commit}
				}
			}
		}
		match()
	}
	return needed, s.keepBorrowed(ctx, h, changes)
}

// keepBorrowed keeps the blobs and commits that a step borrows from being deleted.
func (s *saver) keepBorrowed(ctx context.Context, h *header, changes []change) error {
	pinned := map[[2]string]bool{}
	for _, c := range changes {
		if d, ok := c.after.blob(); ok && h.Blobs[d] == 0 && c.after != s.history.present.base.at(c.path) {
			if err := s.history.shareBlobs(ctx, h, &c); err != nil {
				return err
			}
		}
		worktree := s.worktreeOf(c.path)
		if pin := [2]string{worktree.Rel, c.after.name}; c.after.storage == inCommit && !pinned[pin] {
			pinned[pin] = true
			if err := worktree.Store().Pin(ctx, heldPrefix+c.after.name, c.after.name); err != nil {
				return err
			}
		}
	}
	return nil
}

// shareBlobs names in h the blobs of a change whose bytes are stored already.
func (hs *history) shareBlobs(ctx context.Context, h *header, c *change) error {
	blobs, err := hs.archive.blobsOf(ctx, c.after)
	if err != nil {
		return err
	}
	inherited, err := hs.inherited(ctx, c)
	if err != nil {
		return err
	}
	for _, d := range blobs {
		if _, ok := inherited[d]; ok {
			continue
		}
		info, err := hs.archive.Blobs.Touch(ctx, hs.archive.Key.Tenant, d)
		if err != nil {
			return missingIsDamage(err, d)
		}
		h.Blobs[d] = info.Stored
	}
	return nil
}

// heldPrefix begins the names of the pins of commits that hold files' bytes.
const heldPrefix = "held/"

// transfer is one download's state.
type transfer struct {
	packer
	// slack is how much the files may have grown since the scan.
	slack int64
	// spare is how much those in chunks may store beyond their [leastCost].
	spare int64
}

// download stores the bytes of files as they are now, which a live process may
// have changed since the scan. It returns those that went away or shrank, and
// marks a file as over the budget if it needs more than is spare.
func (s *saver) download(ctx context.Context, h *header, files []*change, spare int64) (failed []*change, _ error) {
	p := transfer{packer: packer{archive: s.archive, stored: h.Blobs}, slack: reserve, spare: spare}
	for _, c := range files {
		p.slack += c.after.Size
	}
	for batch := range slices.Chunk(files, readBatch) {
		paths := make([]string, len(batch))
		for i, c := range batch {
			paths[i] = c.path
		}
		_, stream, err := wire.ReadTree.Download(ctx, s.config.Guest, paths)
		if err != nil {
			return nil, err
		}
		in := bufio.NewReader(stream)
		for i := 0; i < len(batch) && err == nil; i++ {
			err = s.downloadOne(ctx, &p, in, batch[i])
			if errors.Is(err, scan.ErrChanged) {
				failed, err = append(failed, batch[i]), nil
			}
		}
		_ = stream.Close()
		if err != nil {
			return nil, err
		}
	}
	return failed, p.flush(ctx)
}

func (s *saver) downloadOne(ctx context.Context, p *transfer, in io.Reader, c *change) error {
	content, size, err := scan.NextFile(in)
	if err != nil {
		return err
	}
	if size-c.after.Size > p.slack {
		if _, err := io.Copy(io.Discard, content); err != nil {
			return err
		}
		return scan.ErrChanged
	}
	p.slack -= size - c.after.Size
	if size > maxWhole {
		err = s.keepInChunks(ctx, p, c, size, content)
	} else {
		s.budget.uncounted += size
		err = p.add(ctx, &c.after, s.worktreeOf(c.path).Repo.Format, size, content)
	}
	if err != nil {
		return fmt.Errorf("save %s: %w", git.Quote(c.path), err)
	}
	return nil
}

func (s *saver) keepInChunks(ctx context.Context, p *transfer, c *change, size int64, content io.Reader) error {
	inherited, err := s.history.inherited(ctx, c)
	if err != nil {
		return err
	}
	allowed, hash := leastCost(c.before, size), scan.NewHash(s.worktreeOf(c.path).Repo.Format, size)
	stored, err := s.archive.putChunks(ctx, io.TeeReader(content, hash), inherited, allowed+p.spare)
	if errors.Is(err, errNoRoom) {
		s.budget.uncounted += allowed + p.spare
		c.after = overBudget()
		_, err = io.Copy(io.Discard, content)
		return err
	} else if err != nil {
		return err
	}
	s.budget.uncounted += stored.added
	p.spare += allowed - stored.added
	maps.Copy(p.stored, stored.blobs)
	c.after.Size, c.after.Content = size, string(hash.Sum(nil))
	c.after.origin = origin{storage: inChunks, name: string(stored.list), offset: stored.stored}
	return nil
}
