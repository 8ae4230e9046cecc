// Package edit changes text the way a model asks for it: by replacing a string,
// or by a patch. It works on bytes and never decodes a file, so whatever lies
// outside a change stays exactly as it was, be it a byte order mark, a line
// ending or text in an old encoding.
package edit

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/clip"
)

// MaxFile is the size in bytes of the largest file that can be edited.
const MaxFile = 32 << 20

const bom = "\xef\xbb\xbf"

// Outcome is a changed text.
type Outcome struct {
	Text string
	// Changes counts the replacements or hunks, and Line is where the first one is.
	Changes, Line int
	// Notes disclose any tolerance that was used.
	Notes []string
}

func toLF(text string) string { return strings.ReplaceAll(text, "\r\n", "\n") }

func cutBOM(text string) (mark, rest string) {
	rest = strings.TrimPrefix(text, bom)
	return text[:len(text)-len(rest)], rest
}

// Replace replaces the one occurrence of old or, with all, every one. Line
// endings match either way, and new lines end as their neighbours do.
func Replace(file, old, replacement string, all bool) (Outcome, error) {
	if err := editable(file); err != nil {
		return Outcome{}, err
	}
	if old == replacement {
		return Outcome{}, fault.New(fault.Invalid, "old_string and new_string are the same")
	}
	mark, body := cutBOM(file)
	if mark != "" {
		old, replacement = strings.TrimPrefix(old, bom), strings.TrimPrefix(replacement, bom)
	}
	if old == "" {
		if body != "" {
			return Outcome{}, fault.New(fault.Invalid, "old_string is empty but the file is not").
				WithHint("use Write to replace the whole file")
		}
		return Outcome{Text: mark + replacement, Changes: 1, Line: 1}, nil
	}
	flat, aboutEndings := body, toLF(old) == toLF(replacement) || strings.HasSuffix(old, "\r")
	if !aboutEndings {
		flat, old, replacement = toLF(body), toLF(old), toLF(replacement)
	}
	first := strings.Index(flat, old)
	switch {
	case first < 0:
		return Outcome{}, miss("old_string is not in the file", flat, old)
	case !all && strings.Contains(flat[first+1:], old):
		return Outcome{}, fault.New(fault.Invalid, "old_string is in the file more than once (%s)",
			lineNumbers(flat, old)).WithHint("add the lines around it until it is unique, or set replace_all")
	}
	out := Outcome{Changes: strings.Count(flat, old), Line: 1 + strings.Count(flat[:first], "\n")}
	if len(file)+out.Changes*(len(replacement)-len(old)) > 2*MaxFile {
		return Outcome{}, fault.New(fault.Limit, "the file would grow past %d bytes", 2*MaxFile)
	}
	// What the two strings share at either end is left as the file has it.
	head, tail := shared(old, replacement)
	fresh := replacement[head : len(replacement)-tail]
	if err := Encodable(file, fresh); err != nil {
		return Outcome{}, err
	}
	var text strings.Builder
	text.WriteString(mark)
	at, copied := cursor{body: body, same: len(flat) == len(body)}, 0
	for from := first; ; {
		start := at.seek(from + head)
		text.WriteString(body[copied:start])
		if !aboutEndings && strings.Contains(fresh, "\n") {
			text.WriteString(strings.ReplaceAll(fresh, "\n", at.ending()))
		} else {
			text.WriteString(fresh)
		}
		copied = at.seek(from + len(old) - tail)
		next := strings.Index(flat[from+len(old):], old)
		if next < 0 {
			break
		}
		from += len(old) + next
	}
	out.Text = text.String() + body[copied:]
	if !at.same && !strings.Contains(body, old) {
		out.Notes = []string{"matched across the file's CRLF line endings, which were kept"}
	}
	return out, nil
}

// shared measures the common start and end of two strings, in whole characters.
func shared(a, b string) (head, tail int) {
	for head < min(len(a), len(b)) && a[head] == b[head] {
		head++
	}
	for head > 0 && head < len(b) && !utf8.RuneStart(b[head]) {
		head--
	}
	for tail < min(len(a), len(b))-head && a[len(a)-1-tail] == b[len(b)-1-tail] {
		tail++
	}
	for tail > 0 && !utf8.RuneStart(b[len(b)-tail]) {
		tail--
	}
	return head, tail
}

// cursor maps rising offsets in a text whose CRLFs became LFs back to the text.
type cursor struct {
	body      string
	same      bool
	flat, raw int
	// lineEnd and style remember the last answer of ending.
	lineEnd int
	style   string
}

func (c *cursor) seek(flat int) int {
	if c.same {
		return flat
	}
	for ; c.flat < flat; c.flat++ {
		c.raw++
		if c.body[c.raw-1] == '\r' && strings.HasPrefix(c.body[c.raw:], "\n") {
			c.raw++
		}
	}
	return c.raw
}

