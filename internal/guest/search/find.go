// Package search finds files by name and by content, in the guest.
//
// A search has two stages. The first lists the files that match; ripgrep does
// it where it is installed, and [Find] otherwise. The second, [Lines], reads
// only as many of them as one page of results takes. So the order, the limits
// and the form of a result do not depend on who did the first.
package search

import (
	"context"
	"io"
	"io/fs"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/guest/workfile"
	"github.com/berth/berth/internal/tree/ignore"
)

// MaxFiles bounds the files that one search lists.
const MaxFiles = 100_000

const (
	maxNameBytes = 24 << 20
	maxSkipped   = 8
)

// Filter selects files by their canonical paths, relative to the tree.
type Filter struct {
	// Dir is where to look. If git ignores it, all of it is searched, since it
	// was asked for by name.
	Dir string
	// A file must match one of Globs, if there are any, and none of Except.
	// Both are relative to Dir.
	Globs, Except []string
	// Names, if set, are patterns of which its base name must match one.
	Names []string
	// Hidden are absolute patterns for paths that must not show in any way.
	// Root is the tree's absolute path.
	Hidden []string
	Root   string
}

func matchAny(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool { return doublestar.MatchUnvalidated(glob, name) })
}

// Hides reports whether a path, or a directory above it, is hidden.
func (f Filter) Hides(rel string) bool {
	for at := path.Join(f.Root, rel); len(f.Hidden) > 0; at = path.Dir(at) {
		if matchAny(f.Hidden, at) {
			return true
		} else if len(at) <= 1 {
			break
		}
	}
	return false
}

func (f Filter) inner(rel string) string { return strings.TrimPrefix(rel, f.Dir+"/") }

// Accepts reports whether a file passes the filter.
func (f Filter) Accepts(rel string) bool {
	return (f.Names == nil || matchAny(f.Names, path.Base(rel))) &&
		(f.Globs == nil || matchAny(f.Globs, f.inner(rel))) && !matchAny(f.Except, f.inner(rel)) && !f.Hides(rel)
}

// reaches reports whether a directory can hold a file that passes.
func (f Filter) reaches(dir string) bool {
	depth := strings.Count(f.inner(dir), "/") + 1
	return !f.Hides(dir) && (f.Globs == nil || slices.ContainsFunc(f.Globs, func(glob string) bool {
		return strings.Contains(glob, "**") || strings.Count(glob, "/") >= depth
	}))
}

// Query asks for the files that pass a filter and, if Pattern is set, match it.
type Query struct {
	Filter
	Pattern *Pattern
	// Survey looks at no file, and reports only what is ignored at the top.
	Survey bool
}

// Found is the answer to a [Query].
type Found struct {
	// Files are sorted. Overflow says that there were more than MaxFiles.
	Files    []string
	Overflow bool
	// Skipped names the first few of the Ignored paths that were passed over.
	Skipped []string
	Ignored int
	// Unruled says that Dir is itself ignored, so that no ignore rule applied.
	Unruled bool
}

// Find walks a tree in parallel. It follows no link and never enters .git.
func Find(ctx context.Context, tree workfile.Tree, q Query) (Found, error) {
	w := &walk{ctx: ctx, query: q, idle: make(chan *scanner, runtime.GOMAXPROCS(0))}
	var m *matcher
	if q.Pattern != nil {
		var err error
		if m, err = compile(*q.Pattern); err != nil {
			return Found{}, err
		}
	}
	for range cap(w.idle) {
		w.idle <- &scanner{matcher: m}
	}
	var rules *ignore.Rules
	if q.Dir != "." {
		rules, w.found.Unruled = rulesAbove(tree, q.Dir)
	}
	dir, err := tree.Sub(q.Dir)
	if err != nil {
		return Found{}, err
	}
	s := <-w.idle
	w.visit(dir, q.Dir, rules, s)
	w.idle <- s
	w.group.Wait()
	slices.Sort(w.found.Files)
	return w.found, ctx.Err()
}

// rulesAbove returns the rules that reach a directory, and whether they ignore it.
func rulesAbove(tree workfile.Tree, target string) (rules *ignore.Rules, ignored bool) {
	at := "."
	for name := range strings.SplitSeq(target, "/") {
		if dir, err := tree.Sub(at); err == nil {
			rules = rulesIn(dir, at, rules)
			_ = dir.Close()
		}
		if at = path.Join(at, name); rules.Match(at, true) {
			return nil, true
		}
	}
	return rules, false
}

// rulesIn adds a directory's own rules. Those of an outer repository end at an
// inner one.
func rulesIn(dir workfile.Tree, rel string, rules *ignore.Rules) *ignore.Rules {
	if unix.Fstatat(dir.FD(), ".git", new(unix.Stat_t), unix.AT_SYMLINK_NOFOLLOW) == nil {
		rules = nil
	}
	file, _, err := dir.Open(".gitignore")
	if err != nil {
		return rules
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, 1<<20))
	return rules.With(rel, text)
}

type walk struct {
	ctx   context.Context //nolint:containedctx // a walk is one call
	query Query
	idle  chan *scanner
	group sync.WaitGroup

	mu    sync.Mutex
	found Found
	bytes int
}

func (w *walk) visit(dir workfile.Tree, rel string, rules *ignore.Rules, s *scanner) {
	defer dir.Close()
	entries, _ := dir.Entries() // like ripgrep, it searches what it can read
	if !w.found.Unruled && slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == ".git" || e.Name() == ".gitignore" }) {
		rules = rulesIn(dir, rel, rules)
	}
	prefix, fd := strings.TrimPrefix(rel+"/", "./"), dir.FD()
	for _, entry := range entries {
		name, isDir := prefix+entry.Name(), entry.IsDir()
		switch {
		case w.ctx.Err() != nil:
			return
		case entry.Name() == ".git", isDir && !w.query.reaches(name), !isDir && !w.query.Accepts(name):
		case rules.Match(name, isDir):
			w.skip(name, isDir)
		case w.query.Survey:
		case isDir:
			w.descend(dir, entry.Name(), name, rules, s)
		case s.matcher == nil:
			w.add(name)
		case entry.Type().IsRegular():
			if file, err := workfile.OpenAt(fd, entry.Name(), unix.O_RDONLY); err == nil {
				if s.contains(w.ctx, file) {
					w.add(name)
				}
				_ = unix.Close(file)
			}
		}
	}
}

// descend hands a directory to an idle worker, or walks it itself.
func (w *walk) descend(parent workfile.Tree, base, rel string, rules *ignore.Rules, s *scanner) {
	dir, err := parent.Sub(base)
	if err != nil {
		return
	}
	select {
	case helper := <-w.idle:
		w.group.Go(func() {
			w.visit(dir, rel, rules, helper)
			w.idle <- helper
		})
	default:
		w.visit(dir, rel, rules, s)
	}
}

func (w *walk) add(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.bytes += len(name); len(w.found.Files) == MaxFiles || w.bytes > maxNameBytes {
		w.found.Overflow = true
		return
	}
	w.found.Files = append(w.found.Files, name)
}

func (w *walk) skip(name string, isDir bool) {
	if isDir {
		name += "/"
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.found.Ignored++
	w.found.Skipped = append(w.found.Skipped, name)
	slices.Sort(w.found.Skipped)
	w.found.Skipped = w.found.Skipped[:min(len(w.found.Skipped), maxSkipped)]
}
