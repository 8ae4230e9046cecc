package private

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/tree/gitdir"
)

// A set of saved refs is stored as a commit whose parents are the saved commits and whose
// one file lists them, as "own ID branch", "ref ID NAME" with no ID for a deleted
// one, and "stash ID LOG". So a name that was made up inside never becomes that
// of a ref on the host. Equal sets make the same commit, a state's Refs.
const savedRefsFile = "shelf"

// refsCopy is the private work that the host last took a copy of.
type refsCopy struct {
	Stamp  string `json:"stamp,omitempty"`
	Digest string `json:"digest,omitempty"`
	// ID is the Refs of a state that has it, and Own is that of the saved refs.
	ID  string `json:"id,omitempty"`
	Own string `json:"own,omitempty"`
}

func encodeSavedRefs(saved gitdir.SavedRefs) []byte {
	var out []byte
	if saved.Own != "" {
		out = fmt.Appendf(out, "own %s branch\n", saved.Own)
	}
	for _, name := range slices.Sorted(maps.Keys(saved.Refs)) {
		out = fmt.Appendf(out, "ref %s %s\n", saved.Refs[name], name)
	}
	for _, entry := range saved.Stash {
		out = fmt.Appendf(out, "stash %s %s\n", entry.Commit, entry.Log)
	}
	return out
}

func savedRefsDigest(saved gitdir.SavedRefs) string {
	return fmt.Sprintf("%x", sha256.Sum256(encodeSavedRefs(saved)))
}

func savedObjects(saved gitdir.SavedRefs) []string {
	ids := append(slices.Collect(maps.Values(saved.Refs)), saved.Own)
	for _, entry := range saved.Stash {
		ids = append(ids, entry.Commit)
	}
	return git.Distinct(ids...)
}

// saveRefs copies out the private refs and the stash, unless the stamp of a look
// says that they have not changed, and makes them part of the state.
func (s *sandboxSide) saveRefs(ctx context.Context, stamp string) error {
	if stamp == "" || stamp != s.SavedRefs.Stamp || s.SavedRefs.ID == "" {
		saved, err := wire.GitSavedRefs.Call(ctx, s.config.Guest, s.privateDir())
		if err != nil {
			return err
		}
		if savedRefsDigest(saved) != s.SavedRefs.Digest || s.SavedRefs.ID == "" {
			if err := s.receiveRefs(ctx, saved); err != nil {
				return err
			}
		}
	}
	s.SavedRefs.Stamp, s.Inside.State.Refs = stamp, s.SavedRefs.ID
	return nil
}

func (s *sandboxSide) receiveRefs(ctx context.Context, saved gitdir.SavedRefs) error {
	if err := s.checkSavedRefs(saved); err != nil {
		return err
	}
	types, err := s.transfer.receive(ctx, nil, savedObjects(saved))
	if err != nil {
		return err
	}
	now := refsCopy{Digest: savedRefsDigest(saved), Own: withoutBroken(saved, types).Own}
	now.ID, err = s.objects.writeSavedRefs(ctx, saved, types)
	if err != nil {
		return err
	}
	if err := s.Store().Pin(ctx, liveRefsPin, savedRefsCommit(now.ID)); err != nil {
		return err
	}
	if now.ID != git.NoRefs {
		if err := s.objects.pinState(ctx, git.State{Refs: now.ID}); err != nil {
			return err
		}
	}
	if s.SavedRefs.ID == "" {
		if err := s.keepLead(ctx, now.Own); err != nil {
			return err
		}
	}
	s.SavedRefs = now
	return nil
}

func (s *sandboxSide) checkSavedRefs(saved gitdir.SavedRefs) error {
	if saved.Own != "" && !s.format().ValidID(saved.Own) {
		return errBadAnswer
	}
	for name, id := range saved.Refs {
		if !gitdir.ValidRef(name) || id != "" && !s.format().ValidID(id) {
			return errBadAnswer
		}
	}
	for _, entry := range saved.Stash {
		if !s.format().ValidID(entry.Commit) || strings.Contains(entry.Log, "\n") {
			return errBadAnswer
		}
	}
	return nil
}

// withoutBroken leaves out what points to no object, and so is broken inside too.
func withoutBroken(saved gitdir.SavedRefs, types objectTypes) gitdir.SavedRefs {
	saved.Refs, saved.Stash = maps.Clone(saved.Refs), slices.Clone(saved.Stash)
	maps.DeleteFunc(saved.Refs, func(_, id string) bool { return id != "" && types[id] == "" })
	saved.Stash = slices.DeleteFunc(saved.Stash, func(s gitdir.Stashed) bool { return types[s.Commit] != "commit" })
	if types[saved.Own] != "commit" {
		saved.Own = ""
	}
	return saved
}

// writeSavedRefs returns the commit of some saved refs, or [git.NoRefs]. It pins only the
// objects that a commit cannot lead to.
func (o *objectStore) writeSavedRefs(ctx context.Context, saved gitdir.SavedRefs, types objectTypes) (string, error) {
	if err := o.owns(ctx); err != nil {
		return "", err
	}
	saved = withoutBroken(saved, types)
	list := encodeSavedRefs(saved)
	if len(list) == 0 {
		return git.NoRefs, nil
	}
	var commits []string
	for _, id := range savedObjects(saved) {
		if types[id] == "commit" {
			commits = append(commits, id)
			continue
		}
		pinned, err := o.Store().Pinned(taggedPrefix + id)
		if err == nil && pinned == "" {
			err = o.Store().Pin(ctx, taggedPrefix+id, id)
		}
		if err != nil {
			return "", err
		}
	}
	tree, err := o.tree(ctx, nil, nil, savedRefsFile, list)
	if err != nil {
		return "", err
	}
	// The time is fixed, so that the id follows from the list. It is a late one,
	// because git walks all newer history before it gets to an early commit.
	return o.commitAt(ctx, 4102444800, tree, "berth: branches and stashes made inside the sandbox", commits)
}

