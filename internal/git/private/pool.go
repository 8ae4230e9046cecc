package private

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/berth/berth/internal/base/atomicfile"
	"github.com/berth/berth/internal/git"
)

// maxPoolPacks is how many packs a pool gathers before all but the largest are combined.
const maxPoolPacks = 32

// pool is a copy of the history that all of a repository's workspaces may see, so that
// each need not be sent its own. It only grows, and a sandbox is shown only objects/:
//
//	objects/   packs of what the repository's ordinary branches and tags have reached
//	tips       objects that it holds with all that they reach
type pool struct{ *transfer }

func poolObjects(w git.Worktree) string { return filepath.Join(w.Pool, "objects") }

// openPool makes a pool's directory, and dates it to keep it from being collected.
func openPool(w git.Worktree) error {
	if err := os.MkdirAll(poolObjects(w), 0o777); err != nil {
		return err
	}
	return os.Chtimes(w.Pool, time.Time{}, time.Now())
}

// DeletePool deletes a pool that nothing borrows. Its tips go first, so that what a crash
// leaves is filled again before it is used.
func DeletePool(dir string) error {
	if err := os.RemoveAll(filepath.Join(dir, "tips")); err != nil {
		return err
	}
	return os.RemoveAll(dir)
}

func (p pool) packDir() string { return filepath.Join(poolObjects(p.Worktree), "pack") }

// tips is empty unless the sandbox borrows the pool.
func (p pool) tips() []string {
	if !p.pooled() {
		return nil
	}
	list, _ := os.ReadFile(filepath.Join(p.Pool, "tips"))
	return strings.Fields(string(list))
}

// add copies in objects with all that they reach. Cut short, it has only wasted room.
func (p pool) add(ctx context.Context, tips []string) error {
	tips = slices.Compact(slices.Sorted(slices.Values(tips)))
	if slices.Equal(tips, p.tips()) {
		return nil
	}
	if err := os.MkdirAll(p.packDir(), 0o777); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(p.Pool, "lock"))
	defer lock.Close()
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return err
	}
	if err := p.pack(ctx, slices.Concat(tips, git.Without(p.tips()...)), p.admit); err != nil {
		return err
	}
	err := atomicfile.Copy(filepath.Join(p.Pool, "tips"), git.Lines(tips), atomicfile.Options{Perm: 0o600})
	if err != nil {
		return err
	}
	return p.combine(ctx)
}

// admit takes a pack in. Its index comes last, because git goes by that.
func (p pool) admit(dir, name string) error {
	if err := p.markPromised(filepath.Join(p.packDir(), name)); err != nil {
		return err
	}
	return git.LinkAll(dir, p.packDir(), name+".pack", name+".idx")
}

func (p pool) markPromised(pack string) error {
	if !p.Sources.Partial {
		return nil
	}
	return os.WriteFile(pack+".promisor", nil, 0o644)
}

// combine keeps git inside quick. One that misses a deleted pack looks again, as after a git gc.
func (p pool) combine(ctx context.Context) error {
	entries, err := os.ReadDir(p.packDir())
	sizes := map[string]int64{}
	var packs []string
	for _, entry := range entries {
		name, indexed := strings.CutSuffix(entry.Name(), ".idx")
		if info, err := os.Stat(filepath.Join(p.packDir(), name+".pack")); indexed && err == nil {
			packs, sizes[name+".pack"] = append(packs, name+".pack"), info.Size()
		}
	}
	if err != nil || len(packs) <= maxPoolPacks {
		return err
	}
	slices.SortFunc(packs, func(a, b string) int { return cmp.Compare(sizes[b], sizes[a]) })
	packs = packs[1:]
	prefix := filepath.Join(p.packDir(), "pack")
	sum, err := p.git().WithEnv("GIT_OBJECT_DIRECTORY="+poolObjects(p.Worktree)).WithLines(packs...).
		Line(ctx, "-c", "pack.packSizeLimit=0", "pack-objects", "-q", "--stdin-packs", "--delta-base-offset", prefix)
	if err == nil {
		err = p.markPromised(prefix + "-" + sum)
	}
	for _, pack := range packs {
		for _, suffix := range []string{".idx", ".pack", ".rev", ".promisor"} {
			if name := strings.TrimSuffix(pack, ".pack"); err == nil && name != "pack-"+sum {
				err = os.RemoveAll(filepath.Join(p.packDir(), name+suffix))
			}
		}
	}
	return err
}
