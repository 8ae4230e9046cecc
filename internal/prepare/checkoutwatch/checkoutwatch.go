// Package checkoutwatch watches the user's checkouts, so that making a workspace need
// not read one again to learn what is uncommitted there and what is to be
// carried. It only saves time: a checkout that is not followed, or whose watch
// has lost track, is read in full.
package checkoutwatch

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/prepare/carry"
	"github.com/berth/berth/internal/tree/scan"
)

const (
	// maxFollowed bounds the share of the user's inotify quota.
	maxFollowed = 2
	// maxNamed is how many changed paths git is asked about by name.
	maxNamed = 200
	// retryAfter spaces the attempts on a checkout with too many directories.
	retryAfter = time.Hour
)

// Set is the checkouts that are followed. The zero value has none, and it is
// safe for concurrent use.
type Set struct {
	mu sync.Mutex
	// checkouts has the one that was used last at its end.
	checkouts []*checkout
}

// checkout is the state of one that is followed.
type checkout struct {
	root, id string
	since    time.Time

	mu sync.Mutex
	// watcher is nil once it has lost track; overQuota, if that was because inotify had no more watches.
	watcher   *scan.Watcher
	overQuota bool
	// changes counts all events. Within counts those beneath each directory that
	// [Set.Stamp] was asked about.
	changes int
	within  map[string]int
	// dirty are the paths that have changed since git was asked, or nil for
	// too many.
	dirty []string

	// statusMu is held while git is asked, and guards uncommitted.
	statusMu    sync.Mutex
	uncommitted cached[[]string]
	// planMu is the same for the plan.
	planMu sync.Mutex
	plan   cached[carry.Plan]
}

// cached is a value that holds while its key stays the same. An empty key means none.
type cached[T any] struct {
	key   string
	value T
}

// Follow starts to watch a checkout, which takes a walk of its directories, and
// fills the caches.
func (s *Set) Follow(ctx context.Context, repo git.Repo, patterns []string) {
	if repo.Root == "" || repo.Sandboxed() {
		return
	}
	if c := s.find(repo.Root); c == nil || !c.poll() && c.worthRetrying() {
		c = &checkout{
			root: repo.Root, id: rand.Text(), since: time.Now(), watcher: scan.NewWatcher(repo.Root),
			within: map[string]int{},
		}
		c.watch("")
		s.add(c)
	}
	if s.find(repo.Root).poll() {
		// A failure comes up again for whoever needs the result.
		_, _ = s.Uncommitted(ctx, repo)
		_, _ = s.Find(ctx, repo, patterns)
	}
}

func (s *Set) find(root string) *checkout {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.checkouts, func(c *checkout) bool { return c.root == root })
	if i < 0 {
		return nil
	}
	c := s.checkouts[i]
	s.checkouts = append(slices.Delete(s.checkouts, i, i+1), c)
	return c
}

func (s *Set) add(c *checkout) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.checkouts, func(old *checkout) bool { return old.root == c.root })
	if i >= 0 || len(s.checkouts) == maxFollowed {
		i = max(i, 0)
		s.checkouts[i].close()
		s.checkouts = slices.Delete(s.checkouts, i, i+1)
	}
	s.checkouts = append(s.checkouts, c)
}

// Close gives up every watch.
func (s *Set) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.checkouts {
		c.close()
	}
	s.checkouts = nil
}

func (c *checkout) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stop()
}

func (c *checkout) stop() {
	c.watcher.Close()
	c.watcher = nil
}

func (c *checkout) worthRetrying() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.overQuota || time.Since(c.since) > retryAfter
}

// watch adds a directory before it lists it, so that nothing falls in between.
func (c *checkout) watch(dir string) {
	info, err := os.Lstat(filepath.Join(c.root, dir))
	if c.watcher == nil || err != nil || !info.IsDir() || path.Base(dir) == ".git" {
		return
	}
	if !c.watcher.Watch(dir) {
		c.overQuota = true
		c.stop()
		return
	}
	entries, _ := os.ReadDir(filepath.Join(c.root, dir)) // what berth cannot list, git cannot either
	for _, entry := range entries {
		if entry.IsDir() {
			c.watch(path.Join(dir, entry.Name()))
		}
	}
}

