package edit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/wire"
)

// ApplyHunks applies hunks in order, each at the first place after the one before
// where its context and removed lines are. The outcome's notes tell of a match
// that was not exact, or not the only one.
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
	var (
		out                   = Outcome{Changes: len(hunks)}
		text, appended, added strings.Builder
		done                  int
	)
	for i, hunk := range hunks {
		found, err := d.locate(hunk, done, hunks[i+1:])
		if err != nil {
			known := fault.From(err)
			return Outcome{}, fault.New(known.Code, "hunk %d: %s", i+1, known.Message).WithHint("%s", known.Hint)
		}
		out.Line = cmp.Or(out.Line, found.at+1)
		for _, note := range found.notes {
			out.Notes = append(out.Notes, fmt.Sprintf("hunk %d %s", i+1, note))
		}
		// Lines that go after the last leave the rest of the file to later hunks.
		to := &appended
		if found.at < len(d.lines) {
			to = &text
			text.WriteString(strings.Join(d.lines[done:found.at], ""))
			done = found.at
		}
		for _, line := range found.lines {
			switch line[0] {
			case '+':
				to.WriteString(line[1:] + d.ending(max(done-1, found.at)))
				added.WriteString(line)
				continue
			case ' ':
				to.WriteString(d.lines[done])
			}
			done++
		}
	}
	out.Text = mark + text.String() + strings.Join(d.lines[done:], "") + appended.String()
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

// oldLines returns the context and the removed lines among a hunk's.
func oldLines(hunk []string) (lines []string) {
	for _, line := range hunk {
		if line[0] != '+' {
			lines = append(lines, line[1:])
		}
	}
	return lines
}

// withoutLastBlank returns a hunk's lines, less an empty old line at their end. A
// model writes one for the newline that ends a file.
func withoutLastBlank(hunk []string) (lines []string, had bool) {
	last := len(hunk) - 1
	for last >= 0 && hunk[last][0] == '+' {
		last--
	}
	if last < 0 || len(hunk[last]) > 1 {
		return nil, false
	}
	lines = slices.Clone(hunk)
	if lines[last] == " " {
		lines[last] = "+"
	} else {
		lines = slices.Delete(lines, last, last+1)
	}
	if n := len(lines); n > 0 && lines[n-1] == "+" {
		lines = lines[:n-1]
	}
	return lines, true
}

// match is where a hunk applies, and with which lines.
type match struct {
	at    int
	lines []string
	notes []string
}

// locate finds the place for a hunk, at a given line or after it.
func (d *document) locate(h wire.Hunk, from int, later []wire.Hunk) (match, error) {
	start, err := d.afterAnchors(h.Anchors, from)
	if err != nil {
		return match{}, err
	}
	old := oldLines(h.Lines)
	switch {
	case len(old) > 0:
	case len(h.Anchors) == 0 || h.AtEnd:
		return match{at: len(d.lines), lines: h.Lines}, nil
	default:
		return match{at: start, lines: h.Lines}, nil
	}
	// The context may repeat the anchor, but a match after it goes first.
	for _, start := range slices.Compact([]int{start, max(from, start-1)}) {
		if found, ok := d.first(h, start, later); ok {
			return found, nil
		}
	}
	if shorter, had := withoutLastBlank(h.Lines); had && len(old) > 1 {
		if found, ok := d.first(wire.Hunk{Anchors: h.Anchors, Lines: shorter, AtEnd: h.AtEnd}, start, later); ok {
			return found, nil
		}
	} else if had {
		return match{at: len(d.lines), lines: shorter}, nil
	}
	if at, _ := d.find(old, 0); at >= 0 {
		return match{}, fault.New(fault.NotFound, "its lines are at line %d, before where it can apply", at+1).
			WithHint("put hunks in the order of the file, without overlap, and after the line that @@ names")
	}
	return match{}, miss("its context and removed lines are not in the file", d.text(), strings.Join(old, "\n"))
}

// first returns the first match from a line on.
func (d *document) first(h wire.Hunk, start int, later []wire.Hunk) (found match, ok bool) {
	old := oldLines(h.Lines)
	if h.AtEnd {
		start = max(start, len(d.lines)-len(old))
	}
	at, tolerance := d.find(old, start)
	if at < 0 {
		return match{}, false
	}
	found = match{at: at, lines: h.Lines}
	if tolerance > 0 {
		found.notes = append(found.notes,
			fmt.Sprintf("matched at line %d only with %s ignored", at+1, tolerances[tolerance].ignores))
	}
	again := d.index(tolerance).find(old, at+1)
	same := func(next wire.Hunk) bool { return slices.Equal(oldLines(next.Lines), old) }
	if again >= 0 && len(h.Anchors) == 0 && !slices.ContainsFunc(later, same) {
		found.notes = append(found.notes,
			fmt.Sprintf("was applied at line %d, but also matches at line %d", at+1, again+1))
	}
	return found, true
}

// afterAnchors returns the line that follows those which a hunk names after @@.
func (d *document) afterAnchors(anchors []string, start int) (int, error) {
	for _, anchor := range anchors {
		begins := func(line string) bool {
			return strings.HasPrefix(strings.TrimSpace(line), strings.TrimSpace(anchor))
		}
		at, _ := d.find([]string{anchor}, start)
		if at >= 0 {
			start = at + 1
			continue
		}
		found := slices.IndexFunc(d.lines[start:], begins)
		// Two hunks in one function both name it, and the first has passed it.
		if found < 0 && !slices.ContainsFunc(d.lines[:start], begins) {
			return 0, miss(fmt.Sprintf("the line %.100q that @@ names is not in the file", anchor), d.text(), anchor)
		}
		start += found + 1
	}
	return start, nil
}
