package scan

import (
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/base/confined"
	"github.com/berth/berth/internal/base/stamp"
)

// maxIgnoreFile is as much of a .gitignore as is read.
const maxIgnoreFile = 4 << 20

// walk is one scan.
type walk struct {
	*Scanner
	ctx     context.Context
	now     time.Time
	changes []Record
	// newLink is true once a file has turned up that has other names.
	newLink bool
	// timed is the root, if the times of its file system can be relied on.
	timed *unix.Stat_t
	err   error
}

// inside looks at the entries of an open directory that the hint names, and
// reports whether the directory is one that can be rebuilt.
func (w *walk) inside(f folder, path string, n *node, outer scope, h *hint) (skip Skip) {
	if w.err == nil {
		w.err = w.ctx.Err()
	}
	if w.err != nil {
		return n.Skip
	}
	hinted := !h.deep && !slices.ContainsFunc(markers, func(name string) bool { return h.children[name] != nil })
	// A cache that was being replaced as it was scanned had no manifest beside it.
	undecided := baseName(path) == bytecodeDir || n.Skip != Rebuildable && w.options.MayBeCache(path)
	if hinted && n.dir.listed && !undecided {
		w.visitHinted(f, path, n.dir, h)
		return n.Skip
	}

	// Watching comes before listing, so that nothing falls between the two.
	w.watch(path, n.dir)
	names, listing, err := w.list(f, n.dir, w.buffer)
	if err != nil && !gone(err) {
		return w.unreadable(path, err)
	}
	n.dir.scope = w.scopeOf(f, path, names, outer)
	if n.dir.trackedOnly && !outer.trackedOnly {
		skip = Rebuildable
	}
	hinted = hinted && skip == n.Skip
	n.dir.listed = true
	if hinted {
		w.visitHinted(f, path, n.dir, h)
		return skip
	}
	n.dir.stamp = listing
	if n.dir.trackedOnly {
		n.dir.stamp = 0
	}
	found := 0
	for _, name := range names {
		if w.visit(f, join(path, name), n.dir, h.children[name], true) {
			found++
		}
	}
	if found < len(n.dir.entries()) {
		for _, name := range n.dir.lacking(names) {
			w.record(n.dir, join(path, name), Entry{}, 0)
		}
	}
	return skip
}

// lacking returns the entries that are not among some names, which it sorts.
func (d *directory) lacking(names []string) (gone []string) {
	slices.Sort(names)
	for name := range d.entries() {
		if _, listed := slices.BinarySearch(names, name); !listed {
			gone = append(gone, name)
		}
	}
	return gone
}

// list names what is in a directory, with a stamp that verifies that or zero.
// It has to look at the directory after its watch has been set.
func (w *walk) list(f folder, d *directory, buffer []byte) (names []string, listing uint64, err error) {
	var st unix.Stat_t
	if w.timed != nil && unix.Fstat(f.fd, &st) == nil && st.Dev == w.timed.Dev {
		listing = stamp.Settled(&st, w.now)
	}
	if listing != 0 && listing == d.stamp {
		return slices.AppendSeq(make([]string, 0, len(d.entries())), maps.Keys(d.entries())), listing, nil
	}
	names, err = f.names(buffer)
	return names, listing, err
}

func (w *walk) visitHinted(f folder, path string, d *directory, h *hint) {
	for name, inner := range h.children {
		w.visit(f, join(path, name), d, inner, false)
		for _, built := range builtFrom(name) {
			if d.entries()[built] != nil {
				w.visit(f, join(path, built), d, nil, true)
			}
		}
	}
}

// markers are the files that decide what is scanned around them.
var markers = append([]string{".gitignore", cacheTag, venvMarker}, installMarkers...)

func (w *walk) scopeOf(f folder, path string, names []string, outer scope) scope {
	s := outer
	worktree, isWorktree := w.worktrees[path]
	if isWorktree {
		s = scope{format: worktree.Format}
		s.rules = s.rules.With(path, worktree.Excludes)
	} else if path != "" && !s.ignored {
		s.ignored = s.rules.Match(path, true)
	}
	if !s.ignored && slices.Contains(names, ".gitignore") {
		if file, _, err := f.openFile(".gitignore"); err == nil {
			text, err := io.ReadAll(io.LimitReader(file, maxIgnoreFile+1))
			_ = file.Close()
			if err != nil || len(text) > maxIgnoreFile {
				text = []byte("!*") // the part that was not read may take any file back in
			}
			s.rules = s.rules.With(path, text)
		}
	}
	if !isWorktree && path != "" && !s.trackedOnly {
		s.cache = s.cache || w.isCache(f, path, names)
		// A virtualenv ignores itself from within, and some people write
		// target/* for target/.
		s.trackedOnly = s.cache && (s.ignored || s.rules.MatchAll(path))
	}
	return s
}

