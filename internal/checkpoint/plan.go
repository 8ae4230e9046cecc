package checkpoint

import (
	"bufio"
	"context"
	"encoding/binary"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/tree/scan"
)

// writer changes the tree: it plans the edits, stages their bytes, and writes them.
type writer struct {
	deps
	history *history
	tree    *tracker
}

// plan is the edits that take the tree to a target. It is fixed before anything
// is written, and names every path that will be touched.
type plan struct {
	edits map[string]change
	// left are the paths that differ, and must not be touched.
	left []string
	// dated are the paths whose times have to be put in order afterwards.
	dated []scan.Dated
}

// newPlan takes the paths at which target differs from present. In a tree that is
// unused, what a rebuildable directory has is nobody's work, and is overwritten.
func (wr *writer) newPlan(present func(path string) version, target map[string]version, unused bool) plan {
	p := plan{edits: map[string]change{}}
	wanted := overlay(target, present)
	// Beneath a skipped directory, absence says nothing unless git tracks the path
	// or it is followed.
	followed := withParents(wr.history.followed())
	known := func(dir, v version, path string) bool {
		if dir.Skip != scan.Rebuildable {
			return dir.Skip == scan.Held
		}
		return v.Kind != scan.Absent || followed[path] || wr.history.present.base.at(path).Kind != scan.Absent
	}
next:
	for path, to := range target {
		from := present(path)
		if from.Entry == to.Entry || wr.history.leftOut(path) {
			continue
		}
		var lacking []string
		for dir := scan.Parent(path); dir != ""; dir = scan.Parent(dir) {
			now, then := present(dir), wanted(dir)
			expendable := unused && now.Skip == scan.Rebuildable && to.Kind != scan.Absent
			if !expendable && !known(now, from, path) || then.Kind == scan.Dir && !known(then, to, path) {
				p.left = append(p.left, dir)
				continue next
			}
			if then.Skip == scan.Rebuildable && now.Kind != scan.Dir && to.Kind != scan.Absent {
				lacking = append(lacking, dir)
			}
		}
		// A new tree is worth more than a file that git could not convert for it.
		if from.Skip != scan.Held || to.Skip != scan.Held || unused && to.storage == nowhere {
			// What is there now can still go if it is of another kind.
			p.left = append(p.left, path)
			if from.Skip != scan.Held || from.Kind == to.Kind || from.Kind == scan.Absent {
				continue
			}
			to = version{}
		}
		if _, made := p.edits[path]; !made {
			p.edits[path] = change{path: path, before: from, after: to}
		}
		for _, dir := range lacking {
			made := version{Entry: scan.Entry{Kind: scan.Dir, Mode: 0o755}}
			p.edits[dir] = change{path: dir, before: present(dir), after: made}
		}
	}
	return p
}

// supplier hands the bytes of each file to use.
type supplier func(ctx context.Context, files []wanted, use consumer) error

// stage sends a plan's bytes to the guest, which changes nothing in the tree
// yet. With check, it fails with stale_read if the tree is not what the plan
// starts from. It returns the files that the plan writes.
func (wr *writer) stage(ctx context.Context, p plan, check bool, supply supplier) (files []wanted, _ error) {
	if len(p.edits) == 0 {
		return nil, nil
	}
	var edits []scan.Edit
	for i, path := range slices.Sorted(maps.Keys(p.edits)) {
		c := p.edits[path]
		edits = append(edits, scan.Edit{Path: path, From: c.before.Entry, To: c.after.Entry})
		if edits[i].NeedsBytes() {
			files = append(files, wanted{index: i, path: path, version: c.after})
		}
	}
	read, write := io.Pipe()
	var sender sync.WaitGroup
	defer sender.Wait()
	defer read.Close()
	sender.Go(func() {
		out := bufio.NewWriterSize(write, 64<<10)
		err := scan.SendList(out, scan.EncodeEdits(edits))
		if err == nil {
			err = supply(ctx, files, func(f wanted, content io.Reader) error {
				if err := binary.Write(out, binary.BigEndian, int64(f.index)); err != nil {
					return err
				}
				_, err := io.Copy(out, content)
				return err
			})
		}
		if err == nil {
			err = out.Flush()
		}
		write.CloseWithError(err)
	})
	// A supplier's failure comes back from the guest, with its code.
	_, err := wire.Upload[wire.None](ctx, wr.config.Guest, wire.StageTree, check, read)
	return files, err
}

// write carries out a plan that has been staged.
func (wr *writer) write(ctx context.Context, p *plan) error {
	if err := wr.config.Lease.Check(ctx); err != nil {
		return err
	}
	if len(p.edits) > 0 {
		wr.tree.touch(slices.Collect(maps.Keys(p.edits))...)
		left, err := wire.FinishTree.Call(ctx, wr.config.Guest, true)
		p.left = append(p.left, left...)
		if err != nil {
			return err
		}
	}
	return wr.redate(ctx, p)
}

// unstage drops the staged bytes. If it fails, the guest's next rewrite drops them.
func (wr *writer) unstage(ctx context.Context) {
	_, _ = wire.FinishTree.Call(ctx, wr.config.Guest, false)
}

func (wr *writer) restoreGit(ctx context.Context, states []git.State) error {
	if wr.tree.fresh != nil {
		wr.tree.fresh.gitSet = true
	}
	leftOut := func(s git.State) bool { return !wr.config.hasWorktree(s.Worktree) }
	return wr.config.Git.Restore(ctx, slices.DeleteFunc(slices.Clone(states), leftOut))
}
