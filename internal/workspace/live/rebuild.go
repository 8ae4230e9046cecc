package live

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/berth/berth/internal/base/subpath"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/checkpoint/trash"
	"github.com/berth/berth/internal/prepare/carry"
	"github.com/berth/berth/internal/prepare/spare"
	"github.com/berth/berth/internal/state/record"
)

// rebuild is [checkpoint.Config.Rebuild]. It produces a folder in the way that
// the tree first got it: by a set-up step, or from the user's checkout.
func (o *Workspace) rebuild(ctx context.Context, folder string) error {
	w := o.Record()
	caller.Status(ctx, "putting back %s", folder)
	if inTree, err := filepath.Rel(w.Repos[0].Rel, folder); err == nil {
		found, err := o.contract.runner.Remake(ctx, o.setupCache(), inTree)
		if err != nil {
			return err
		}
		if found { // the evidence, which a set-up step withdraws, holds again
			return o.opts.Lease.Update(ctx, func(now *record.Workspace) { now.Readiness = w.Readiness })
		}
	}
	if !slices.Contains(w.Carried, folder) {
		return checkpoint.ErrCannotRebuild
	}
	return o.carryAgain(ctx, folder)
}

func (o *Workspace) carryAgain(ctx context.Context, folder string) error {
	w := o.Record()
	path := filepath.Join(w.Root, folder)
	for _, worktree := range slices.Backward(o.opts.Worktrees) {
		if worktree.Repo.Root == "" || !subpath.Within(worktree.Tree, path) {
			continue
		}
		scratch := filepath.Join(w.Dir.Host(), "carrying")
		if err := o.opts.Discard(scratch); err != nil {
			return err
		}
		if err := os.Mkdir(scratch, 0o700); err != nil {
			return err
		}
		defer func() { _ = o.opts.Discard(scratch) }() // or the next time does
		dir := path[len(worktree.Tree)+1:]
		if err := carry.Again(ctx, worktree, dir, scratch); err != nil {
			return err
		}
		if o.separate() {
			return o.sendFolder(ctx, scratch, dir, worktree.Tree)
		}
		return trash.MoveIn(filepath.Join(scratch, dir), worktree.Tree, dir)
	}
	return checkpoint.ErrCannotRebuild
}

// sendFolder gives a guest with files of its own a folder that lies beneath from.
func (o *Workspace) sendFolder(ctx context.Context, from, folder, to string) error {
	read, write := io.Pipe()
	var packer sync.WaitGroup
	defer packer.Wait()
	defer read.Close()
	packer.Go(func() {
		buffered := bufio.NewWriterSize(write, 256<<10)
		archive := tar.NewWriter(buffered)
		err := filepath.Walk(filepath.Join(from, folder), func(path string, info fs.FileInfo, err error) error {
			if err != nil {
				return err
			}
			return pack(archive, from, path[len(from)+1:], info)
		})
		write.CloseWithError(cmp.Or(err, archive.Close(), buffered.Flush()))
	})
	return o.guest.Files(o.Record().Root).Untar(ctx, to, read)
}

// sealOutputs spares the trash what set-up steps have made in a tree that nobody
// has used. Before has their keys as they were, which a spare's seal covers.
func (o *Workspace) sealOutputs(before []string) {
	w := o.Record()
	if !o.Untouched() || o.separate() || slices.Equal(before, w.SetUp) {
		return
	}
	var folders []string
	for i, step := range w.Contract.Setup {
		if !step.Cacheable() || i >= len(w.SetUp) || w.SetUp[i] == "" {
			continue
		}
		for _, glob := range step.Outputs {
			// A glob that spans folders would take a walk through all of them.
			if !strings.Contains(glob, "**") {
				found, _ := filepath.Glob(filepath.Join(w.Repos[0].Path, glob))
				folders = append(folders, found...)
			}
		}
	}
	spare.AddToManifest(w.Dir, folders)
}
