package scan

import (
	"context"
	"maps"
	"slices"
	"sort"
	"strings"
	"sync"
	"time"

	"github.com/berth/berth/internal/tree/ignore"
)

const (
	// A tree with fewer paths is walked about as fast as its events are read,
	// and a user has only some 128 inotify instances.
	worthWatching = 512
	// A watcher that nobody has asked for this long gives its quota back.
	watchIdle = 10 * time.Minute
)

// Options say what to scan.
type Options struct {
	// Root is the tree's absolute path.
	Root string
	// Worktrees are the worktrees in it.
	Worktrees []Worktree
	// MaxFileSize is the size above which a file is skipped; zero for no limit.
	MaxFileSize int64
	// Rebuildable are globs of the directories that a set-up step makes.
	Rebuildable []string
	// Carried are paths that berth has copied in, and so can copy again.
	Carried []string
	// Whole holds caches and nested repositories' git directories like any other folder.
	Whole bool
	// Watches is the most directories to watch. Zero stands for a share of the
	// user's quota if the tree is large enough to gain; negative, for none.
	Watches int
	// Vacant says that no process has the tree, so that no file is mapped.
	Vacant bool
}

// Worktree is a git worktree. Its own .git is invisible to a scan.
type Worktree struct {
	// Path is "" for the root.
	Path string
	// Format is the repository's object format.
	Format string
	// Excludes is the text of the ignore rules that lie outside the tree.
	Excludes []byte
}

// Request is what may differ from one scan to the next.
type Request struct {
	// Walk looks at every path, whatever the watcher says.
	Walk bool
	// Partial takes Paths for all that a watcher would have heard of, with what
	// is beneath them. It starts none, so a later scan misses nothing.
	Partial bool
	Paths   []string
	// Tracked, when Retrack is set, replaces the list of files that git tracks
	// and the base lacks. Like the base's, they are followed even inside a
	// rebuildable directory.
	Tracked []string
	Retrack bool
	// Hold names files to read whatever their size, and to report whether or not
	// they have changed. Each then stays held until its content changes.
	Hold []string
}

// Scanner follows one tree. It is safe for concurrent use.
type Scanner struct {
	mu        sync.Mutex
	options   Options
	worktrees map[string]Worktree
	base      []Record
	tracked   map[string]bool
	hold      []string
	root      *node
	size      int
	buffer    []byte
	staging   string

	notifier *notifier
	idle     *time.Timer
	// unheard are paths whose changes the watcher may not hear of: directories
	// that it does not watch, and files with a second name.
	unheard map[string]bool
	// mapped are the files that were mapped for writing at the last scan.
	mapped []string
	// times is for [Scanner.TakeTimes].
	times Times
	// partial is true while a caller's paths stand in for the watcher.
	partial bool
}

// node is a path as it was last seen.
type node struct {
	Entry
	stamp uint64
	// modified is a file's time, or zero if it has not been read.
	modified int64
	// dir is set when the entry is a directory.
	dir *directory
}

type directory struct {
	// children is nil until it has been made from unread, which are the base's
	// records beneath the directory. Use entries.
	children map[string]*node
	unread   []Record
	// depth is the length of what their paths start with.
	depth int
	// scope is zero until listed is true.
	scope
	listed bool
	// stamp, unless zero, is one that the directory had when children were all
	// that was in it. While it keeps that, it need not be listed.
	stamp uint64
	// watch is zero when there is none.
	watch int
}

// scope is what a directory passes on to its entries.
type scope struct {
	rules   *ignore.Rules
	format  string
	ignored bool
	// cache is true in and beneath a directory that is proven to be one.
	cache bool
	// trackedOnly is true in and beneath a rebuildable directory: a part of a
	// cache in which git ignores everything.
	trackedOnly bool
}

// New returns a scanner that takes the tree to be base, which is sorted and
// holds what git tracks, with the records of since on top.
func New(options Options, base, since []Record) *Scanner {
	s := &Scanner{
		options: options, base: base, root: &node{}, size: len(base) + len(since),
		worktrees: map[string]Worktree{}, unheard: map[string]bool{}, buffer: make([]byte, 64<<10),
		staging: stagingDir(options.Root), times: Times{},
	}
	for _, worktree := range options.Worktrees {
		s.worktrees[worktree.Path] = worktree
	}
	s.root.set(Entry{Kind: Dir}, 0)
	s.root.dir.unread = base
	Sort(since)
	for _, r := range since {
		if parent := s.find(Parent(r.Path)); parent != nil && parent.dir != nil {
			parent.dir.put(baseName(r.Path), r.Entry, r.Stamp)
			parent.dir.stamp = 0
		}
	}
	return s
}

// entries makes the nodes of a directory only when it is first looked into.
func (d *directory) entries() map[string]*node {
	if d.children != nil {
		return d.children
	}
	d.children = map[string]*node{}
	for rest := d.unread; len(rest) > 0; {
		r := rest[0]
		name, _, deeper := strings.Cut(r.Path[d.depth:], "/")
		if !deeper {
			if n := d.put(name, r.Entry, r.Stamp); n != nil && n.dir != nil {
				n.stamp, n.dir.stamp = 0, r.Stamp
			}
			rest = rest[1:]
			continue
		}
		prefix := r.Path[:d.depth+len(name)+1]
		end := sort.Search(len(rest), func(i int) bool { return !strings.HasPrefix(rest[i].Path, prefix) })
		if n := d.children[name]; n != nil && n.dir != nil {
			n.dir.unread, n.dir.depth = rest[:end], len(prefix)
		}
		rest = rest[end:]
	}
	d.unread = nil
	return d.children
}