// savedRefsCommit is the object behind a state's Refs, or "".
func savedRefsCommit(refs string) string {
	if refs == git.NoRefs {
		return ""
	}
	return refs
}

// readSavedRefs reads the saved refs behind a state's Refs, or a pin.
func (o *objectStore) readSavedRefs(ctx context.Context, refs string) (gitdir.SavedRefs, error) {
	saved := gitdir.SavedRefs{Refs: gitdir.Refs{}}
	if savedRefsCommit(refs) == "" {
		return saved, nil
	}
	list, err := o.readFile(ctx, refs, savedRefsFile)
	for line := range strings.SplitSeq(string(list), "\n") {
		switch fields := strings.SplitN(line, " ", 3); {
		case len(fields) < 3:
		case fields[0] == "own":
			saved.Own = fields[1]
		case fields[0] == "ref":
			saved.Refs[fields[2]] = fields[1]
		case fields[0] == "stash":
			saved.Stash = append(saved.Stash, gitdir.Stashed{Commit: fields[1], Log: fields[2]})
		}
	}
	return saved, err
}

// addSavedRefs gives the private directory the saved refs of the first of the pins that exists.
func (s *sandboxSide) addSavedRefs(ctx context.Context, pins ...string) (err error) {
	var commit string
	for _, name := range pins {
		commit, err = s.Store().Pinned(name)
		if err != nil {
			return err
		}
		if commit != "" {
			break
		}
	}
	saved, err := s.objects.readSavedRefs(ctx, commit)
	delete(saved.Refs, "HEAD")
	if err != nil || len(encodeSavedRefs(saved)) == 0 {
		return err
	}
	// Only saved refs from before there was an Own have the branch by its name.
	if err := s.keepLead(ctx, saved.Refs[s.BranchRef()]); err != nil {
		return err
	}
	if err := s.transfer.send(ctx, savedObjects(saved)...); err != nil {
		return err
	}
	_, err = wire.GitAddSavedRefs.Call(ctx, s.config.Guest, request(s.worktree, saved))
	return err
}

func (o *objectStore) saveRefsForRemoval(ctx context.Context) error {
	pins, err := o.Store().Pins()
	if err != nil {
		return err
	}
	saved, err := o.readSavedRefs(ctx, pins[liveRefsPin])
	if err != nil {
		return err
	}
	// No branch on the host shows a submodule's commits, or follows a HEAD that
	// was detached from one of the user's.
	unshown := o.Branch == "" || o.usersBranch() && o.Inside.State.Head == ""
	if commit := o.Inside.State.Commit; unshown && commit != "" && commit != o.Base {
		saved.Refs["HEAD"] = commit
	}
	if len(savedObjects(saved)) == 0 && pins[removedRefsPin] == "" {
		return nil
	}
	id, err := o.storeSavedRefs(ctx, saved)
	if err != nil {
		return err
	}
	return o.Store().Pin(ctx, removedRefsPin, savedRefsCommit(id))
}

// storeSavedRefs is [objectStore.writeSavedRefs] for objects that have been received.
func (o *objectStore) storeSavedRefs(ctx context.Context, saved gitdir.SavedRefs) (string, error) {
	types, err := o.types(ctx, savedObjects(saved))
	if err != nil {
		return "", err
	}
	return o.writeSavedRefs(ctx, saved, types)
}

// UndoRefs returns the Refs of a worktree's present state, less the changes that a
// step made between two others. It only stores objects.
func (s *Syncer) UndoRefs(ctx context.Context, present, before, after git.State) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := slices.IndexFunc(s.worktrees, func(p *pair) bool { return p.Rel == present.Worktree })
	if at < 0 {
		return present.Refs, nil
	}
	p := s.worktrees[at]
	var versions [3]gitdir.SavedRefs
	for i, state := range []git.State{present, before, after} {
		var err error
		versions[i], err = p.objects.readSavedRefs(ctx, state.Refs)
		if err != nil {
			return "", err
		}
	}
	return p.objects.storeSavedRefs(ctx, undoSavedRefs(versions[0], versions[1], versions[2]))
}

func undoSavedRefs(present, before, after gitdir.SavedRefs) gitdir.SavedRefs {
	result := gitdir.SavedRefs{Own: present.Own, Refs: maps.Clone(present.Refs), Stash: slices.Clone(present.Stash)}
	if before.Own != after.Own {
		result.Own = before.Own
	}
	for _, refs := range []gitdir.Refs{before.Refs, after.Refs} {
		for name := range refs {
			was, existed := before.Refs[name]
			switch now, exists := after.Refs[name]; {
			case was == now && existed == exists:
			case existed:
				result.Refs[name] = was
			default:
				delete(result.Refs, name)
			}
		}
	}
	result.Stash = slices.DeleteFunc(result.Stash, func(entry gitdir.Stashed) bool {
		return slices.Contains(after.Stash, entry) && !slices.Contains(before.Stash, entry)
	})
	// What the step dropped goes back above the entry that was beneath it.
	at := 0
	for _, entry := range before.Stash {
		if i := slices.Index(result.Stash, entry); i >= 0 {
			at = i + 1
		} else if !slices.Contains(after.Stash, entry) {
			result.Stash = slices.Insert(result.Stash, at, entry)
			at++
		}
	}
	return result
}
