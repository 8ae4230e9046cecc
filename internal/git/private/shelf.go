package private

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/tree/gitdir"
)

// A shelf is stored as a commit whose parents are the shelved commits and whose
// one file lists them, as "own ID branch", "ref ID NAME" with no ID for a deleted
// one, and "stash ID LOG". So a name that was made up inside never becomes that
// of a ref on the host. Equal shelves make the same commit, a state's Refs.
const shelfFile = "shelf"

// shelved is the private work that the host last took a copy of.
type shelved struct {
	Stamp  string `json:"stamp,omitempty"`
	Digest string `json:"digest,omitempty"`
	// ID is the Refs of a state that has it, and Own is the shelf's.
	ID  string `json:"id,omitempty"`
	Own string `json:"own,omitempty"`
}

func encodeShelf(shelf gitdir.Shelf) []byte {
	var out []byte
	if shelf.Own != "" {
		out = fmt.Appendf(out, "own %s branch\n", shelf.Own)
	}
	for _, name := range slices.Sorted(maps.Keys(shelf.Refs)) {
		out = fmt.Appendf(out, "ref %s %s\n", shelf.Refs[name], name)
	}
	for _, entry := range shelf.Stash {
		out = fmt.Appendf(out, "stash %s %s\n", entry.Commit, entry.Log)
	}
	return out
}

func shelfDigest(shelf gitdir.Shelf) string {
	return fmt.Sprintf("%x", sha256.Sum256(encodeShelf(shelf)))
}

func shelfObjects(shelf gitdir.Shelf) []string {
	ids := append(slices.Collect(maps.Values(shelf.Refs)), shelf.Own)
	for _, entry := range shelf.Stash {
		ids = append(ids, entry.Commit)
	}
	return set(ids...)
}

// shelve copies out the private refs and the stash, unless the stamp of a look
// says that they have not changed, and makes them part of the state.
func (u *worktree) shelve(ctx context.Context, stamp string) error {
	if stamp == "" || stamp != u.Shelved.Stamp || u.Shelved.ID == "" {
		shelf, err := wire.GitShelf.Call(ctx, u.config.Guest, u.place())
		if err != nil {
			return err
		}
		if shelfDigest(shelf) != u.Shelved.Digest || u.Shelved.ID == "" {
			if err := u.takeShelf(ctx, shelf); err != nil {
				return err
			}
		}
	}
	u.Shelved.Stamp, u.Inside.State.Refs = stamp, u.Shelved.ID
	return nil
}

func (u *worktree) takeShelf(ctx context.Context, shelf gitdir.Shelf) error {
	if err := u.checkShelf(shelf); err != nil {
		return err
	}
	types, err := u.receive(ctx, nil, shelfObjects(shelf))
	if err != nil {
		return err
	}
	now := shelved{Digest: shelfDigest(shelf), Own: soundShelf(shelf, types).Own}
	if now.ID, err = u.storeShelf(ctx, liveShelf, shelf, types); err != nil {
		return err
	}
	if now.ID != git.NoRefs {
		if err := u.anchor(ctx, git.State{Refs: now.ID}); err != nil {
			return err
		}
	}
	if u.Shelved.ID == "" {
		if err := u.keepLead(ctx, now.Own); err != nil {
			return err
		}
	}
	u.Shelved = now
	return nil
}

func (u *worktree) checkShelf(shelf gitdir.Shelf) error {
	if shelf.Own != "" && !u.format().ValidID(shelf.Own) {
		return errNonsense()
	}
	for name, id := range shelf.Refs {
		if !gitdir.ValidRef(name) || id != "" && !u.format().ValidID(id) {
			return errNonsense()
		}
	}
	for _, entry := range shelf.Stash {
		if !u.format().ValidID(entry.Commit) || strings.Contains(entry.Log, "\n") {
			return errNonsense()
		}
	}
	return nil
}

