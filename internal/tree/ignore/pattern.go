package ignore

import (
	"slices"
	"strings"
)

const special = `*?[\`

// pattern is one line of an ignore file.
type pattern struct {
	negated bool
	dirOnly bool
	// name is the glob of a pattern with no slash, which matches at any depth.
	name glob
	// parts are the components of any other pattern.
	parts []glob
}

func parse(line string) (pattern, bool) {
	var p pattern
	line = trimSpaces(strings.TrimSuffix(line, "\r"))
	if strings.HasPrefix(line, "#") {
		return p, false
	}
	line, p.negated = strings.CutPrefix(line, "!")
	line, p.dirOnly = strings.CutSuffix(line, "/")
	if line == "" {
		return p, false
	}
	if !strings.Contains(line, "/") {
		p.name = compile(line)
		return p, true
	}
	p.parts = split(strings.TrimPrefix(line, "/"))
	// A final ** stands for what is inside a directory, not for the directory.
	if last := len(p.parts) - 1; p.parts[last].deep {
		p.parts = slices.Insert(p.parts, last, compile("*"))
	}
	return p, true
}

// split cuts a pattern at each slash that is not inside a set.
func split(line string) []glob {
	var parts []glob
	for rest := line; rest != ""; {
		after, _ := matchByte(rest, 0)
		if rest[0] == '/' || strings.HasPrefix(rest, `\/`) {
			parts = append(parts, compile(line[:len(line)-len(rest)]))
			line = after
		}
		rest = after
	}
	return append(parts, compile(line))
}

// trimSpaces drops the trailing spaces that no backslash protects.
func trimSpaces(line string) string {
	end := 0
	for i := 0; i < len(line); i++ {
		if line[i] == '\\' {
			i++
		} else if line[i] == ' ' {
			continue
		}
		end = min(i+1, len(line))
	}
	return line[:end]
}

func (p *pattern) match(rel, base string, isDir bool) bool {
	switch {
	case p.dirOnly && !isDir:
		return false
	case p.parts == nil:
		return p.name.match(base)
	}
	// Only the latest ** is ever retried, which keeps the time polynomial.
	next, retry, retryAt := 0, -1, ""
	for {
		if next < len(p.parts) && p.parts[next].deep {
			next++
			retry, retryAt = next, rel
			continue
		}
		if rel == "" && next == len(p.parts) {
			return true
		}
		if part, rest, _ := strings.Cut(rel, "/"); rel != "" && next < len(p.parts) && p.parts[next].match(part) {
			next, rel = next+1, rest
			continue
		}
		if retry < 0 || retryAt == "" {
			return false
		}
		_, retryAt, _ = strings.Cut(retryAt, "/")
		next, rel = retry, retryAt
	}
}

// reaches reports whether the pattern could match an entry of a directory, which
// is given with its final slash.
func (p *pattern) reaches(dir string) bool {
	if p.parts == nil {
		return true
	}
	wide := pattern{parts: slices.Clone(p.parts)}
	if last := &wide.parts[len(wide.parts)-1]; !last.deep {
		*last = compile("*")
	}
	return wide.match(dir+"x", "x", true)
}

// takesAnyName reports whether an entry's name and kind make no difference.
func (p *pattern) takesAnyName() bool {
	last := p.name
	if p.parts != nil {
		last = p.parts[len(p.parts)-1]
	}
	return !p.dirOnly && (last.deep || last.text == "*")
}

// glob matches one component of a path, byte by byte.
type glob struct {
	text    string
	literal bool
	// suffix is set for the most common kind, such as *.log.
	suffix string
	// deep is true for **, which spans any number of components.
	deep bool
}

func compile(text string) glob {
	g := glob{text: text, literal: !strings.ContainsAny(text, special)}
	g.deep = len(text) > 1 && strings.Trim(text, "*") == ""
	if rest, ok := strings.CutPrefix(text, "*"); ok && !strings.ContainsAny(rest, special) {
		g.suffix = rest
	}
	return g
}

func (g *glob) match(name string) bool {
	switch {
	case g.literal:
		return name == g.text
	case g.suffix != "":
		return strings.HasSuffix(name, g.suffix)
	}
	text, starred, retryText, retryName := g.text, false, "", ""
	for {
		if strings.HasPrefix(text, "*") {
			text = text[1:]
			starred, retryText, retryName = true, text, name
			continue
		}
		if name == "" {
			return text == ""
		}
		if rest, ok := matchByte(text, name[0]); ok {
			text, name = rest, name[1:]
			continue
		}
		if !starred {
			return false
		}
		retryName = retryName[1:]
		text, name = retryText, retryName
	}
}

// matchByte matches the first element of a glob, and returns what follows it.
func matchByte(text string, c byte) (string, bool) {
	switch {
	case text == "" || text == `\`:
		return "", false
	case text[0] == '?':
		return text[1:], true
	case text[0] == '[':
		return matchSet(text[1:], c)
	case text[0] == '\\':
		return text[2:], text[1] == c
	default:
		return text[1:], text[0] == c
	}
}

// matchSet matches what follows a [. A malformed set matches nothing.
func matchSet(text string, c byte) (string, bool) {
	negated := strings.HasPrefix(text, "!") || strings.HasPrefix(text, "^")
	if negated {
		text = text[1:]
	}
	found := false
	for first := true; text != ""; first = false {
		if text[0] == ']' && !first {
			return text[1:], found != negated
		}
		if end := strings.IndexByte(text, ']'); strings.HasPrefix(text, "[:") && end > 2 && text[end-1] == ':' {
			ranges := classes[text[2:end-1]]
			if ranges == "" {
				return "", false
			}
			for ; ranges != ""; ranges = ranges[2:] {
				found = found || ranges[0] <= c && c <= ranges[1]
			}
			text = text[end+1:]
			continue
		}
		var low, high byte
		low, text = setByte(text)
		if len(text) > 1 && text[0] == '-' && text[1] != ']' {
			high, text = setByte(text[1:])
		}
		found = found || c == low || low <= c && c <= high
	}
	return "", false
}

func setByte(text string) (byte, string) {
	if text[0] == '\\' && len(text) > 1 {
		text = text[1:]
	}
	return text[0], text[1:]
}

// classes has each POSIX class as pairs of first and last byte.
var classes = map[string]string{
	"alnum":  "09AZaz",
	"alpha":  "AZaz",
	"blank":  "  \t\t",
	"cntrl":  "\x00\x1f\x7f\x7f",
	"digit":  "09",
	"graph":  "!~",
	"lower":  "az",
	"print":  " ~",
	"punct":  "!/:@[`{~",
	"space":  "  \t\n\r\r",
	"upper":  "AZ",
	"xdigit": "09AFaf",
}
