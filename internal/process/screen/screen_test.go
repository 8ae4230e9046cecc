package screen

import (
	"fmt"
	"hash/maphash"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/berth/berth/api"
)

func size(rows, cols uint16) api.TerminalSize { return api.TerminalSize{Rows: rows, Cols: cols} }

func TestTextIsWhatATerminalWouldShow(t *testing.T) {
	for _, c := range []struct{ name, output, want string }{
		{"a wrapped line is whole", "0123456789abc\r\nnext", "0123456789abc\nnext\n"},
		{"a full row does not wrap by itself", "0123456789\r\nnext", "0123456789\nnext\n"},
		{"what scrolled away is kept", "1\r\n2\r\n3\r\n4\r\n5\r\n6", "1\n2\n3\n4\n5\n6\n"},
		{"a spinner leaves its last frame", "a |\r\na /\x1b[2K\x1b[1A\x1b[2K\x1b[Gdone", "done\n"},
		{"styles and titles are no text", "\x1b[1;38;2;1;2;3mred\x1b[m\x1b]0;title\a\x1bPq\a#\x1b\\!", "red!\n"},
		{"half a wide character goes whole", "日本\x1b[2Gx", " x本\n"},
		{"an accent takes no column", "e\u0301x\x1b[2Gy", "e\u0301y\n"},
		{"the alternate screen hides the main", "main\x1b[?1049h\x1b[Halt", "alt\n"},
		{"and leaves nothing", "main\x1b[?1049h\x1b[Halt\x1b[?1049l!", "main!\n"},
		{"a region scrolls alone", "a\r\nb\r\nc\r\nd\x1b[2;3r\x1b[3H\nx", "a\nc\nx\nd\n"},
		{"one at the top feeds the history", "a\r\nb\r\nc\x1b[1;2r\x1b[2H\nx", "a\nb\nx\nc\n"},
		{"cells move", "abcdef\x1b[2G\x1b[2P\x1b[1@", "a def\n"},
		{"lines are drawn", "\x1b(0lqk\x1b(Bq", "┌─┐q\n"},
		{"broken UTF-8 and C1 controls", "a\xe2\x82b\u009bc", "a\ufffdbc\n"},
	} {
		s := New(size(4, 10))
		for i := range len(c.output) {
			s.Write([]byte{c.output[i]})
		}
		if got := s.Text(); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestAMenusQuestionIsAboveItsChoices(t *testing.T) {
	s := New(size(4, 30))
	s.Write([]byte("│ Trust it? Look first.\r\n> No\r\nEnter or ? for help\r\n"))
	if got := s.Question(); got != "Enter or ? for help" {
		t.Errorf("with a cursor, got %q", got)
	}
	s.Write([]byte("\x1b[?25l"))
	if got := s.Question(); got != "Trust it?" {
		t.Errorf("got %q", got)
	}
}

func TestEffects(t *testing.T) {
	for output, want := range map[string]Effects{
		"ab\x1b[6n\x1b[c":                {Reply: []byte("\x1b[1;3R\x1b[?1;2c")},
		"\a":                             {Alerted: true},
		"\x1b]0;a title ends in one\a":   {},
		"\x1b]9;4;1;50\a":                {},
		"\x1b]9;Go on?\x1b\\":            {Alerted: true, Alert: "Go on?"},
		"\x1b]777;notify;Build;Go on?\a": {Alerted: true, Alert: "Build: Go on?"},
		"\x1b]99;i=1:e=1;aGk=\x1b\\":     {Alerted: true, Alert: "hi"},
		"\x1b]99;i=1:p=?;\x1b\\":         {},
	} {
		if got := New(size(4, 10)).Write([]byte(output)); !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v", output, got)
		}
	}
}

func TestResizeWrapsAnewAndKeepsTheCursorInItsText(t *testing.T) {
	s := New(size(3, 10))
	s.Write([]byte("one\r\n0123456789abcdef\x1b[2D"))
	for _, to := range []api.TerminalSize{size(2, 4), size(6, 30), size(3, 7)} {
		s.Resize(to)
	}
	s.Write([]byte("X"))
	if got := s.Text(); got != "one\n0123456789abcdXf\n" {
		t.Errorf("got %q", got)
	}
}

func TestDigestIgnoresARedrawButNotARepeatedLine(t *testing.T) {
	s, seed := New(size(2, 10)), maphash.MakeSeed()
	s.Write([]byte("a\r\na\r\n"))
	before := s.Digest(seed)
	s.Write([]byte("\x1b[H\x1b[K\x1b[7ma\r\n"))
	if s.Digest(seed) != before {
		t.Error("a redraw changed it")
	}
	s.Write([]byte("a\r\n"))
	if s.Digest(seed) == before {
		t.Error("one more line did not change it")
	}
}

func randomOutput(r *rand.Rand, pieces int) []byte {
	forms := strings.Split("text|long long text|日本|e\u0301|\r\n|\r\n|\n|\b|\t|\x1bM|\x1b[%dA|\x1b[%dB|\x1b[%dC|"+
		"\x1b[%d;%dH|\x1b[%dK|\x1b[%dJ|\x1b[%dL|\x1b[%dM|\x1b[%d@|\x1b[%dP|\x1b[%dX|\x1b[%dS|\x1b[%dT|\x1b[%d;%dr|"+
		"\x1b[r|\x1b[%dm|\x1b[3%d;4%dm|\x1b[38;5;%dm|\x1b[48:2::%d:%d:9m|\x1b[m|\x1b[?1049h|\x1b[?1049l|\x1b[?25l|"+
		"\x1b[?2004h|\x1b[?7l|\x1b[?7h|\x1b[>%du|\x1b]2;title%d\x1b\\|\x1b[4h|\x1b[4l|\x1b(0|\x1b(B|\x1b=", "|")
	var output []byte
	for range pieces {
		form := forms[r.IntN(len(forms))]
		for strings.Contains(form, "%d") {
			form = strings.Replace(form, "%d", fmt.Sprint(r.IntN(8)), 1)
		}
		output = append(output, form...)
	}
	return output
}

// picture is what someone would see, and what decides where the next output goes.
func picture(s *Screen) string {
	var all strings.Builder
	for _, r := range s.page.rows {
		for _, c := range trimmed(r.cells) {
			fmt.Fprintf(&all, "%c%s%v", max(c.char, ' '), c.marks, c.style)
		}
		all.WriteByte('\n')
	}
	fmt.Fprint(&all, s.x, s.y, s.style, s.settings, s.page == &s.alt, s.page.keyboardFlags(), s.top, s.bottom)
	return all.String()
}

func TestATerminalThatAttachesAtAnyByteShowsTheSame(t *testing.T) {
	for seed := range uint64(1500) {
		r := rand.New(rand.NewPCG(seed, 0))
		output := randomOutput(r, 40)
		cut := r.IntN(len(output))
		program, terminal := New(size(6, 12)), New(size(6, 12))
		terminal.Write([]byte("$ berth attach\r\n"))
		program.Write(output[:cut])
		painter := program.NewPainter()
		terminal.Write(painter.Paint(terminal.Size()))
		terminal.Write(painter.HandBack())
		if got, want := picture(terminal), picture(program); got != want {
			t.Fatalf("after %q:\n%s\nwant\n%s", output[:cut], got, want)
		}
		program.Write(output[cut:])
		terminal.Write(output[cut:])
		if got, want := picture(terminal), picture(program); got != want {
			t.Fatalf("after %q and %q:\n%s\nwant\n%s", output[:cut], output[cut:], got, want)
		}
	}
}

func TestASmallerTerminalShowsThePartWithTheCursor(t *testing.T) {
	program, terminal := New(size(6, 12)), New(size(2, 5))
	program.Write([]byte("one\r\ntwo\r\nthree four\r\n> "))
	terminal.Write(program.NewPainter().Paint(terminal.Size()))
	if got := terminal.Text(); got != "three\n>\n" {
		t.Errorf("got %q", got)
	}
}

func FuzzNoOutputBreaksTheScreen(f *testing.F) {
	for seed := range uint64(200) {
		f.Add(randomOutput(rand.New(rand.NewPCG(seed, 1)), 60), uint8(seed), uint8(seed/7))
	}
	f.Add([]byte("\x1b[99999999999999999999b\x1b[65535@\x1b[?6h\x1b[65535;65535H日\x1b[38;2m\x1b[38:m"),
		uint8(1), uint8(1))
	f.Fuzz(func(t *testing.T, output []byte, rows, cols uint8) {
		s := New(size(5, 9))
		painter := s.NewPainter()
		for _, to := range []api.TerminalSize{size(uint16(rows%9), uint16(cols%17)), size(5, 9)} {
			s.Write(output)
			s.Resize(to)
			painter.Paint(size(3, 3))
			painter.HandBack()
			KeyOf(output)
			if text := s.Text() + s.LastLine(); strings.ContainsAny(text, "\x1b\a\r\u009b") {
				t.Fatalf("the text has a control character: %q", text)
			}
		}
	})
}

func TestKeyOf(t *testing.T) {
	for input, want := range map[string]Key{
		"y": Character, "yes\r": Enter, "\x1b": Cancel, "\x03": Cancel, "\x1b[B": Move, "\x1bOB": Move,
		"\x1b[13u": Enter, "\x1b[27u": Cancel, "\x1b[99;5u": Cancel, "\x1b[200~a\rb\x1b[201~": Character,
		"\x1b[I": Report, "\x1b[<0;3;4M": Report, "\x1b[12;1R\x1b[?1u": Report, "\x1b]11;rgb:0/0/0\a": Report,
	} {
		if got := KeyOf([]byte(input)); got != want {
			t.Errorf("%q is %d, want %d", input, got, want)
		}
	}
}
