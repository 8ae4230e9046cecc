// Package lookout watches the user's checkouts, so that making a workspace need
// not read one again to learn what is uncommitted there and what is to be
// carried. It only saves time: a checkout that is not followed, or whose watch
// has lost track, is read in full.
package lookout

import (
	"context"
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/prepare/carry"
	"github.com/berth/berth/internal/tree/scan"
)

const (
	// mostFollowed bounds the share of the user's inotify quota.
	mostFollowed = 2
	// mostAsked is how many changed paths git is asked about by name.
	mostAsked = 200
	// retryAfter spaces the attempts on a checkout with too many directories.
	retryAfter = time.Hour
)

// Set is the checkouts that are followed. The zero value has none, and it is
// safe for concurrent use.
type Set struct {
	mu sync.Mutex
	// posts has the one that was used last at its end.
	posts []*post
}

// post follows one checkout.
type post struct {
	root, id string
	since    time.Time

	mu sync.Mutex
	// sentry is nil once it has lost track; crowded, if that was for want of watches.
	sentry  *scan.Watcher
	crowded bool
	// changes counts all that have been heard of, and within those in each
	// directory that has been stamped.
	changes int
	within  map[string]int
	// unasked are the paths that have changed since git was asked, or nil for
	// too many.
	unasked []string

	// asking is held while git is asked, and guards the answer.
	asking      sync.Mutex
	uncommitted answer[[]string]
	// finding is the same for the plan.
	finding sync.Mutex
	plan    answer[carry.Plan]
}

// answer holds for as long as the question is the same. An empty one is none.
type answer[T any] struct {
	question string
	value    T
}

// Follow starts to watch a checkout, which takes a walk of its directories, and
// gets the answers that will be wanted.
func (s *Set) Follow(ctx context.Context, repo git.Repo, patterns []string) {
	if repo.Root == "" || repo.Sandboxed() {
		return
	}
	if p := s.find(repo.Root); p == nil || !p.listen() && p.worthRetrying() {
		p = &post{root: repo.Root, id: rand.Text(), since: time.Now(), sentry: scan.NewWatcher(repo.Root), within: map[string]int{}}
		p.watch("")
		s.add(p)
	}
	if s.find(repo.Root).listen() {
		// Whoever needs an answer gets the failure too.
		_, _ = s.Uncommitted(ctx, repo)
		_, _ = s.Find(ctx, repo, patterns)
	}
}

func (s *Set) find(root string) *post {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.posts, func(p *post) bool { return p.root == root })
	if i < 0 {
		return nil
	}
	p := s.posts[i]
	s.posts = append(slices.Delete(s.posts, i, i+1), p)
	return p
}

func (s *Set) add(p *post) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.posts, func(old *post) bool { return old.root == p.root })
	if i >= 0 || len(s.posts) == mostFollowed {
		i = max(i, 0)
		s.posts[i].close()
		s.posts = slices.Delete(s.posts, i, i+1)
	}
	s.posts = append(s.posts, p)
}

// Close gives up every watch.
func (s *Set) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.posts {
		p.close()
	}
	s.posts = nil
}

func (p *post) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stop()
}

func (p *post) stop() {
	p.sentry.Close()
	p.sentry = nil
}

func (p *post) worthRetrying() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.crowded || time.Since(p.since) > retryAfter
}

// watch adds a directory before it lists it, so that nothing falls in between.
func (p *post) watch(dir string) {
	if info, err := os.Lstat(filepath.Join(p.root, dir)); p.sentry == nil || err != nil || !info.IsDir() || path.Base(dir) == ".git" {
		return
	}
	if !p.sentry.Watch(dir) {
		p.crowded = true
		p.stop()
		return
	}
	entries, _ := fs.ReadDir(os.DirFS(filepath.Join(p.root, dir)), ".") // what berth cannot list, git cannot either
	for _, entry := range entries {
		if entry.IsDir() {
			p.watch(path.Join(dir, entry.Name()))
		}
	}
}

// listen takes in what has happened, and reports whether that is all of it.
func (p *post) listen() bool {
	if p == nil {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	paths, ok := p.sentry.Changed()
	if !ok {
		p.stop()
	}
	for _, name := range paths {
		if name == ".git" {
			continue
		}
		p.watch(name)
		p.changes++
		for dir := range p.within {
			if beneath(name, dir) || beneath(dir, name) {
				p.within[dir]++
			}
		}
		// These decide what git makes of other paths.
		if base := path.Base(name); base == ".gitignore" || base == ".gitattributes" || base == ".git" || len(p.unasked) > mostAsked {
			p.unasked = nil
		} else if p.unasked != nil {
			p.unasked = append(p.unasked, name)
		}
	}
	return p.sentry != nil
}

func beneath(name, dir string) bool { return name == dir || strings.HasPrefix(name, dir+"/") }

// Uncommitted is [git.Repo.Uncommitted], in order. Git is asked only about what
// has changed.
func (s *Set) Uncommitted(ctx context.Context, repo git.Repo) ([]string, error) {
	p := s.find(repo.Root)
	if !p.listen() {
		return repo.Uncommitted(ctx)
	}
	p.asking.Lock()
	defer p.asking.Unlock()
	p.mu.Lock()
	changed := p.unasked
	p.unasked = []string{}
	p.mu.Unlock()

	last, question := p.uncommitted, repo.StatusStamp(ctx)
	p.uncommitted = answer[[]string]{}
	inNested := func(name string) bool {
		return slices.ContainsFunc(last.value, func(old string) bool { return strings.HasPrefix(name, old+"/") })
	}
	if question == "" || question != last.question || changed == nil || slices.ContainsFunc(changed, inNested) {
		last.value, changed = nil, nil
	} else if len(changed) == 0 {
		p.uncommitted = last
		return last.value, nil
	}
	paths, err := repo.Uncommitted(ctx, changed...)
	if err != nil {
		return nil, err
	}
	for _, old := range last.value {
		if !slices.ContainsFunc(changed, func(name string) bool { return beneath(old, name) }) {
			paths = append(paths, old)
		}
	}
	slices.Sort(paths)
	p.uncommitted = answer[[]string]{question, slices.Compact(paths)}
	return p.uncommitted.value, nil
}

// Find is [carry.Find].
func (s *Set) Find(ctx context.Context, repo git.Repo, patterns []string) (plan carry.Plan, err error) {
	p, rules := s.find(repo.Root), repo.RulesStamp(ctx)
	if !p.listen() || rules == "" {
		return carry.Find(ctx, repo, patterns)
	}
	p.finding.Lock()
	defer p.finding.Unlock()
	p.mu.Lock()
	question := fmt.Sprintf("%d %q %q", p.changes, rules, patterns)
	p.mu.Unlock()
	if question != p.plan.question {
		if plan, err = carry.Find(ctx, repo, patterns); err != nil {
			return plan, err
		}
		p.plan = answer[carry.Plan]{question, plan}
	}
	plan = p.plan.value
	plan.Files, plan.Dependencies, plan.Notes = slices.Clone(plan.Files), slices.Clone(plan.Dependencies), slices.Clone(plan.Notes)
	return plan, nil
}

// Stamp returns a text that stays the same only while nothing changes in a
// plan's dependency directories, or "" when that cannot be told.
func (s *Set) Stamp(plan carry.Plan) string {
	p := s.find(plan.Root)
	if !p.listen() {
		return ""
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	stamp := p.id
	for _, dir := range plan.Dependencies {
		p.within[dir] += 0
		stamp += fmt.Sprintf(" %q %d", dir, p.within[dir])
	}
	return stamp
}