// ending is that of the cursor's line or, if it has none, of the line before.
func (c *cursor) ending() string {
	if c.same {
		return "\n"
	}
	if c.style == "" || c.raw > c.lineEnd {
		at := strings.LastIndexByte(c.body, '\n')
		c.lineEnd = len(c.body)
		if at >= c.raw {
			at = c.raw + strings.IndexByte(c.body[c.raw:], '\n')
			c.lineEnd = at
		}
		c.style = "\n"
		if at > 0 && c.body[at-1] == '\r' {
			c.style = "\r\n"
		}
	}
	return c.style
}

func editable(file string) error {
	if strings.Contains(file[:min(len(file), 8192)], "\x00") {
		return fault.New(fault.Unsupported, "it is a binary file, or text in UTF-16").
			WithHint("change it with a command")
	}
	return nil
}

// Encodable fails when new text cannot be put into a file because the file is
// not UTF-8 and the text is not ASCII, so that its bytes would be a guess.
func Encodable(file, text string) error {
	if !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf }) || utf8.ValidString(file) {
		return nil
	}
	return fault.New(fault.Unsupported,
		"the file is not UTF-8 and the new text is not plain ASCII, so its encoding cannot be settled").
		WithHint("keep the change to ASCII, or convert the file first (iconv)")
}

// lineNumbers lists the first few lines on which a string starts.
func lineNumbers(flat, old string) string {
	var lines []string
	for at, line := 0, 1; ; at++ {
		next := strings.Index(flat[at:], old)
		if next < 0 {
			return "lines " + strings.Join(lines, ", ")
		}
		if len(lines) == 5 {
			return "lines " + strings.Join(lines, ", ") + " and more"
		}
		line += strings.Count(flat[max(at-1, 0):at+next], "\n")
		at += next
		lines = append(lines, strconv.Itoa(line))
	}
}

// miss reports text that was not found, with the part of the file most like it.
func miss(what, flat, old string) error {
	err := fault.New(fault.NotFound, "%s", what)
	if strings.ContainsRune(old, utf8.RuneError) && !utf8.ValidString(flat) {
		return err.WithHint(
			"the file is not UTF-8, and � stands for bytes that cannot be matched; use only the ASCII around them")
	}
	lines, wanted := strings.Split(flat, "\n"), strings.Split(strings.TrimSuffix(old, "\n"), "\n")
	start, agreeing := nearest(lines, wanted)
	if start < 0 {
		return err.WithHint("nothing like it is there either; read the file again")
	}
	why := "the nearest text is"
	if agreeing == len(wanted) {
		why = "only the indentation or other white space differs from"
	}
	return err.WithHint("%s:\n%s", why, Excerpt(flat, start+1, min(len(wanted), 30)))
}

// nearest finds where the most wanted lines agree with the file's, white space
// aside or, if none does, the line that shares the most with the longest one.
func nearest(lines, wanted []string) (start, agreeing int) {
	squeeze := func(line string) string { return strings.Join(strings.Fields(line), " ") }
	offsets, longest := map[string][]int{}, 0
	for i, line := range wanted {
		if key := squeeze(line); key == "" {
			agreeing++
		} else if len(offsets[key]) < 8 {
			offsets[key] = append(offsets[key], i)
		}
		if len(line) > len(wanted[longest]) {
			longest = i
		}
	}
	trigrams := map[string]bool{}
	for key, i := squeeze(wanted[longest]), 0; i+3 <= min(len(key), 400); i++ {
		trigrams[key[i:i+3]] = true
	}
	votes, most := map[int]int{}, 0
	similar, score := -1, len(trigrams)/2
	for at, line := range lines {
		key := squeeze(line)
		for _, offset := range offsets[key] {
			from := max(at-offset, 0)
			votes[from]++
			if votes[from] > most {
				start, most = from, votes[from]
			}
		}
		common := 0
		for i := 0; most == 0 && i+3 <= min(len(key), 400); i++ {
			if trigrams[key[i:i+3]] {
				common++
			}
		}
		if common > score {
			similar, score = max(at-longest, 0), common
		}
	}
	if most == 0 {
		return similar, 0
	}
	return start, agreeing + most
}

// Excerpt numbers some lines of a text, counting from 1, as Read shows them.
func Excerpt(text string, first, count int) string {
	var out strings.Builder
	number := 0
	for line := range strings.Lines(strings.TrimPrefix(text, bom)) {
		number++
		if number >= first+count {
			break
		}
		line = strings.TrimRight(line, "\r\n")
		if len(line) > 300 {
			line = clip.Head(line, 300) + "…"
		}
		if number >= first {
			fmt.Fprintf(&out, "%6d\t%s\n", number, line)
		}
	}
	return cmp.Or(strings.TrimSuffix(out.String(), "\n"), "(nothing)")
}
