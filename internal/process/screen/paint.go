package screen

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/berth/berth/api"
)

const (
	// plainPen selects the default style and no line-drawing set.
	plainPen = "\x1b[0m\x1b(B\x1b)B\x0f"
	// plainTerminal also ends the origin mode, a scrolling region and inserting.
	plainTerminal = "\x1b[?6l\x1b[r\x1b[4l" + plainPen
)

// Painter keeps a real terminal, of any size, showing a screen. It remembers what
// that shows, and sends only the rows that differ.
type Painter struct {
	screen   *Screen
	settings settings
	// alternate says which page the terminal is on, and keyboard has the flags of each.
	alternate bool
	keyboard  map[bool]int
	// fresh is set until the terminal's own content has been scrolled away.
	fresh bool
	size  api.TerminalSize
	rows  map[int]string
}

// NewPainter returns one for a terminal that has seen nothing of the program.
func (s *Screen) NewPainter() *Painter {
	return &Painter{screen: s, keyboard: map[bool]int{}, fresh: true}
}

// TakeOver returns a painter for a terminal that has had all the output so far.
func (s *Screen) TakeOver() *Painter {
	return &Painter{
		screen: s, settings: s.settings, alternate: s.page == &s.alt,
		keyboard: map[bool]int{false: s.main.keyboardFlags(), true: s.alt.keyboardFlags()},
	}
}

// Paint returns what brings the terminal up to date. One that is smaller than the
// screen shows the part with the cursor.
func (p *Painter) Paint(size api.TerminalSize) []byte {
	s, out := p.screen, &bytes.Buffer{}
	if size = Fit(size); size != p.size {
		p.size, p.rows = size, map[int]string{}
	}
	if p.fresh {
		p.writeHistory(out)
	}
	out.WriteString(plainTerminal)
	switch alternate := s.page == &s.alt; {
	case alternate && !p.alternate:
		p.writePage(out, &s.main, s.main.saved) // for when the program goes back to it
		s.main.saved.writePen(out)
		out.WriteString("\x1b[?1049h" + plainPen)
		p.alternate, p.rows, p.keyboard[true] = true, map[int]string{}, 0
	case !alternate && p.alternate:
		out.WriteString("\x1b[?1049l" + plainPen)
		p.alternate, p.rows = false, map[int]string{}
	}
	p.writePage(out, s.page, s.cursor)
	p.settings.change(out, s.settings)
	return out.Bytes()
}

// writeHistory leaves what has scrolled away in the terminal's own scrollback.
func (p *Painter) writeHistory(out *bytes.Buffer) {
	p.fresh = false
	out.WriteString("\r\x1b[0m\x1b[J")
	for i, r := range p.screen.history {
		if r.wrapped && i < len(p.screen.history)-1 {
			writeCells(out, r.cells)
		} else {
			writeCells(out, trimmed(r.cells))
			out.WriteString("\r\n")
		}
	}
	out.WriteString(strings.Repeat("\n", int(p.size.Rows)-1))
}

func (p *Painter) writePage(out *bytes.Buffer, pg *page, c cursor) {
	height, width := int(p.size.Rows), int(p.size.Cols)
	first := min(max(0, max(usedRows(pg.rows), c.y+1)-height), c.y)
	// A terminal that takes a character for wider must not wrap, and scroll, for it.
	out.WriteString("\x1b[?7l")
	p.settings.set(autoWrap, false)
	var drawn bytes.Buffer
	for y := range height {
		drawn.Reset()
		if first+y < len(pg.rows) {
			writeCells(&drawn, trimmed(wrap(pg.rows[first+y].cells, width)[0].cells))
		}
		if shown, known := p.rows[y]; !known || shown != drawn.String() {
			p.rows[y] = drawn.String()
			fmt.Fprintf(out, "\x1b[%dH\x1b[K%s", y+1, p.rows[y])
		}
	}
	fmt.Fprintf(out, "\x1b[%d;%dH", c.y-first+1, c.x+1)
	if flags := pg.keyboardFlags(); flags != p.keyboard[p.alternate] {
		p.keyboard[p.alternate] = flags
		fmt.Fprintf(out, "\x1b[=%du", flags)
	}
}

// writeCells starts and ends in the default style.
func writeCells(out *bytes.Buffer, cells []cell) {
	var selected style
	for _, c := range cells {
		if c.char == rightHalf {
			continue
		}
		if c.style != selected {
			selected = c.style
			selected.write(out)
		}
		out.WriteRune(max(c.char, ' '))
		out.WriteString(c.marks)
	}
	if selected != (style{}) {
		out.WriteString("\x1b[0m")
	}
}

// HandBack follows a Paint at the screen's own size. It returns what makes the
// terminal ready for the program's next output, after which the painter is spent.
func (p *Painter) HandBack() []byte {
	s, out := p.screen, &bytes.Buffer{}
	fmt.Fprintf(out, "\x1b[%d;%dH", s.page.saved.y+1, s.page.saved.x+1)
	s.page.saved.writePen(out)
	out.WriteString("\x1b7" + plainPen)
	if s.top > 0 || s.bottom < s.height-1 {
		fmt.Fprintf(out, "\x1b[%d;%dr", s.top+1, s.bottom+1)
	}
	x, y := s.x, s.y
	if s.origin {
		out.WriteString("\x1b[?6h")
		y = max(0, y-s.top)
	}
	// Only writing the last column puts a cursor past it.
	var again []cell
	if cells := s.row().cells; s.pastEnd && len(cells) == s.width {
		if cells[x].char == rightHalf {
			x--
		}
		again = cells[x:]
	}
	fmt.Fprintf(out, "\x1b[%d;%dH", y+1, x+1)
	writeCells(out, again)
	s.writePen(out)
	if s.insert {
		out.WriteString("\x1b[4h")
	}
	out.Write(s.parser.open)
	if s.parser.state == inStringEnd {
		out.WriteByte(esc)
	}
	return out.Bytes()
}

// writePen selects the cursor's style and character sets, after plainPen.
func (c cursor) writePen(out *bytes.Buffer) {
	c.style.write(out)
	for set, drawsLines := range c.graphics {
		if drawsLines {
			fmt.Fprintf(out, "\x1b%c0", '('+set)
		}
	}
	if c.set == 1 {
		out.WriteByte(0x0e) // SO
	}
}
