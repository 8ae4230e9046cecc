package cli

import (
	"io"
	"regexp"
	"unicode/utf8"
)

// programOutput is stdout for what a program has printed. A pipe gets the bytes.
// A terminal gets the text with its colours and carriage returns, which cannot
// reach beyond their own line. The caller must close it.
func (a *app) programOutput() io.WriteCloser {
	if !isTerminal(a.stdout) || a.json {
		return nopWriteCloser{a.output()}
	}
	return newTamer(a.output(), a.colour(a.stdout))
}

type tamer struct {
	out              io.Writer
	colour, coloured bool
	// sequence matches a whole escape sequence, with a colour's as its group,
	// and unfinished the start of one.
	sequence, unfinished *regexp.Regexp
	// held is the end of the last write, which the next may complete.
	held string
}

func newTamer(out io.Writer, colour bool) *tamer {
	return &tamer{
		out: out, colour: colour,
		sequence: regexp.MustCompile(
			`(\x1b\[[0-9;:]*m)|\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\a\x1b\n]*(?:\a|\x1b\\)|\x1b[()][0-9A-Z]|\r`),
		unfinished: regexp.MustCompile(`\x1b(?:\[[0-?]{0,64}[ -/]?|\][^\a\x1b\n]{0,512}\x1b?|[()])?$`),
	}
}

func (t *tamer) Write(p []byte) (int, error) {
	text := t.held + string(p)
	end := len(text)
	if open := t.unfinished.FindStringIndex(text); open != nil {
		end = open[0]
	}
	for i := max(end-utf8.UTFMax+1, 0); i < end; i++ {
		if !utf8.FullRuneInString(text[i:]) {
			end = i
		}
	}
	text, t.held = text[:end], text[end:]

	var tame []byte
	done := 0
	for _, match := range t.sequence.FindAllStringSubmatchIndex(text, -1) {
		tame = append(tame, printable(text[done:match[0]])...)
		code, isColour := text[match[0]:match[1]], t.colour && match[2] >= 0
		if isColour || code == "\r" {
			tame, t.coloured = append(tame, code...), t.coloured || isColour
		}
		done = match[1]
	}
	_, err := t.out.Write(append(tame, printable(text[done:])...))
	return len(p), err
}

// Close puts the terminal's colours back.
func (t *tamer) Close() error {
	rest := printable(t.held)
	if t.coloured {
		rest += reset
	}
	_, err := io.WriteString(t.out, rest)
	return err
}