// visit brings one entry of a directory up to date, and reports whether it is
// there. The hint is nil only when deep is true.
func (w *walk) visit(f folder, path string, parent *directory, h *hint, deep bool) bool {
	name := baseName(path)
	if _, isWorktree := w.worktrees[Parent(path)]; name == ".git" && isWorktree || path == w.staging {
		return false
	}
	var st unix.Stat_t
	err := error(unix.ENOENT)
	if !parent.trackedOnly || w.tracked[path] || Find(w.base, path).Kind != Absent {
		st, err = f.lstat(name)
	}
	e, known := outline(&st), parent.entries()[name]
	var seen uint64
	switch {
	case err != nil:
	case name == ".git" && !w.options.Whole:
		e = Entry{Kind: e.Kind, Skip: Repository}
	case e.Kind == Dir:
		err = w.descend(f, path, &st, parent, h, deep)
		if err == nil {
			return true
		}
	case e.Kind == Link:
		e.Content, err = confined.ReadlinkAt(f.fd, name)
	case e.Kind == File:
		w.noteLinks(path, st.Nlink > 1)
		seen = stamp.Settled(&st, w.now)
		if known != nil && known.stamp == stamp.Of(&st) && (h == nil || !h.written) {
			return true
		}
		e, err = w.describe(f, path, e, parent.format)
	}
	if gone(err) || errors.Is(err, unix.EINVAL) { // EINVAL: no longer a link
		e, seen = Entry{}, 0
	} else if err != nil {
		e, seen = Entry{Kind: e.Kind, Skip: w.unreadable(path, err)}, 0
	}
	w.noteTime(w.record(parent, path, e, seen), path, &st)
	return e.Kind != Absent
}

func (w *walk) descend(f folder, path string, st *unix.Stat_t, parent *directory, h *hint, deep bool) error {
	inner, err := f.open(baseName(path), st, mayList, unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer inner.close()
	if h == nil {
		h = &hint{}
	}
	n := parent.entries()[baseName(path)]
	if n == nil || n.dir == nil {
		n, deep = w.record(parent, path, Entry{Kind: Dir, Skip: Unreadable}, 0), true
	}
	h.deep = h.deep || deep || n.Skip == Unreadable
	e := outline(st)
	if skip := w.inside(inner, path, n, parent.scope, h); skip != Held {
		e = Entry{Kind: Dir, Skip: skip}
	}
	w.record(parent, path, e, 0)
	return nil
}

// describe completes a file's entry. A file over the limit is still read when
// it may be the base's own or one that is held already, which costs no space.
func (s *Scanner) describe(f folder, path string, e Entry, format string) (_ Entry, err error) {
	if s.options.MaxFileSize <= 0 || e.Size <= s.options.MaxFileSize || slices.Contains(s.hold, path) {
		e.Content, err = f.hash(baseName(path), format, e.Size, s.buffer)
		return e, err
	}
	held := []Entry{Find(s.base, path).Entry}
	if n := s.find(path); n != nil {
		held = append(held, n.Entry)
	}
	if slices.ContainsFunc(held, func(h Entry) bool { return h.Size == e.Size }) {
		e.Content, err = f.hash(baseName(path), format, e.Size, s.buffer)
	}
	if e.Content == "" || !slices.ContainsFunc(held, func(h Entry) bool { return h.Content == e.Content }) {
		e = Entry{Kind: File, Skip: TooLarge}
	}
	return e, err
}

// unreadable skips a path that permissions keep closed. Any other failure,
// such as a disk's, ends the scan.
func (w *walk) unreadable(path string, err error) Skip {
	if !errors.Is(err, os.ErrPermission) && w.err == nil {
		w.err = &os.PathError{Op: "scan", Path: path, Err: err}
	}
	return Unreadable
}

// record notes what is at a path now.
func (w *walk) record(parent *directory, path string, e Entry, seen uint64) *node {
	n := parent.entries()[baseName(path)]
	if n == nil && e.Kind == Absent || n != nil && n.Entry == e && n.stamp == seen {
		return n
	}
	if n != nil && n.dir != nil && (e.Kind != Dir || e.Skip == Repository) {
		for name := range n.dir.entries() {
			w.record(n.dir, join(path, name), Entry{}, 0)
		}
		if w.notifier != nil {
			w.notifier.remove(n.dir.watch, path)
		}
	}
	if n == nil {
		w.size++
	} else if e.Kind == Absent {
		w.size--
		delete(w.unheard, path)
	}
	w.changes = append(w.changes, Record{Path: path, Entry: e, Stamp: seen})
	return parent.put(baseName(path), e, seen)
}

func (w *walk) noteLinks(path string, linked bool) {
	if !linked {
		delete(w.unheard, path)
	} else if (w.notifier != nil || w.partial) && !w.unheard[path] {
		w.unheard[path], w.newLink = true, true
	}
}

func (w *walk) watch(path string, d *directory) {
	if w.notifier == nil {
		return
	}
	d.watch = w.notifier.add(filepath.Join(w.options.Root, path), path, d.watch)
	if d.watch == 0 {
		w.unheard[path] = true
	} else {
		delete(w.unheard, path)
	}
}
