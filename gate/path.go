package gate

import (
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Places say what the paths in rules refer to. All are absolute.
type Places struct {
	// Root is the workspace, which relative rules start from.
	Root string
	// Home is what ~ stands for.
	Home string
	// Checkouts maps each tree of the workspace to the checkout that it was
	// made from. Relative rules start from each tree too, and a rule about a
	// path in a checkout holds for the same path in its tree.
	Checkouts map[string]string
}

func compilePath(pattern string) (string, error) {
	switch {
	case !doublestar.ValidatePattern(pattern):
		return "", errors.New("it is not a valid glob")
	case slices.Contains(strings.Split(pattern, "/"), ".."):
		return "", errors.New("paths are compared with .. resolved, so write an absolute path")
	case strings.HasPrefix(pattern, "$"):
		return "", errors.New("variables are not expanded; ~/ is the home directory")
	case strings.HasPrefix(pattern, "!"):
		return "", errors.New("a pattern cannot be negated")
	case strings.HasPrefix(pattern, "~") && pattern != "~" && !strings.HasPrefix(pattern, "~/"):
		return "", errors.New("only ~/ is expanded")
	}
	clean := path.Clean(pattern)
	switch {
	case pattern[0] == '~', pattern[0] == '/':
	case clean != "." && !strings.Contains(strings.TrimRight(pattern, "/"), "/"):
		clean = "./**/" + clean
	default:
		clean = "./" + clean
	}
	if !doublestar.ValidatePattern(clean) {
		return "", errors.New("it is not a valid glob")
	}
	return clean, nil
}

// globs is the one place where a path rule becomes absolute patterns.
// Elsewhere /x means x at the top of the project, so a rule that restricts is
// read that way as well.
func (p Places) globs(rule Rule, restricts bool) []string {
	fromTops := func(rest string) []string {
		tops := append([]string{p.Root}, slices.Sorted(maps.Keys(p.Checkouts))...)
		for i, top := range tops {
			tops[i] = path.Join(escapeGlob(top), rest)
		}
		return slices.Compact(tops)
	}
	glob := rule.compiled
	var globs []string
	switch {
	case glob == "" && restricts:
		return []string{"/"}
	case glob == "", glob[0] == '.':
		return fromTops(glob)
	case glob[0] == '~' && p.Home == "" && !restricts:
		return nil
	case glob[0] == '~' && p.Home == "":
		glob = path.Join("/**", glob[1:])
	case glob[0] == '~':
		glob = path.Join(escapeGlob(p.Home), glob[1:])
	case restricts && !strings.HasPrefix(rule.pattern, "//"):
		globs = fromTops(glob)
	}
	for tree, checkout := range p.Checkouts {
		for _, rest := range remainders(glob, checkout) {
			globs = append(globs, path.Join(escapeGlob(tree), rest))
		}
	}
	return append(globs, glob)
}

// remainders returns what is left of an absolute glob, in each way that its
// start can match a directory. It is empty when the glob matches neither the
// directory nor anything beneath it.
func remainders(glob, dir string) []string {
	split := func(p string) []string { return strings.FieldsFunc(p, func(r rune) bool { return r == '/' }) }
	parts, names := split(glob), split(dir)
	var rests []string
	tried := map[[2]int]bool{}
	var walk func(part, name int)
	walk = func(part, name int) {
		if tried[[2]int{part, name}] {
			return
		}
		tried[[2]int{part, name}] = true
		switch {
		case name == len(names):
			rests = append(rests, strings.Join(parts[part:], "/"))
		case part == len(parts):
		case parts[part] == "**":
			walk(part+1, name)
			walk(part, name+1)
		case !doublestar.ValidatePattern(parts[part]): // a {choice} with a slash in it
			rests = append(rests, strings.Join(parts[part:], "/"))
		case doublestar.MatchUnvalidated(parts[part], names[name]):
			walk(part+1, name+1)
		}
	}
	walk(0, 0)
	return rests
}

func escapeGlob(literal string) string {
	var b strings.Builder
	for i := range len(literal) {
		if strings.IndexByte(`\*?[]{}`, literal[i]) >= 0 {
			b.WriteByte('\\')
		}
		b.WriteByte(literal[i])
	}
	return b.String()
}

// within reports whether a path is one that the glob matches, or beneath one.
func within(glob, target string) bool {
	return doublestar.MatchUnvalidated(glob, target) || doublestar.MatchUnvalidated(path.Join(glob, "**"), target)
}

func (p Policy) judgePath(r Requirement, fallback Effect) verdict {
	name, shown := string(r.Kind)+" ", r.Target
	exact := "/" + escapeGlob(r.Target)
	if rel, inside := strings.CutPrefix(r.Target, p.Places.Root+"/"); inside && p.Places.Root != "" {
		shown, exact = rel, "./"+escapeGlob(rel)
	} else if r.Target == p.Places.Root {
		shown, exact = ".", "."
	}
	name += excerpt(shown)
	if !path.IsAbs(r.Target) || path.Clean(r.Target) != r.Target {
		return verdict{effect: Deny, reason: name + ": it is not a canonical path"}
	}
	s := subject{name: name, always: "Read(" + exact + ")"}
	if r.Kind == Write {
		s.always = "Write(" + exact + ")"
	}
	if r.Outside {
		s.name += " outside the sandbox"
	}
	s.permits = func(rule Rule) bool {
		return rule.kind == r.Kind && slices.ContainsFunc(p.Places.globs(rule, false), func(glob string) bool {
			return within(glob, r.Target)
		})
	}
	// A path that is opened to a command is opened whole, and for reading too,
	// so a rule about anything beneath it counts.
	s.restricts = func(rule Rule) bool {
		if rule.kind != r.Kind && (!r.Outside || rule.kind != Read) {
			return false
		}
		return slices.ContainsFunc(p.Places.globs(rule, true), func(glob string) bool {
			return within(glob, r.Target) || r.Outside && len(remainders(glob, r.Target)) > 0
		})
	}
	return p.weigh(s, fallback)
}

// Globs returns absolute patterns, in the syntax of rules, for what the path
// rules among the given ones restrict. Whatever lies beneath a match is
// included. It is for code that walks a tree and must leave those paths out.
func (p Places) Globs(kind Kind, rules []Rule) []string {
	var globs []string
	for _, rule := range rules {
		if rule.kind == kind && (kind == Read || kind == Write) {
			globs = append(globs, p.globs(rule, true)...)
		}
	}
	return globs
}
