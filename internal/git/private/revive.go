package private

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/tree/gitdir"
)

// Refill gives a guest that has lost its files new private directories, in the
// given states, and then syncs. What the last guest did after those states is
// taken back on the host too, and what the user has done there is kept.
func (s *Syncer) Refill(ctx context.Context, states []git.State) ([]git.State, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.worktrees {
		if state, ok := git.StateOf(states, p.Rel); ok {
			p.Inside = side{State: p.localize(state)}
		}
		p.Repairing = gitdir.DamagedWhole
	}
	states, err := s.flush(ctx)
	if err != nil {
		return nil, err
	}
	return states, s.each(func(p *pair) error { return p.transfer.reviveModules(ctx) })
}

// SaveForRefill copies out all that [Syncer.Refill] can bring back. It fails with unsaved
// if something cannot be read.
func (s *Syncer) SaveForRefill(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := s.flush(ctx); err != nil {
		return err
	}
	return s.each(func(p *pair) error { return p.transfer.saveModules(ctx) })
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
	return s.each(func(p *pair) error {
		return errors.Join(p.keepUnsynced(ctx), p.objects.saveRefsForRemoval(ctx), p.transfer.saveModules(ctx))
	})
}

// Revive brings private branches and stashes back into a new tree. Call it after
// the [Syncer.Restore] of the last checkpoint. It is safe to repeat.
func (s *Syncer) Revive(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.config.RemoteTree {
		if _, err := s.sync(ctx); err != nil {
			return err
		}
	}
	for _, p := range s.worktrees {
		err := errors.Join(p.sandbox.addSavedRefs(ctx, removedRefsPin, liveRefsPin), p.transfer.reviveModules(ctx))
		if err != nil {
			return err
		}
	}
	if _, err := s.flush(ctx); err != nil {
		return err
	}
	return s.each(func(p *pair) error { return p.Store().Pin(ctx, removedRefsPin, "") })
}

// Unmerged names the worktree's private branches, stashes and kept versions that
// hold a commit which neither the given one (if any) nor a branch or tag of the
// user's does. It needs no guest, and works after a removal.
func Unmerged(ctx context.Context, of git.Worktree, commit string) ([]string, error) {
	p := newPair(of, &Config{})
	pins, err := p.Store().Pins()
	if err != nil {
		return nil, err
	}
	saved, err := p.objects.readSavedRefs(ctx, cmp.Or(pins[removedRefsPin], pins[liveRefsPin]))
	if err != nil {
		return nil, err
	}
	work := map[string]string{p.Branch: saved.Own}
	for name, id := range saved.Refs {
		work[strings.TrimPrefix(strings.TrimPrefix(name, "refs/"), "heads/")] = id
	}
	for i, entry := range saved.Stash {
		work[fmt.Sprintf("stash@{%d}", len(saved.Stash)-1-i)] = entry.Commit
	}
	for name, id := range pins {
		if strings.HasPrefix(name, keptPrefix) {
			work[name] = id
		}
	}
	maps.DeleteFunc(work, func(_, id string) bool { return id == "" })
	merged := append([]string{"--branches", "--tags", "--remotes", "--glob=" + git.MergedRefs}, git.Distinct(commit)...)
	var names []string
	for _, name := range slices.Sorted(maps.Keys(work)) {
		args := append([]string{"rev-list", "-1", work[name], "--not"}, merged...)
		unique, err := p.git().Line(ctx, append(args, "--")...)
		if err != nil {
			return nil, err
		}
		if unique != "" {
			names = append(names, name)
		}
	}
	if pins[modulesDir] != "" {
		names = append(names, "submodules cloned inside the sandbox")
	}
	return names, nil
}

// modulesDir holds the git directories of the submodules that were cloned inside
// the sandbox. The host has no repository for those, so they are saved whole, as
// an archive that it never unpacks, under a pin of the same name.
const modulesDir = "modules"

func (t *transfer) saveModules(ctx context.Context) error {
	files := t.config.Guest.Files(t.Private)
	found, err := files.Lstat(ctx, modulesDir)
	if err != nil || !found[0].Mode.IsDir() {
		return err
	}
	archive, err := files.Tar(ctx, modulesDir)
	if err != nil {
		return err
	}
	defer archive.Close()
	limited := &boundedReader{from: archive, most: t.bounds().packBytes, what: "the submodules that were cloned inside"}
	blob, err := t.git().WithStdin(limited).Line(ctx, "hash-object", "-w", "--stdin")
	if err := cmp.Or(limited.failure, err); err != nil {
		return err
	}
	return t.Store().Pin(ctx, modulesDir, blob)
}

func (t *transfer) reviveModules(ctx context.Context) error {
	blob, err := t.Store().Pinned(modulesDir)
	if err != nil || blob == "" {
		return err
	}
	err = pipe(
		func(archive io.Writer) error { return t.git().Stream(ctx, archive, "cat-file", "blob", blob) },
		func(archive io.Reader) error { return t.config.Guest.Files(t.Private).Untar(ctx, modulesDir, archive) },
	)
	if err != nil {
		return err
	}
	return t.Store().Pin(ctx, modulesDir, "")
}
