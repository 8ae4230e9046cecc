package cli

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
)

const (
	red       = "\x1b[31m"
	green     = "\x1b[32m"
	cyan      = "\x1b[36m"
	bold      = "\x1b[1m"
	dim       = "\x1b[2m"
	reset     = "\x1b[0m"
	clearLine = "\r\x1b[K"
)

// print gives a command's result: as JSON under --json, else as what text
// writes, made printable. Pass a value through [oneLine] to keep it on its line.
func (a *app) print(result any, text func(w io.Writer)) error {
	if a.json {
		return a.printJSON(result)
	}
	var out strings.Builder
	text(&out)
	_, err := io.WriteString(a.output(), printable(out.String()))
	return err
}

// printf is [app.print] for one line.
func (a *app) printf(result any, format string, args ...any) error {
	return a.print(result, func(w io.Writer) { fmt.Fprintf(w, format+"\n", args...) })
}

func (a *app) printJSON(result any) error {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(result); err != nil {
		return err
	}
	// JSON leaves DEL, the C1 controls and direction overrides as they are.
	text := escapeRunes(out.String(), func(r rune, _ string) string { return fmt.Sprintf(`\u%04x`, r) })
	_, err := io.WriteString(a.output(), text)
	return err
}

// output is stdout for a result that is streamed byte for byte, such as an
// export. Progress gives way at its first write.
func (a *app) output() io.Writer { return resultWriter{a} }

type resultWriter struct{ *app }

func (w resultWriter) Write(p []byte) (int, error) {
	w.progress.stop()
	w.printed = true
	return w.stdout.Write(p)
}

// note tells the user something on stderr, once.
func (a *app) note(format string, args ...any) {
	a.progress.report(api.Progress{Kind: api.ProgressNote, Message: fmt.Sprintf(format, args...)})
}

func (a *app) notes(notes []string) {
	for _, note := range notes {
		a.note("%s", note)
	}
}

// show tells the user several lines on stderr, and ends the display of progress.
func (a *app) show(text string) {
	a.progress.stop()
	fmt.Fprint(a.stderr, printable(text))
}

// interactive reports whether there is a person to ask.
func (a *app) interactive() bool { return !a.json && isTerminal(a.stdin) && isTerminal(a.stderr) }

// confirm asks a question whose answer is no unless the user types yes.
func (a *app) confirm(ctx context.Context, question string) (bool, error) {
	a.show(question + " [y/N] ")
	typed := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(a.stdin).ReadString('\n') // the end of input is a no
		typed <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		fmt.Fprintln(a.stderr)
		return false, fault.From(ctx.Err())
	case answer := <-typed:
		return answer == "y" || answer == "yes", nil
	}
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// columns is the width of a terminal, and zero for any other stream.
func columns(stream io.Writer) int {
	if !isTerminal(stream) {
		return 0
	}
	if width, _, err := term.GetSize(int(stream.(*os.File).Fd())); err == nil && width > 0 {
		return width
	}
	return helpWidth
}

// colour reports whether a stream may get escape sequences from berth itself.
func (a *app) colour(stream io.Writer) bool {
	return a.env.Get("NO_COLOR") == "" && a.env.Get("TERM") != "dumb" && isTerminal(stream)
}

// printable spells out whatever a terminal would obey or be misled by: control
// characters but for newline and tab, direction overrides, and broken UTF-8.
func printable(text string) string {
	return escapeRunes(text, func(_ rune, raw string) string { return strings.Trim(strconv.QuoteToASCII(raw), `"`) })
}

// oneLine is [printable] for text that must not start a line of its own.
func oneLine(text string) string {
	return strings.NewReplacer("\n", `\n`, "\t", `\t`).Replace(printable(text))
}

func escapeRunes(text string, escape func(r rune, raw string) string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		control := r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control)
		if broken := r == utf8.RuneError && size == 1; control || broken {
			out.WriteString(escape(r, text[:size]))
		} else {
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String()
}

// short abbreviates a commit.
func short(commit string) string { return commit[:min(len(commit), 10)] }

func yesOrNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}

func numerals(numbers []int) (texts []string) {
	for _, n := range numbers {
		texts = append(texts, strconv.Itoa(n))
	}
	return texts
}