// poll reads the pending events, and reports whether none has been lost.
func (c *checkout) poll() bool {
	if c == nil {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	paths, ok := c.watcher.Changed()
	if !ok {
		c.stop()
	}
	for _, name := range paths {
		if name == ".git" {
			continue
		}
		c.watch(name)
		c.changes++
		for dir := range c.within {
			if subpath.Within(dir, name) || subpath.Within(name, dir) {
				c.within[dir]++
			}
		}
		affectsOthers := slices.Contains([]string{".gitignore", ".gitattributes", ".git"}, path.Base(name))
		if affectsOthers || len(c.dirty) > maxNamed {
			c.dirty = nil
		} else if c.dirty != nil {
			c.dirty = append(c.dirty, name)
		}
	}
	return c.watcher != nil
}

// Uncommitted is [git.Repo.Uncommitted], in order. Git is asked only about what
// has changed.
func (s *Set) Uncommitted(ctx context.Context, repo git.Repo) ([]string, error) {
	c := s.find(repo.Root)
	if !c.poll() {
		return repo.Uncommitted(ctx)
	}
	c.statusMu.Lock()
	defer c.statusMu.Unlock()
	c.mu.Lock()
	changed := c.dirty
	c.dirty = []string{}
	c.mu.Unlock()

	last, key := c.uncommitted, repo.StatusStamp(ctx)
	c.uncommitted = cached[[]string]{}
	inNested := func(name string) bool {
		return slices.ContainsFunc(last.value, func(old string) bool { return strings.HasPrefix(name, old+"/") })
	}
	if key == "" || key != last.key || changed == nil || slices.ContainsFunc(changed, inNested) {
		last.value, changed = nil, nil
	} else if len(changed) == 0 {
		c.uncommitted = last
		return last.value, nil
	}
	paths, err := repo.Uncommitted(ctx, changed...)
	if err != nil {
		return nil, err
	}
	for _, old := range last.value {
		if !subpath.WithinAny(changed, old) {
			paths = append(paths, old)
		}
	}
	slices.Sort(paths)
	c.uncommitted = cached[[]string]{key, slices.Compact(paths)}
	return c.uncommitted.value, nil
}

// Find is [carry.Find].
func (s *Set) Find(ctx context.Context, repo git.Repo, patterns []string) (plan carry.Plan, err error) {
	c, rules := s.find(repo.Root), repo.RulesStamp(ctx)
	if !c.poll() || rules == "" {
		return carry.Find(ctx, repo, patterns)
	}
	c.planMu.Lock()
	defer c.planMu.Unlock()
	c.mu.Lock()
	key := fmt.Sprintf("%d %q %q", c.changes, rules, patterns)
	c.mu.Unlock()
	if key != c.plan.key {
		plan, err = carry.Find(ctx, repo, patterns)
		if err != nil {
			return plan, err
		}
		c.plan = cached[carry.Plan]{key, plan}
	}
	plan = c.plan.value
	plan.Files, plan.Dependencies = slices.Clone(plan.Files), slices.Clone(plan.Dependencies)
	plan.Notes = slices.Clone(plan.Notes)
	return plan, nil
}

// Stamp returns a text that stays the same only while nothing changes in a
// plan's dependency directories, or "" when that cannot be told.
func (s *Set) Stamp(plan carry.Plan) string {
	c := s.find(plan.Root)
	if !c.poll() {
		return ""
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	stamp := c.id
	for _, dir := range plan.Dependencies {
		c.within[dir] += 0
		stamp += fmt.Sprintf(" %q %d", dir, c.within[dir])
	}
	return stamp
}