// soundShelf leaves out what points to no object, and so is broken inside too.
func soundShelf(shelf gitdir.Shelf, types map[string]string) gitdir.Shelf {
	shelf.Refs, shelf.Stash = maps.Clone(shelf.Refs), slices.Clone(shelf.Stash)
	maps.DeleteFunc(shelf.Refs, func(_, id string) bool { return id != "" && types[id] == "" })
	shelf.Stash = slices.DeleteFunc(shelf.Stash, func(entry gitdir.Stashed) bool { return types[entry.Commit] != "commit" })
	if types[shelf.Own] != "commit" {
		shelf.Own = ""
	}
	return shelf
}

// writeShelf returns a shelf's commit, or [git.NoRefs]. It anchors only the
// objects that a commit cannot lead to.
func (u *worktree) writeShelf(ctx context.Context, shelf gitdir.Shelf, types map[string]string) (string, error) {
	if err := u.owns(ctx); err != nil {
		return "", err
	}
	shelf = soundShelf(shelf, types)
	list := encodeShelf(shelf)
	if len(list) == 0 {
		return git.NoRefs, nil
	}
	var commits []string
	for _, id := range shelfObjects(shelf) {
		if types[id] == "commit" {
			commits = append(commits, id)
			continue
		}
		anchored, err := u.anchored(ctx, taggedPrefix+id)
		if err == nil && anchored == "" {
			err = u.Anchor(ctx, taggedPrefix+id, id)
		}
		if err != nil {
			return "", err
		}
	}
	tree, err := u.tree(ctx, nil, nil, shelfFile, list)
	if err != nil {
		return "", err
	}
	// The time is fixed, so that the id follows from the list. It is a late one,
	// because git walks all newer history before it gets to an early commit.
	const who = "berth <berth@localhost> 4102444800 +0000"
	return u.store(ctx, "commit", fmt.Appendf(nil, "tree %s\n%sauthor %s\ncommitter %s\n\n%s\n",
		tree, lines("parent ", commits), who, who, "berth: branches and stashes made inside the sandbox"))
}

// storeShelf is [worktree.writeShelf] under an anchor's name.
func (u *worktree) storeShelf(ctx context.Context, name string, shelf gitdir.Shelf, types map[string]string) (string, error) {
	id, err := u.writeShelf(ctx, shelf, types)
	if err != nil {
		return "", err
	}
	return id, u.Anchor(ctx, name, shelfCommit(id))
}

// shelfCommit is the object behind a state's Refs, or "".
func shelfCommit(refs string) string {
	if refs == git.NoRefs {
		return ""
	}
	return refs
}

// readShelf reads the shelf behind a state's Refs.
func (u *worktree) readShelf(ctx context.Context, refs string) (gitdir.Shelf, error) {
	shelf := gitdir.Shelf{Refs: gitdir.Refs{}}
	if shelfCommit(refs) == "" {
		return shelf, nil
	}
	list, err := u.readFile(ctx, refs, shelfFile)
	for line := range strings.SplitSeq(string(list), "\n") {
		switch fields := strings.SplitN(line, " ", 3); {
		case len(fields) < 3:
		case fields[0] == "own":
			shelf.Own = fields[1]
		case fields[0] == "ref":
			shelf.Refs[fields[2]] = fields[1]
		case fields[0] == "stash":
			shelf.Stash = append(shelf.Stash, gitdir.Stashed{Commit: fields[1], Log: fields[2]})
		}
	}
	return shelf, err
}

// loadShelf reads the first of the named shelves that exists.
func (u *worktree) loadShelf(ctx context.Context, names ...string) (gitdir.Shelf, error) {
	for _, name := range names {
		commit, err := u.anchored(ctx, name)
		if err != nil {
			return gitdir.Shelf{}, err
		}
		if commit != "" {
			return u.readShelf(ctx, commit)
		}
	}
	return u.readShelf(ctx, git.NoRefs)
}

func (u *worktree) unshelve(ctx context.Context, names ...string) error {
	shelf, err := u.loadShelf(ctx, names...)
	delete(shelf.Refs, "HEAD")
	if err != nil || len(encodeShelf(shelf)) == 0 {
		return err
	}
	// Only a shelf from before there was an Own has the branch by its name.
	if err := u.keepLead(ctx, shelf.Refs[u.branch()]); err != nil {
		return err
	}
	if err := u.send(ctx, shelfObjects(shelf)...); err != nil {
		return err
	}
	_, err = wire.GitUnshelve.Call(ctx, u.config.Guest, request(u, shelf))
	return err
}

