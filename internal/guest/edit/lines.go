package edit

import (
	"slices"
	"strings"
	"unicode"
)

// tolerances are the ways to compare lines, from the strictest.
var tolerances = [...]struct {
	form    func(string) string
	ignores string
}{
	{form: withoutEnding},
	{func(line string) string {
		return strings.TrimRightFunc(line, unicode.IsSpace)
	}, "white space at the ends of lines"},
	{strings.TrimSpace, "indentation"},
	{
		func(line string) string { return strings.Map(toASCII, strings.TrimSpace(line)) },
		"indentation and the kinds of dashes, quotes and spaces",
	},
}

// toASCII replaces the punctuation that a model tends to retype plainly.
func toASCII(r rune) rune {
	switch {
	case r < '\u00a0':
		return r
	case r >= '\u2010' && r <= '\u2015', r == '\u2212':
		return '-'
	case r >= '\u2018' && r <= '\u201b':
		return '\''
	case r >= '\u201c' && r <= '\u201f':
		return '"'
	case unicode.Is(unicode.Zs, r):
		return ' '
	}
	return r
}

// document is a file's lines, each with its ending.
type document struct {
	lines []string
	// indexes has one for each tolerance that has been needed.
	indexes [len(tolerances)]*lineIndex
}

func (d *document) ending(line int) string {
	line = min(line, len(d.lines)-1)
	if line >= 0 && strings.HasSuffix(d.lines[line], "\r\n") {
		return "\r\n"
	}
	return "\n"
}

// text is the file with LF for every ending.
func (d *document) text() string { return d.index(0).flat[1:] }

func (d *document) index(tolerance int) *lineIndex {
	if d.indexes[tolerance] == nil {
		d.indexes[tolerance] = newLineIndex(d.lines, tolerances[tolerance].form)
	}
	return d.indexes[tolerance]
}

// find returns where some lines are, from a line on, under the strictest
// tolerance that finds them; or -1.
func (d *document) find(lines []string, from int) (at, tolerance int) {
	for tolerance := range tolerances {
		if at := d.index(tolerance).find(lines, from); at >= 0 {
			return at, tolerance
		}
	}
	return -1, 0
}

// lineIndex finds runs of lines with one string search.
type lineIndex struct {
	form func(string) string
	// flat has a newline before and after each line, and starts has the offset
	// of the one before.
	flat   string
	starts []int
}

func newLineIndex(lines []string, form func(string) string) *lineIndex {
	index := &lineIndex{form: form, starts: make([]int, len(lines))}
	var flat strings.Builder
	for i, line := range lines {
		index.starts[i] = flat.Len()
		flat.WriteByte('\n')
		flat.WriteString(form(line))
	}
	index.flat = flat.String() + "\n"
	return index
}

func (x *lineIndex) find(lines []string, from int) int {
	if from >= len(x.starts) {
		return -1
	}
	offset := strings.Index(x.flat[x.starts[from]:], newLineIndex(lines, x.form).flat)
	if offset < 0 {
		return -1
	}
	at, _ := slices.BinarySearch(x.starts, x.starts[from]+offset)
	return at
}
