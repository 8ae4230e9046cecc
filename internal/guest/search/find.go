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

	"github.com/berth/berth/internal/base/confined"
	"github.com/berth/berth/internal/guest/workfile"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/tree/ignore"
)

// MaxFiles bounds the files that one search lists.
const MaxFiles = 100_000

const (
	maxNameBytes = 24 << 20
	maxSkipped   = 8
)

func matchAny(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool { return doublestar.MatchUnvalidated(glob, name) })
}

// Hides reports whether a path, or a directory above it, is hidden.
func Hides(f wire.Filter, rel string) bool {
	for at := path.Join(f.Root, rel); len(f.Hidden) > 0; at = path.Dir(at) {
		if matchAny(f.Hidden, at) {
			return true
		} else if len(at) <= 1 {
			break
		}
	}
	return false
}

func inner(f wire.Filter, rel string) string { return strings.TrimPrefix(rel, f.Dir+"/") }

// Accepts reports whether a file passes the filter.
func Accepts(f wire.Filter, rel string) bool {
	return (f.Names == nil || matchAny(f.Names, path.Base(rel))) &&
		(f.Globs == nil || matchAny(f.Globs, inner(f, rel))) && !matchAny(f.Except, inner(f, rel)) && !Hides(f, rel)
}

// reaches reports whether a directory can hold a file that passes.
func reaches(f wire.Filter, dir string) bool {
	depth := strings.Count(inner(f, dir), "/") + 1
	return !Hides(f, dir) && (f.Globs == nil || slices.ContainsFunc(f.Globs, func(glob string) bool {
		return strings.Contains(glob, "**") || strings.Count(glob, "/") >= depth
	}))
}

// Find walks a tree in parallel. It follows no link and never enters .git.
func Find(ctx context.Context, tree workfile.Tree, q wire.Query) (wire.Found, error) {
	w := &walk{ctx: ctx, query: q, idle: make(chan *scanner, runtime.GOMAXPROCS(0))}
	var m *matcher
	if q.Pattern != nil {
		var err error
		m, err = compile(*q.Pattern)
		if err != nil {
			return wire.Found{}, err
		}
	}
	for range cap(w.idle) {
		w.idle <- &scanner{matcher: m}
	}
	var rules *ignore.Rules
	if q.Dir != "." {
		rules, w.found.DirIgnored = rulesAbove(tree, q.Dir)
	}
	dir, err := tree.Sub(q.Dir)
	if err != nil {
		return wire.Found{}, err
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
		at = path.Join(at, name)
		if rules.Match(at, true) {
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
	query wire.Query
	idle  chan *scanner
	group sync.WaitGroup

	mu    sync.Mutex
	found wire.Found
	bytes int
}

func (w *walk) visit(dir workfile.Tree, rel string, rules *ignore.Rules, s *scanner) {
	defer dir.Close()
	entries, _ := dir.Entries() // like ripgrep, it searches what it can read
	changesRules := func(e fs.DirEntry) bool { return e.Name() == ".git" || e.Name() == ".gitignore" }
	if !w.found.DirIgnored && slices.ContainsFunc(entries, changesRules) {
		rules = rulesIn(dir, rel, rules)
	}
	prefix, fd := strings.TrimPrefix(rel+"/", "./"), dir.FD()
	for _, entry := range entries {
		name, isDir := prefix+entry.Name(), entry.IsDir()
		switch {
		case w.ctx.Err() != nil:
			return
		case entry.Name() == ".git", isDir && !reaches(w.query.Filter, name), !isDir && !Accepts(w.query.Filter, name):
		case rules.Match(name, isDir):
			w.skip(name, isDir)
		case w.query.Survey:
		case isDir:
			w.descend(dir, entry.Name(), name, rules, s)
		case s.matcher == nil:
			w.add(name)
		case entry.Type().IsRegular():
			if file, err := confined.OpenAt(fd, entry.Name(), unix.O_RDONLY|unix.O_NONBLOCK, 0); err == nil {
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
	w.bytes += len(name)
	if len(w.found.Files) == MaxFiles || w.bytes > maxNameBytes {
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
