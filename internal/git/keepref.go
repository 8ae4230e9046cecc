package git

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/atomicfile"
)

// keepRef names a ref that keeps one of the user's own commits from git gc. It
// lies directly in refs/, as the stash does, where git push --mirror ignores it.
func (w Worktree) keepRef(name string) string {
	return "refs/" + strings.ReplaceAll(strings.TrimPrefix(w.RefPrefix, "refs/"), "/", "-") + name
}

// keepBase is the update that makes the keep ref of the worktree's base, if it has one.
func (w Worktree) keepBase() []RefUpdate {
	if w.Base == "" {
		return nil
	}
	return []RefUpdate{{Name: w.keepRef("base"), New: w.Base}}
}

// keepUsersCommits adds keep refs, and drops those that the new ones make needless.
func (s Store) keepUsersCommits(ctx context.Context, commits []string, pins map[string]string) error {
	covered := pinnedUnder(pins, keepRefPins)
	if len(covered) > 0 {
		git := s.repo.Shared().Offline().WithLines(append(Without(commits...), covered...)...)
		beyond, err := git.Line(ctx, "rev-list", "--ignore-missing", "--stdin")
		if err != nil {
			return err
		}
		covered = slices.DeleteFunc(covered, func(id string) bool { return strings.Contains(beyond, id) })
	}
	var updates []RefUpdate
	for _, id := range commits {
		updates = append(updates, RefUpdate{Name: s.worktree.keepRef(id), New: id})
	}
	for _, id := range covered {
		updates = append(updates, RefUpdate{Name: s.worktree.keepRef(id)})
	}
	if err := s.repo.UpdateRefs(ctx, updates...); err != nil {
		return err
	}
	var errs []error
	for _, id := range commits {
		errs = append(errs, s.writePin(keepRefPins+id, id))
	}
	for _, id := range covered {
		errs = append(errs, removeIfThere(s.pinFile(keepRefPins+id)))
	}
	return errors.Join(errs...)
}

// dropRefs deletes the refs that match. A repository that is gone has none.
func (r Repo) dropRefs(ctx context.Context, patterns ...string) error {
	if !exists(r.CommonDir) {
		return nil
	}
	refs, err := r.Plain().listRefs(ctx, patterns...)
	if err != nil {
		return err
	}
	var updates []RefUpdate
	for name := range refs {
		updates = append(updates, RefUpdate{Name: name})
	}
	return r.UpdateRefs(ctx, updates...)
}

// shownLog is a reflog in the worktree's own git directory. Git's gc keeps what
// any worktree's reflogs name, and nothing lists or pushes one that has no ref.
const shownLog = "logs/refs/worktree/berth"

// endOfTime dates the entries of that reflog. Git expires those that are older
// than a limit, and the latest limit, that of --expire=now, is this very time.
const endOfTime uint64 = math.MaxUint64

// KeepShown keeps from the user's git gc the tips that a sandbox is about to be
// shown, since a command may build on one after the user has deleted its ref.
// It starts no git unless the repository keeps its refs in tables.
func (w Worktree) KeepShown(ctx context.Context, tips []string) error {
	if w.Repo.reftable() {
		return w.keepShownByRefs(ctx, tips)
	}
	path := filepath.Join(w.Admin, shownLog)
	log, err := os.ReadFile(path)
	if ignoreMissing(err) != nil {
		return err
	}
	known, before := map[string]bool{}, len(log)
	for line := range strings.Lines(string(log)) {
		if fields := strings.SplitN(line, " ", 3); len(fields) == 3 {
			known[fields[1]] = true
		}
	}
	for _, tip := range tips {
		if !known[tip] {
			log = fmt.Appendf(log, "%s %s berth <berth@localhost> %d +0000\n", w.Repo.nullID(), tip, endOfTime)
			known[tip] = true
		}
	}
	if len(log) == before {
		return nil
	}
	if !exists(w.Admin) {
		return fault.New(fault.Unowned, "the tree is no longer a worktree of %s", w.Repo.CommonDir)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return atomicfile.Write(path, log, atomicfile.Options{Perm: 0o666})
}

// keepShownByRefs holds on to a tip for one more change after its ref has gone,
// by when a sync has seen whatever was built on it.
func (w Worktree) keepShownByRefs(ctx context.Context, tips []string) error {
	shown, gone := w.keepRef("shown-"), w.keepRef("gone-")
	refs, err := w.Repo.listRefs(ctx, shown+"*", gone+"*")
	if err != nil {
		return err
	}
	next := map[string]string{}
	for _, tip := range tips {
		next[shown+tip] = tip
	}
	for name, ref := range refs {
		if strings.HasPrefix(name, shown) && next[name] == "" {
			next[gone+ref.object] = ref.object
		}
	}
	var updates []RefUpdate
	for name := range refs {
		if next[name] == "" {
			updates = append(updates, RefUpdate{Name: name})
		}
	}
	for name, id := range next {
		if refs[name].object != id {
			updates = append(updates, RefUpdate{Name: name, New: id})
		}
	}
	return w.Repo.UpdateRefs(ctx, updates...)
}

// releaseShown is for a tree that no sandbox will have again.
func (w Worktree) releaseShown(ctx context.Context) error {
	if w.Repo.reftable() {
		return w.Repo.dropRefs(ctx, w.keepRef("shown-*"), w.keepRef("gone-*"))
	}
	if !w.registered() {
		return nil // the directory has gone, or is another tree's
	}
	return removeIfThere(filepath.Join(w.Admin, shownLog))
}
