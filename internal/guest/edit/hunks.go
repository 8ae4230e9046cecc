package edit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/wire"
)

// ApplyHunks applies hunks in order, each after the one before. A hunk's
// context and removed lines must match exactly but for line endings and, if
// that fails, for white space at the ends of lines.
func ApplyHunks(file string, hunks []wire.Hunk) (Outcome, error) {
	if len(hunks) == 0 {
		return Outcome{Text: file}, nil
	}
	if err := editable(file); err != nil {
		return Outcome{}, err
	}
	mark, body := cutBOM(file)
	d := document{lines: slices.Collect(strings.Lines(body))}
	// A last line with no ending borrows one, which is taken off again below.
	unended := body != "" && !strings.HasSuffix(body, "\n")
	if unended {
		d.lines[len(d.lines)-1] += d.ending(len(d.lines) - 2)
	}
	d.exact = newLineIndex(d.lines, withoutEnding)
	var (
		out         = Outcome{Changes: len(hunks)}
		text, added strings.Builder
		done        int
	)
	for i, hunk := range hunks {
		at, loose, err := d.locate(hunk, done, hunks[i+1:])
		if err != nil {
			known := fault.From(err)
			return Outcome{}, fault.New(known.Code, "hunk %d: %s", i+1, known.Message).WithHint("%s", known.Hint)
		}
		out.Line = cmp.Or(out.Line, at+1)
		if loose {
			out.Notes = append(out.Notes,
				fmt.Sprintf("hunk %d matched at line %d only with white space at the ends of lines ignored", i+1, at+1))
		}
		text.WriteString(strings.Join(d.lines[done:at], ""))
		done = at
		for _, line := range hunk.Lines {
			switch line[0] {
			case '+':
				text.WriteString(line[1:] + d.ending(max(done-1, at)))
				added.WriteString(line)
				continue
			case ' ':
				text.WriteString(d.lines[done])
			}
			done++
		}
	}
	out.Text = mark + text.String() + strings.Join(d.lines[done:], "")
	if unended {
		out.Text = withoutEnding(out.Text)
	}
	return out, Encodable(file, added.String())
}

func withoutEnding(line string) string {
	if rest, ended := strings.CutSuffix(line, "\n"); ended {
		return strings.TrimSuffix(rest, "\r")
	}
	return line
}

func oldLines(h wire.Hunk) (lines []string) {
	for _, line := range h.Lines {
		if line[0] != '+' {
			lines = append(lines, line[1:])
		}
	}
	return lines
}

type document struct {
	lines        []string
	exact, loose *lineIndex
}

func (d *document) ending(line int) string {
	line = min(line, len(d.lines)-1)
	if line >= 0 && strings.HasSuffix(d.lines[line], "\r\n") {
		return "\r\n"
	}
	return "\n"
}

// locate returns the line, from or after a given one, at which a hunk applies.
func (d *document) locate(h wire.Hunk, from int, later []wire.Hunk) (at int, loose bool, err error) {
	text, old, start := d.exact.flat[1:], oldLines(h), from
	for _, anchor := range h.Anchors {
		begins := func(line string) bool { return strings.HasPrefix(strings.TrimSpace(line), anchor) }
		found := slices.IndexFunc(d.lines[start:], func(line string) bool { return strings.TrimSpace(line) == anchor })
		if found < 0 {
			found = slices.IndexFunc(d.lines[start:], begins)
		}
		// Two hunks in one function both name it, and the first has passed it.
		if found < 0 && !slices.ContainsFunc(d.lines[:start], begins) {
			return 0, false, miss(fmt.Sprintf("the line %.100q that @@ names is not in the file", anchor), text, anchor)
		}
		start += found + 1
	}
	if len(old) == 0 {
		if len(h.Anchors) == 0 || h.AtEnd {
			return len(d.lines), false, nil
		}
		return start, false, nil
	}
	start = max(from, start-1) // the context may repeat the anchor
	if h.AtEnd {
		start = max(start, len(d.lines)-len(old))
	}
	index := d.exact
	at = index.find(old, start)
	if at < 0 {
		if d.loose == nil {
			d.loose = newLineIndex(d.lines, func(line string) string { return strings.TrimRight(line, " \t\r\n") })
		}
		index, loose = d.loose, true
		at = index.find(old, start)
	}
	if at < 0 {
		if line := index.find(old, 0) + 1; line > 0 {
			return 0, false, fault.New(fault.NotFound, "its lines are at line %d, before where it can apply", line).
				WithHint("put hunks in the order of the file, without overlap, and after the line that @@ names")
		}
		return 0, false, miss("its context and removed lines are not in the file", text, strings.Join(old, "\n"))
	}
	again := index.find(old, at+1)
	same := func(next wire.Hunk) bool { return slices.Equal(oldLines(next), old) }
	if again >= 0 && len(h.Anchors) == 0 && !slices.ContainsFunc(later, same) {
		return 0, false, fault.New(fault.Invalid, "it matches at line %d and again at line %d", at+1, again+1).
			WithHint("add context, or name the enclosing function after @@")
	}
	return at, loose, nil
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
