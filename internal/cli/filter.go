package cli

import (
	"io"
	"regexp"
	"unicode/utf8"
)

// programOutput is stdout for what a program has printed: the exact bytes for a
// pipe, and an [escapeFilter] for a terminal. The caller must call finish.
func (a *app) programOutput() (out io.Writer, finish func()) {
	if !isTerminal(a.stdout) || a.json {
		return a.output(), func() {}
	}
	filter := newEscapeFilter(a.output(), a.colour(a.stdout))
	return filter, func() { filter.Close() }
}

// escapeFilter makes what a program has printed safe for a terminal. It keeps
// colours and carriage returns, which cannot reach beyond their own line.
type escapeFilter struct {
	out              io.Writer
	colour, coloured bool
	// sequence matches a whole escape sequence, with a colour's as its group,
	// and unfinished the start of one.
	sequence, unfinished *regexp.Regexp
	// held is the end of the last write, which the next may complete.
	held string
}

func newEscapeFilter(out io.Writer, colour bool) *escapeFilter {
	return &escapeFilter{
		out: out, colour: colour,
		sequence: regexp.MustCompile(
			`(\x1b\[[0-9;:]*m)|\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\a\x1b\n]*(?:\a|\x1b\\)|\x1b[()][0-9A-Z]|\r`),
		unfinished: regexp.MustCompile(`\x1b(?:\[[0-?]{0,64}[ -/]?|\][^\a\x1b\n]{0,512}\x1b?|[()])?$`),
	}
}

func (f *escapeFilter) Write(p []byte) (int, error) {
	text := f.held + string(p)
	end := len(text)
	if open := f.unfinished.FindStringIndex(text); open != nil {
		end = open[0]
	}
	for i := max(end-utf8.UTFMax+1, 0); i < end; i++ {
		if !utf8.FullRuneInString(text[i:]) {
			end = i
		}
	}
	text, f.held = text[:end], text[end:]

	var safe []byte
	done := 0
	for _, match := range f.sequence.FindAllStringSubmatchIndex(text, -1) {
		safe = append(safe, printable(text[done:match[0]])...)
		code, isColour := text[match[0]:match[1]], f.colour && match[2] >= 0
		if isColour || code == "\r" {
			safe, f.coloured = append(safe, code...), f.coloured || isColour
		}
		done = match[1]
	}
	_, err := f.out.Write(append(safe, printable(text[done:])...))
	return len(p), err
}

// Close puts the terminal's colours back.
func (f *escapeFilter) Close() error {
	rest := printable(f.held)
	if f.coloured {
		rest += reset
	}
	_, err := io.WriteString(f.out, rest)
	return err
}
