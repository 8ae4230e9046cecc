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
	"github.com/berth/berth/internal/git/private/gitdir"
	"github.com/berth/berth/internal/wire"
)

// A shelf is stored as a commit whose parents are the shelved commits and whose
// one file lists them, as "ref ID NAME" and "stash ID LOG". So a name that was
// made up inside never becomes that of a ref on the host.
const shelfFile = "shelf"

// shelved is the private work that the host last took a copy of.
type shelved struct {
	Stamp  string `json:"stamp,omitempty"`
	Digest string `json:"digest,omitempty"`
}

func encodeShelf(shelf gitdir.Shelf) []byte {
	var out []byte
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
	ids := slices.Collect(maps.Values(shelf.Refs))
	for _, entry := range shelf.Stash {
		ids = append(ids, entry.Commit)
	}
	return set(ids...)
}

// shelve copies out the private branches and the stash when they have changed.
// That cannot wait for the removal: they rest on borrowed objects, which the
// user's git gc knows nothing of.
func (u *unit) shelve(ctx context.Context, stamp string) error {
	if stamp == u.Shelved.Stamp {
		return nil
	}
	shelf, err := wire.GitShelf.Call(ctx, u.config.Guest, u.place())
	if err != nil {
		return err
	}
	now := shelved{Stamp: stamp, Digest: shelfDigest(shelf)}
	if now.Digest != u.Shelved.Digest {
		if err := u.checkShelf(shelf); err != nil {
			return err
		}
		types, err := u.receive(ctx, nil, shelfObjects(shelf))
		if err == nil {
			err = u.storeShelf(ctx, liveShelf, shelf, types)
		}
		if err != nil {
			return err
		}
	}
	u.Shelved = now
	return nil
}

func (u *unit) checkShelf(shelf gitdir.Shelf) error {
	for name, id := range shelf.Refs {
		if !gitdir.ValidRef(name) || !u.format().ValidID(id) {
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

// storeShelf leaves out what points to no object, and so is broken inside too.
func (u *unit) storeShelf(ctx context.Context, name string, shelf gitdir.Shelf, types map[string]string) error {
	maps.DeleteFunc(shelf.Refs, func(_, id string) bool { return types[id] == "" })
	shelf.Stash = slices.DeleteFunc(shelf.Stash, func(entry gitdir.Stashed) bool { return types[entry.Commit] != "commit" })
	var commits []string
	anchors := map[string]string{name: ""}
	for _, id := range shelfObjects(shelf) {
		if types[id] == "commit" {
			commits = append(commits, id)
		} else {
			anchors[taggedPrefix+id] = id
		}
	}
	if list := encodeShelf(shelf); len(list) > 0 {
		tree, err := u.tree(ctx, nil, nil, shelfFile, list)
		if err != nil {
			return err
		}
		if anchors[name], err = u.commit(ctx, tree, "berth: branches and stashes made inside the sandbox", commits...); err != nil {
			return err
		}
	}
	if err := u.owns(ctx); err != nil {
		return err
	}
	// Backwards, so that the tags come before the shelf that lists them.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(anchors))) {
		if err := u.Anchor(ctx, name, anchors[name]); err != nil {
			return err
		}
	}
	return nil
}

// loadShelf reads the first of the named shelves that exists.
func (u *unit) loadShelf(ctx context.Context, names ...string) (gitdir.Shelf, error) {
	shelf := gitdir.Shelf{Refs: gitdir.Refs{}}
	for _, name := range names {
		commit, err := u.anchored(ctx, name)
		if err != nil {
			return shelf, err
		}
		if commit == "" {
			continue
		}
		list, err := u.readFile(ctx, commit, shelfFile)
		for line := range strings.SplitSeq(string(list), "\n") {
			switch fields := strings.SplitN(line, " ", 3); {
			case len(fields) < 3:
			case fields[0] == "ref":
				shelf.Refs[fields[2]] = fields[1]
			case fields[0] == "stash":
				shelf.Stash = append(shelf.Stash, gitdir.Stashed{Commit: fields[1], Log: fields[2]})
			}
		}
		return shelf, err
	}
	return shelf, nil
}

func (u *unit) unshelve(ctx context.Context, names ...string) error {
	shelf, err := u.loadShelf(ctx, names...)
	delete(shelf.Refs, "HEAD")
	ids := shelfObjects(shelf)
	if err != nil || len(ids) == 0 {
		return err
	}
	if err := u.send(ctx, ids...); err != nil {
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
	for _, u := range s.units {
		if err := errors.Join(u.keepUnagreed(ctx), u.saveShelf(ctx), u.saveModules(ctx)); err != nil {
			return err
		}
	}
	return nil
}

func (u *unit) saveShelf(ctx context.Context) error {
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
	// A submodule has no branch on the host that would show its commits.
	if commit := u.Inside.State.Commit; u.Branch == "" && commit != "" && commit != u.Base {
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
	return u.storeShelf(ctx, savedShelf, shelf, types)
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
	for _, u := range s.units {
		if err := errors.Join(u.unshelve(ctx, savedShelf, liveShelf), u.reviveModules(ctx)); err != nil {
			return err
		}
	}
	if _, err := s.flush(ctx); err != nil {
		return err
	}
	for _, u := range s.units {
		if err := u.Anchor(ctx, savedShelf, ""); err != nil {
			return err
		}
	}
	return nil
}

// Unmerged names the unit's private branches, stashes and kept versions that
// hold a commit which neither the given one (if any) nor a branch or tag of the
// user's does. It needs no guest, and works after a removal.
func Unmerged(ctx context.Context, of git.Unit, commit string) ([]string, error) {
	u := &unit{Unit: of}
	shelf, err := u.loadShelf(ctx, savedShelf, liveShelf)
	if err != nil {
		return nil, err
	}
	anchors, err := u.ListAnchors(ctx)
	if err != nil {
		return nil, err
	}
	work := map[string]string{}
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
