package private

import (
	"context"
	"maps"
	"slices"

	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/tree/gitdir"
)

// UndoRefs returns the Refs of a worktree's present state, less the changes that a
// step made between two others. It only stores objects.
func (s *Syncer) UndoRefs(ctx context.Context, present, before, after git.State) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := slices.IndexFunc(s.worktrees, func(u *pair) bool { return u.Rel == present.Worktree })
	if at < 0 {
		return present.Refs, nil
	}
	u := s.worktrees[at]
	var versions [3]gitdir.SavedRefs
	for i, state := range []git.State{present, before, after} {
		var err error
		if versions[i], err = u.objects.readSavedRefs(ctx, state.Refs); err != nil {
			return "", err
		}
	}
	saved := undoSavedRefs(versions[0], versions[1], versions[2])
	types, err := u.objects.types(ctx, savedObjects(saved))
	if err != nil {
		return "", err
	}
	return u.objects.writeSavedRefs(ctx, saved, types)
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
