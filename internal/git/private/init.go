// Package private gives a sandbox a git directory of its own, and keeps it in
// step with the real one.
//
// On the host a workspace's tree is an ordinary linked worktree. Inside, its
// .git leads to a private directory that borrows the repository's objects and
// has copies of its refs, so whatever git does there harms nothing. [Init] makes
// that directory. From then on it is untrusted: the host reads and writes it
// only through the guest, and takes objects from it only as a checked pack.
//
// A [Syncer] compares each side with what both last agreed on, and moves the
// side that has not changed. Every step is a compare-and-swap that the next sync
// can pick up from, so a crash needs no recovery of its own.
package private

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/tree/gitdir"
	"github.com/berth/berth/internal/tree/index"
	"github.com/berth/berth/provider"
)

// Init makes a worktree's private directory, unless it exists, and says what a
// sandbox needs in order to use it. Call it before every provisioning. When the
// guest does not share the host's files, do not copy the directory to it: the
// first sync makes one there.
func Init(ctx context.Context, w git.Worktree) (provider.GitDir, error) {
	dir, err := describe(w)
	if err != nil {
		return dir, err
	}
	if _, err := os.Lstat(w.Private); !errors.Is(err, fs.ErrNotExist) {
		return dir, err
	}
	draft := w.Private + ".new"
	if err := os.RemoveAll(draft); err != nil {
		return dir, err
	}
	err = build(ctx, w, draft)
	if err == nil {
		err = os.Rename(draft, w.Private)
	}
	if err != nil {
		_ = os.RemoveAll(draft)
	}
	return dir, err
}

// Begin is [Init] for a workspace that is being built, and is thrown away if
// that is interrupted. It returns once the directory can be mounted. Nothing may
// run in the sandbox before fill has succeeded.
func Begin(w git.Worktree) (dir provider.GitDir, fill func(context.Context) error, err error) {
	if err := os.RemoveAll(w.Private); err != nil {
		return dir, nil, err
	}
	fill = func(ctx context.Context) error { return build(ctx, w, w.Private) }
	dir, err = describe(w)
	return dir, fill, errors.Join(err, os.MkdirAll(w.Private, 0o755))
}

// describe says what a sandbox has to be given for its git to work.
func describe(w git.Worktree) (provider.GitDir, error) {
	dir := provider.GitDir{Tree: w.Tree, Private: w.Private, Checkout: w.Repo.Root}
	if w.Pool != "" {
		dir.Borrowed = borrowedDirectories(w)
		return dir, openPool(w)
	}
	borrowed := objectDirectories(w)
	for _, objects := range borrowed {
		// Git LFS looks here, beside each alternate.
		if lfs := filepath.Join(objects, "..", "lfs", "objects"); isDir(lfs) {
			borrowed = append(borrowed, lfs)
		}
	}
	dir.Borrowed = append(borrowed, w.Repo.Store)
	return dir, nil
}

// build writes a copy of the host's side at draft, and at [seedPath] the sync state
// that says so.
func build(ctx context.Context, from git.Worktree, draft string) error {
	p := newPair(from, &Config{})
	p.Lender = from.Repo.CommonDir
	var (
		group    errgroup.Group
		config   []byte
		mirror   gitdir.Mirror
		baseTree string
		first    firstIndex
		look     gitdir.Look
	)
	group.Go(func() (err error) {
		config, p.Sources, err = readSettings(ctx, from)
		if err == nil {
			p.Mirror = p.sandbox.stampMirror()
			mirror.Refs, err = p.sandbox.hostRefs(ctx)
		}
		if err == nil {
			err = p.KeepShown(ctx, tipsOf(mirror.Refs))
		}
		return err
	})
	group.Go(func() (err error) { baseTree, err = p.TreeOfBase(ctx); return err })
	group.Go(func() (err error) {
		first, err = p.hostSide.readFirstIndex(ctx)
		if err == nil {
			p.Host.Look.IndexStamp, p.Host.Look.IndexDigest = first.stamp, first.digest
			look, err = p.hostSide.look(ctx)
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	p.Agreed = content{Commit: look.Commit, staged: first.staged}
	state := p.Agreed.in(git.State{Worktree: p.Rel, Head: cmp.Or(p.BranchRef(), look.Head), Refs: git.NoRefs})
	if state.Commit != p.Base || state.Index != baseTree || state.IndexExtra != "" {
		if err := p.objects.pinState(ctx, state); err != nil {
			return err
		}
	}
	if look.IndexDigest != first.digest {
		look.IndexStamp, look.IndexDigest = "", first.digest
	}
	p.Host = side{Look: look, State: state}

	mirror.Files = p.sandbox.mirrorFiles()
	p.Mirror.Digest = mirrorDigest(mirror)
	dir := p.privateDir()
	dir.Path = draft
	if err := gitdir.Repair(dir, 0, skeleton(config, borrowedDirectories(from))); err != nil {
		return err
	}
	inside, err := gitdir.With(dir, func(d *gitdir.Dir) (gitdir.Look, error) {
		_, err := d.Mirror(mirror)
		if err == nil {
			move := gitdir.Move{SetHead: true, Head: state.Head, Commit: state.Commit, Reason: "berth: created"}
			err = cmp.Or(d.CreateIndex(first.index), d.Move(move, nil))
		}
		return d.Look(gitdir.Look{IndexStamp: d.IndexStamp(), IndexDigest: first.digest}), err
	})
	if err != nil {
		return err
	}
	p.Inside = side{Look: inside, State: state}
	p.SavedRefs = refsCopy{Stamp: inside.Refs, Digest: savedRefsDigest(gitdir.SavedRefs{}), ID: git.NoRefs}
	return p.saveAs(seedPath(from))
}

// firstIndex is the host's index.
type firstIndex struct {
	stamp, digest string
	staged
	index *index.Index
}

func (h *hostSide) readFirstIndex(ctx context.Context) (firstIndex, error) {
	return gitdir.With(hostDir(h.Worktree), func(d *gitdir.Dir) (first firstIndex, _ error) {
		first.stamp = d.IndexStamp()
		ix, err := d.ReadIndex()
		if err == nil && ix.Exposed {
			err = d.HideGitlinks()
		}
		if err != nil {
			return first, err
		}
		first.digest, first.index = ix.Digest(), ix
		first.Index, first.Extra, err = h.objects.storeIndex(ctx, ix)
		return first, err
	})
}

// objectDirectories are the repository's own and all that it borrows from.
func objectDirectories(w git.Worktree) []string {
	var dirs []string
	for queue := []string{filepath.Join(w.Repo.CommonDir, "objects")}; len(queue) > 0; queue = queue[1:] {
		dir, err := filepath.EvalSymlinks(queue[0])
		if err != nil || slices.Contains(dirs, dir) {
			continue
		}
		dirs = append(dirs, dir)
		list, _ := os.ReadFile(filepath.Join(dir, "info", "alternates"))
		for line := range strings.SplitSeq(string(list), "\n") {
			if unquoted, err := strconv.Unquote(line); err == nil && line[0] == '"' {
				line = unquoted
			}
			if line == "" || line[0] == '#' {
				continue
			}
			if !filepath.IsAbs(line) {
				line = filepath.Join(dir, line)
			}
			queue = append(queue, line)
		}
	}
	return dirs
}

// borrowedDirectories are all that git inside reads objects from, besides its own.
func borrowedDirectories(w git.Worktree) []string {
	if w.Pool != "" { // not even the store, where a trial merge leaves the other side's files
		return []string{poolObjects(w)}
	}
	return append(objectDirectories(w), w.Store().Objects())
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
