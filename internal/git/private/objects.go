package private

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/tree/gitdir"
	"github.com/berth/berth/internal/tree/index"
)

// objectStore reads and writes the objects behind states, in the worktree's store.
type objectStore struct{ *worktree }

// progressFile is the file in a State's Progress, which is a commit whose
// parents are all the commits that the operation names.
const progressFile = "operation.tar"

// plainIndex keeps git from splitting or thinning a scratch index.
var plainIndex = []string{"-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false", "-c", "index.sparse=false"}

// objectTypes maps ids to commit, tree, blob or tag.
type objectTypes map[string]string

// types returns the type of each object that the host has.
func (o *objectStore) types(ctx context.Context, ids []string) (objectTypes, error) {
	out, err := o.git().WithLines(ids...).Line(ctx, "cat-file", "--batch-check=%(objectname) %(objecttype)")
	types := objectTypes{}
	for line := range strings.SplitSeq(out, "\n") {
		if id, kind, ok := strings.Cut(line, " "); ok && kind != "missing" {
			types[id] = kind
		}
	}
	return types, err
}

func (o *objectStore) store(ctx context.Context, kind string, data []byte) (string, error) {
	return o.git().WithStdin(bytes.NewReader(data)).Line(ctx, "hash-object", "-w", "-t", kind, "--stdin")
}

// commit makes a commit of berth's own, whoever the user is.
func (o *objectStore) commit(ctx context.Context, tree, message string, parents ...string) (string, error) {
	return o.commitAt(ctx, time.Now().Unix(), tree, message, parents)
}

func (o *objectStore) commitAt(ctx context.Context, at int64, tree, message string, parents []string) (string, error) {
	text := []byte("tree " + tree + "\n")
	for _, parent := range git.Distinct(parents...) {
		text = fmt.Appendf(text, "parent %s\n", parent)
	}
	who := fmt.Sprintf("berth <berth@localhost> %d +0000", at)
	return o.store(ctx, "commit", fmt.Appendf(text, "author %s\ncommitter %s\n\n%s\n", who, who, message))
}

// tree makes a tree that holds other trees and blobs, each under its own id,
// and a file if it is given a name for one.
func (o *objectStore) tree(ctx context.Context, trees, blobs []string, name string, file []byte) (string, error) {
	var list bytes.Buffer
	for _, id := range git.Distinct(trees...) {
		fmt.Fprintf(&list, "040000 tree %s\t%s\n", id, id)
	}
	for _, id := range git.Distinct(blobs...) {
		fmt.Fprintf(&list, "100644 blob %s\t%s\n", id, id)
	}
	if name != "" {
		id, err := o.store(ctx, "blob", file)
		if err != nil {
			return "", err
		}
		fmt.Fprintf(&list, "100644 blob %s\t%s\n", id, name)
	}
	return o.git().WithStdin(&list).Line(ctx, "mktree")
}

func (o *objectStore) readFile(ctx context.Context, tree, name string) ([]byte, error) {
	return o.git().Output(ctx, "cat-file", "blob", tree+":"+name)
}

// storeExtra makes a State's IndexExtra: a tree, so that it keeps the versions
// in conflict alive.
func (o *objectStore) storeExtra(ctx context.Context, extra index.Extra) (string, error) {
	if len(extra) == 0 {
		return "", nil
	}
	return o.tree(ctx, nil, extra.Blobs(), index.ExtraFile, extra.Encode())
}

func (o *objectStore) storeProgress(ctx context.Context, archive []byte, commits []string) (string, error) {
	if len(archive) == 0 {
		return "", nil
	}
	tree, err := o.tree(ctx, nil, nil, progressFile, archive)
	if err != nil {
		return "", err
	}
	return o.commit(ctx, tree, "berth: an operation under way", commits...)
}

// storeIndex turns an index of the host's into objects.
func (o *objectStore) storeIndex(ctx context.Context, ix *index.Index) (tree, extra string, err error) {
	tree, err = gitdir.With(hostDir(o.Worktree), func(d *gitdir.Dir) (string, error) { return d.PrepareTree(ix) })
	if err == nil && tree == "" {
		merged := filepath.Join(o.Admin, gitdir.MergedIndex)
		defer os.Remove(merged)
		git := o.git().WithEnv("GIT_INDEX_FILE=" + merged)
		tree, err = git.Line(ctx, append(plainIndex, "write-tree", "--missing-ok")...)
	}
	if err == nil {
		extra, err = o.storeExtra(ctx, ix.Extra())
	}
	return tree, extra, err
}

