package git

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	// maxPacks is how many packs a store gathers before the small ones are joined.
	maxPacks = 16
	// pruneGrace spares objects that an operation under way may be about to use.
	pruneGrace = time.Hour
)

// rollUp joins the loose objects and the small packs into one pack. A pack that
// is twice as large as all smaller ones together stays, so that no byte is
// written again more than a few times. The store must be locked.
func (s Store) rollUp(ctx context.Context) error {
	if len(glob(s.Objects(), "pack/pack-*.idx")) <= maxPacks {
		return nil
	}
	stored, err := s.contents()
	if err != nil {
		return err
	}
	packs := stored.packs
	slices.SortFunc(packs, func(a, b pack) int { return cmp.Compare(b.info.Size(), a.info.Size()) })
	var rest int64
	for _, p := range packs {
		rest += p.info.Size()
	}
	for len(packs) > 2 && packs[0].info.Size() > 2*(rest-packs[0].info.Size()) {
		rest, packs = rest-packs[0].info.Size(), packs[1:]
	}
	return s.rewrite(ctx, stored, packs, stored.loose(), func(string) bool { return true })
}

// rewrite replaces packs and loose objects by one pack of those that are to be
// kept. A git that is reading finds the new pack when it misses the old.
func (s Store) rewrite(ctx context.Context, c contents, packs []pack, loose []string, keep func(string) bool) error {
	ids := slices.Clone(loose)
	for _, p := range packs {
		ids = slices.AppendSeq(ids, p.all)
	}
	written, err := s.writePack(ctx, slices.DeleteFunc(ids, func(id string) bool { return !keep(id) }))
	if err != nil {
		return err
	}
	var errs []error
	for _, p := range packs {
		if strings.Contains(written, strings.TrimPrefix(filepath.Base(p.path), "pack-")) {
			continue
		}
		for _, suffix := range []string{".idx", ".pack", ".rev", ".promisor"} {
			errs = append(errs, removeIfThere(p.path+suffix))
		}
	}
	for _, id := range loose {
		errs = append(errs, removeIfThere(c.loosePath(id)))
		_ = os.Remove(filepath.Dir(c.loosePath(id))) // goes only if it is empty
	}
	return errors.Join(errs...)
}

// Prune deletes the store's objects that no pin reaches, but for young
// ones and what they reach. It does that once an hour at most. Nothing may be
// between receiving objects and pinning them.
func (s Store) Prune(ctx context.Context) error {
	if !s.PruneDue() {
		return nil
	}
	lock, err := lockDir(ctx, s.repo.Store)
	if err != nil {
		return err
	}
	defer lock.release()
	pins, err := s.Pins()
	if err != nil {
		return err
	}
	stored, err := s.contents()
	if err != nil {
		return err
	}
	roots := slices.Collect(maps.Values(pins))
	if slices.Contains(roots, "") {
		return nil // nobody knows what a garbled pin kept
	}
	var packs []pack
	for _, p := range stored.packs {
		if withinGrace(p.path + ".pack") {
			roots = slices.AppendSeq(roots, p.all)
		} else {
			packs = append(packs, p)
		}
	}
	var loose []string
	for _, id := range stored.loose() {
		if withinGrace(stored.loosePath(id)) {
			roots = append(roots, id)
		} else {
			loose = append(loose, id)
		}
	}
	if len(packs)+len(loose) == 0 {
		return s.finishPruning()
	}
	reached, err := s.reachable(ctx, append(roots, Without(s.worktree.Base)...))
	if Exited(err, 128) {
		return nil // a check that fails means keep
	} else if err != nil {
		return err
	}
	needed := make(map[string]bool, len(reached))
	for _, id := range reached {
		needed[id] = true
	}
	packs = slices.DeleteFunc(packs, func(p pack) bool {
		return !slices.ContainsFunc(slices.Collect(p.all), func(id string) bool { return !needed[id] })
	})
	if err := s.rewrite(ctx, stored, packs, loose, func(id string) bool { return needed[id] }); err != nil {
		return err
	}
	return s.finishPruning()
}

// PruneDue reports whether [Store.Prune] may find anything to delete.
func (s Store) PruneDue() bool {
	if s.repo.Store == "" || !exists(s.repo.Store) || !exists(s.repo.CommonDir) || withinGrace(s.prunedFile()) {
		return false
	}
	last, err := os.Stat(s.prunedFile())
	if err != nil {
		return true
	}
	dirs := []string{s.pinDir(), s.Objects(), filepath.Join(s.Objects(), "pack")}
	return slices.ContainsFunc(dirs, func(dir string) bool {
		info, err := os.Stat(dir)
		return err == nil && info.ModTime().After(last.ModTime().Add(-pruneGrace))
	})
}

func (s Store) prunedFile() string { return filepath.Join(s.repo.Store, "pruned") }

// finishPruning deletes what a killed git or berth left half written, and notes
// the time.
func (s Store) finishPruning() error {
	var errs []error
	for _, pattern := range []string{"objects/tmp_*", "objects/*/tmp_*"} {
		for _, name := range glob(s.repo.Store, pattern) {
			if path := filepath.Join(s.repo.Store, name); !withinGrace(path) {
				errs = append(errs, os.RemoveAll(path))
			}
		}
	}
	return errors.Join(append(errs, os.WriteFile(s.prunedFile(), []byte("\n"), 0o666))...)
}

func withinGrace(path string) bool {
	info, err := os.Stat(path)
	return err == nil && time.Since(info.ModTime()) < pruneGrace
}