func (d *directory) put(name string, e Entry, stamp uint64) *node {
	if e.Kind == Absent {
		delete(d.entries(), name)
		return nil
	}
	n := d.entries()[name]
	if n == nil {
		n = &node{}
		d.children[name] = n
	}
	n.set(e, stamp)
	return n
}

func (n *node) set(e Entry, stamp uint64) {
	n.Entry, n.stamp = e, stamp
	if e.Kind != Dir {
		n.dir = nil
	} else if n.dir == nil {
		n.dir = &directory{}
	}
}

func (s *Scanner) find(path string) *node {
	n := s.root
	if path == "" {
		return n
	}
	for name := range strings.SplitSeq(path, "/") {
		if n == nil || n.dir == nil {
			return nil
		}
		n = n.dir.entries()[name]
	}
	return n
}

// Scan returns a record of each path whose entry or stamp is not what it was.
// When a directory has gone, all that was in it is listed as absent. After an
// error the scanner has to be replaced, for it has noted changes that its
// caller has not.
func (s *Scanner) Scan(ctx context.Context, request Request) ([]Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	root, err := openRoot(s.options.Root)
	if err != nil {
		return nil, err
	}
	defer root.close()
	hints, unwatched := s.hints(request)
	w := walk{Scanner: s, ctx: ctx, now: time.Now()}
	if st, err := root.lstat("."); err == nil && KeepsTimes(s.options.Root) {
		w.timed = &st
	}
	if hints.deep && !unwatched {
		w.prescan(root, hints)
	}
	w.inside(root, "", s.root, scope{}, hints)
	if w.newLink && !hints.deep {
		// A write through a new name also changed the file's older names.
		w.inside(root, "", s.root, scope{}, &hint{deep: true})
	}
	// A mapping can be written to again without a trace in the stat data.
	for _, path := range s.mapped {
		if n := s.find(path); n != nil && n.stamp != 0 {
			n.stamp = 0
			w.changes = append(w.changes, Record{Path: path, Entry: n.Entry})
		}
	}
	for _, path := range s.hold {
		if n := s.find(path); n != nil {
			w.changes = append(w.changes, Record{Path: path, Entry: n.Entry, Stamp: n.stamp})
		}
	}
	return w.changes, w.err
}

// hints returns where a scan has to look, and whether it has to enter every
// directory to see that it is watched.
func (s *Scanner) hints(request Request) (hints *hint, unwatched bool) {
	hints = &hint{}
	if request.Retrack {
		s.retrack(request.Tracked, hints)
	}
	before := s.mapped
	if !s.options.Vacant {
		s.mapped = mappedFiles(s.options.Root)
	}
	s.hold = request.Hold
	for _, path := range slices.Concat(before, s.mapped, s.hold) {
		hints.add(path).written = true
	}
	s.partial = request.Partial && s.notifier == nil
	if s.partial {
		hints.deep = request.Walk
		for _, path := range slices.AppendSeq(request.Paths, maps.Keys(s.unheard)) {
			hints.add(path).deep = true
		}
		// The base does not say which of its directories are skipped.
		for i := 0; i < len(s.base) && !s.root.dir.listed; i++ {
			if r := &s.base[i]; r.Kind == Dir && s.mayBeCache(r.Path, nil) {
				hints.add(r.Path)
			}
		}
		return hints, false
	}
	if s.notifier == nil {
		hints.deep = true
		if s.options.Watches > 0 || s.options.Watches == 0 && s.size >= worthWatching {
			s.notifier = newNotifier(s.options.Root, s.options.Watches)
		}
	}
	if s.notifier == nil {
		return hints, false
	}
	s.notifier.drain(hints)
	unwatched, hints.deep = hints.deep, hints.deep || request.Walk
	for path := range s.unheard {
		hints.add(path).deep = true
	}
	if s.idle == nil {
		s.idle = time.AfterFunc(watchIdle, s.Close)
	}
	s.idle.Reset(watchIdle)
	return hints, unwatched
}

func (s *Scanner) retrack(files []string, hints *hint) {
	before := s.tracked
	s.tracked = map[string]bool{}
	for _, path := range files {
		for ; path != "" && !s.tracked[path]; path = Parent(path) {
			s.tracked[path] = true
			if !before[path] {
				hints.add(path)
			}
		}
	}
	for path := range before {
		if !s.tracked[path] {
			hints.add(path)
		}
	}
}

// Close gives up the watcher. A later scan starts another.
func (s *Scanner) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.notifier != nil {
		s.idle.Stop()
		s.notifier.close()
		s.notifier = nil
	}
}

// hint is a tree of the paths to look at.
type hint struct {
	// deep covers everything beneath the path.
	deep bool
	// written distrusts a file's stamp.
	written  bool
	children map[string]*hint
}

func (h *hint) add(path string) *hint {
	if path == "" {
		return h
	}
	for name := range strings.SplitSeq(path, "/") {
		if h.children == nil {
			h.children = map[string]*hint{}
		}
		if h.children[name] == nil {
			h.children[name] = &hint{}
		}
		h = h.children[name]
	}
	return h
}