// Save makes sure, before a removal, that the host has all the work that is in
// git: private branches, stashes and submodules' commits. HEAD, the index and an
// operation under way are in the states that a sync returns. It fails with
// unsaved if something cannot be read.
func (s *Syncer) Save(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := s.flush(ctx); err != nil {
		return err
	}
	for _, u := range s.worktrees {
		if err := errors.Join(u.keepUnagreed(ctx), u.saveShelf(ctx), u.saveModules(ctx)); err != nil {
			return err
		}
	}
	return nil
}

func (u *worktree) saveShelf(ctx context.Context) error {
	anchors, err := u.ListAnchors(ctx)
	if err != nil {
		return err
	}
	shelf := gitdir.Shelf{Refs: gitdir.Refs{}}
	if anchors[liveShelf] != "" {
		if shelf, err = u.loadShelf(ctx, liveShelf); err != nil {
			return err
		}
	}
	// No branch on the host shows a submodule's commits, or follows a HEAD that
	// was detached from one of the user's.
	unshown := u.Branch == "" || u.usersBranch() && u.Inside.State.Head == ""
	if commit := u.Inside.State.Commit; unshown && commit != "" && commit != u.Base {
		shelf.Refs["HEAD"] = commit
	}
	types := map[string]string{}
	if ids := shelfObjects(shelf); len(ids) > 0 {
		if types, err = u.types(ctx, ids); err != nil {
			return err
		}
	} else if anchors[savedShelf] == "" {
		return nil
	}
	_, err = u.storeShelf(ctx, savedShelf, shelf, types)
	return err
}

// Revive brings private branches and stashes back into a new tree. Call it after
// the [Syncer.Restore] of the last checkpoint. It is safe to repeat.
func (s *Syncer) Revive(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.config.SeparateFiles {
		if _, err := s.sync(ctx); err != nil {
			return err
		}
	}
	for _, u := range s.worktrees {
		if err := errors.Join(u.unshelve(ctx, savedShelf, liveShelf), u.reviveModules(ctx)); err != nil {
			return err
		}
	}
	if _, err := s.flush(ctx); err != nil {
		return err
	}
	for _, u := range s.worktrees {
		if err := u.Anchor(ctx, savedShelf, ""); err != nil {
			return err
		}
	}
	return nil
}

// Unmerged names the worktree's private branches, stashes and kept versions that
// hold a commit which neither the given one (if any) nor a branch or tag of the
// user's does. It needs no guest, and works after a removal.
func Unmerged(ctx context.Context, of git.Worktree, commit string) ([]string, error) {
	u := &worktree{Worktree: of}
	shelf, err := u.loadShelf(ctx, savedShelf, liveShelf)
	if err != nil {
		return nil, err
	}
	anchors, err := u.ListAnchors(ctx)
	if err != nil {
		return nil, err
	}
	work := map[string]string{u.Branch: shelf.Own}
	for name, id := range shelf.Refs {
		work[strings.TrimPrefix(strings.TrimPrefix(name, "refs/"), "heads/")] = id
	}
	for i, entry := range shelf.Stash {
		work[fmt.Sprintf("stash@{%d}", len(shelf.Stash)-1-i)] = entry.Commit
	}
	for name, id := range anchors {
		if strings.HasPrefix(name, keptPrefix) {
			work[name] = id
		}
	}
	maps.DeleteFunc(work, func(_, id string) bool { return id == "" })
	var names []string
	for _, name := range slices.Sorted(maps.Keys(work)) {
		args := append([]string{"rev-list", "-1", work[name], "--not", "--branches", "--tags", "--remotes", "--glob=" + git.MergedRefs}, set(commit)...)
		unique, err := u.git().Line(ctx, append(args, "--")...)
		if err != nil {
			return nil, err
		}
		if unique != "" {
			names = append(names, name)
		}
	}
	if anchors[modulesDir] != "" {
		names = append(names, "submodules cloned inside the sandbox")
	}
	return names, nil
}