// publish gives the repository what the worktree needs in order to have content.
func (o *objectStore) publish(ctx context.Context, c content) error {
	host := o.Host.State
	objects := []string{c.Commit, c.Index}
	if c.Extra != host.IndexExtra {
		extra, err := o.Repo.ReadExtra(ctx, c.Extra)
		if err != nil {
			return err
		}
		objects = append(objects, extra.Blobs()...)
	}
	if err := o.publishLFSObjects(); err != nil {
		return err
	}
	return o.Store().Publish(ctx, objects, host.Commit)
}

// loadIndex turns objects into an index. Every path in it has passed git's own
// checks, wherever the objects came from.
func (o *objectStore) loadIndex(ctx context.Context, s staged) (*index.Index, error) {
	scratch := o.file("index")
	if err := errors.Join(os.RemoveAll(scratch), os.RemoveAll(scratch+".lock")); err != nil {
		return nil, err
	}
	defer os.Remove(scratch)
	git := o.git().WithEnv("GIT_INDEX_FILE=" + scratch)
	if err := git.Run(ctx, append(plainIndex, "read-tree", s.Index)...); err != nil {
		return nil, err
	}
	extra, err := o.Repo.ReadExtra(ctx, s.Extra)
	if info := extra.IndexInfo(); err == nil && len(info) > 0 {
		err = git.WithStdin(bytes.NewReader(info)).Run(ctx, append(plainIndex, "update-index", "-z", "--index-info")...)
	}
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(scratch)
	if err != nil {
		return nil, err
	}
	ix, err := index.Parse(data, o.format(), nil)
	if err == nil {
		ix.Mark(extra)
	}
	return ix, err
}

// The names of this package's pins in a worktree's store.
const (
	// statesPin is a chain of commits, each of which holds on to the objects
	// of some states. So there is one pin, however many checkpoints there are.
	statesPin = "states"
	// liveRefsPin follows the private branches and the stash.
	liveRefsPin = "private"
	// removedRefsPin holds the saved refs of a removed tree, which the first syncs of a new
	// tree must not overwrite.
	removedRefsPin = "saved"
	// keptPrefix starts the pins of what the host had when both sides moved.
	keptPrefix = "kept/"
	// taggedPrefix starts the pins of saved objects that are not commits.
	taggedPrefix = "tags/"
)

// pinState keeps a state's objects.
func (o *objectStore) pinState(ctx context.Context, state git.State) error {
	earlier, err := o.Store().Pinned(statesPin)
	if err != nil {
		return err
	}
	return o.pinStates(ctx, earlier, state)
}

// pinStates points [statesPin] at a new commit that reaches the states' objects and
// an earlier such commit, if one is given.
func (o *objectStore) pinStates(ctx context.Context, earlier string, states ...git.State) error {
	var trees []string
	parents := []string{earlier}
	for _, s := range states {
		trees = append(trees, s.Index, s.IndexExtra)
		parents = append(parents, s.Commit, s.Progress, savedRefsCommit(s.Refs))
	}
	tree, err := o.tree(ctx, trees, nil, "", nil)
	if err != nil {
		return err
	}
	commit, err := o.commit(ctx, tree, "berth: keep what checkpoints depend on", parents...)
	if err != nil {
		return err
	}
	if err := o.owns(ctx); err != nil {
		return err
	}
	return o.Store().Pin(ctx, statesPin, commit)
}

// Prune lets go of every state that was ever returned, except
// those given and the present ones.
func (s *Syncer) Prune(ctx context.Context, keep []git.State) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.each(func(p *pair) error { return p.objects.prune(ctx, keep) })
}

// Prune is [Syncer.Prune] for one worktree of a workspace that is not running. Dir is
// the syncer's, or empty once the tree has been removed.
func Prune(ctx context.Context, of git.Worktree, dir string, keep []git.State) error {
	p := newPair(of, &Config{Dir: dir})
	if dir != "" && !p.read(seedPath(of)) {
		p.read(p.file("json"))
	}
	return p.objects.prune(ctx, keep)
}

func (o *objectStore) prune(ctx context.Context, keep []git.State) error {
	keep = slices.DeleteFunc(slices.Clone(keep), func(s git.State) bool { return s.Worktree != o.Rel })
	keep = append(keep, o.Inside.State, o.Host.State, o.Agreed.in(git.State{}))
	if err := o.pinStates(ctx, "", keep...); err != nil {
		return err
	}
	return o.Store().Prune(ctx)
}
