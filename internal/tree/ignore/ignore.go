// Package ignore matches paths against gitignore rules, as git does with
// core.ignoreCase off. Paths are slash-separated and relative to the top of a
// tree, whose own name is "" or ".".
package ignore

import (
	"path"
	"slices"
	"strings"
)

// Rules is the stack of ignore files that applies in one directory. It never
// changes, so walkers may share it. The nil value ignores nothing.
type Rules struct {
	outer    *Rules
	prefix   string
	patterns []pattern
}

// With returns the rules with the text of one more file, whose patterns are
// relative to dir and outrank all before. So add the global excludes file
// first, then info/exclude, then each .gitignore on the way down.
func (r *Rules) With(dir string, text []byte) *Rules {
	var patterns []pattern
	for line := range strings.SplitSeq(strings.TrimPrefix(string(text), "\ufeff"), "\n") {
		if p, ok := parse(line); ok {
			patterns = append(patterns, p)
		}
	}
	if len(patterns) == 0 {
		return r
	}
	inner := &Rules{outer: r, patterns: patterns}
	if dir != "" && dir != "." {
		inner.prefix = dir + "/"
	}
	return inner
}

// Match reports whether the rules ignore the path itself. It is for walkers,
// which know that everything in an ignored directory is ignored.
func (r *Rules) Match(name string, isDir bool) bool {
	base := name[strings.LastIndexByte(name, '/')+1:]
	for ; r != nil; r = r.outer {
		rel, inside := strings.CutPrefix(name, r.prefix)
		if !inside {
			continue
		}
		for _, p := range slices.Backward(r.patterns) {
			if p.match(rel, base, isDir) {
				return !p.negated
			}
		}
	}
	return false
}

// MatchAll reports whether the rules ignore every entry that a directory could
// have, as "dir/*" does. In doubt the answer is no.
func (r *Rules) MatchAll(dir string) bool {
	for ; r != nil; r = r.outer {
		rel, inside := strings.CutPrefix(dir+"/", r.prefix)
		if !inside {
			continue
		}
		for _, p := range slices.Backward(r.patterns) {
			if p.reaches(rel) && (p.negated || p.takesAnyName()) {
				return !p.negated
			}
		}
	}
	return false
}

// Ignored reports whether the rules ignore the path or a directory above it.
func (r *Rules) Ignored(name string, isDir bool) bool {
	for i := range len(name) {
		if name[i] == '/' && r.Match(name[:i], true) {
			return true
		}
	}
	return r.Match(name, isDir)
}

// Tree answers for single paths of a tree, reading each .gitignore at most
// once. It is not safe for concurrent use.
type Tree struct {
	base *Rules
	read func(name string) ([]byte, error)
	dirs map[string]*Rules
}

// NewTree puts a tree's .gitignore files on top of base. A file that read
// fails on counts as empty.
func NewTree(base *Rules, read func(name string) ([]byte, error)) *Tree {
	return &Tree{base: base, read: read, dirs: map[string]*Rules{}}
}

// in returns the rules that apply to the entries of a directory.
func (t *Tree) in(dir string) *Rules {
	dir = path.Clean(dir)
	rules, ok := t.dirs[dir]
	if ok {
		return rules
	}
	rules = t.base
	if parent := path.Dir(dir); parent != dir {
		rules = t.in(parent)
	}
	if text, err := t.read(path.Join(dir, ".gitignore")); err == nil {
		rules = rules.With(dir, text)
	}
	t.dirs[dir] = rules
	return rules
}

// Ignored reports whether git would ignore the path, were it untracked.
func (t *Tree) Ignored(name string, isDir bool) bool {
	return t.in(path.Dir(name)).Ignored(name, isDir)
}
