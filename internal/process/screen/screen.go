// Package screen follows what a program draws on an xterm-like terminal, so that
// the picture can be drawn again on another one, or read as text.
//
// It only reads what it is given: it touches no terminal, and has nothing to set up
// when the program starts. Its input is untrusted, and its memory is bounded.
package screen

import (
	"slices"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/runewidth"
)

const (
	// maxHistory is how many of the rows that have scrolled away are kept.
	maxHistory = 2000
	maxRows    = 500
	maxCols    = 1000
	// maxMarks bounds the bytes of the accents and joiners on one character.
	maxMarks = 32
	tabWidth = 8

	// rightHalf stands in the second cell of a wide character.
	rightHalf rune = -1
)

// A cell with no char has never been written, or has been erased.
type cell struct {
	char  rune
	style style
	marks string
}

// A row has no cells for the blanks at its end.
type row struct {
	cells []cell
	// wrapped says that its text goes on in the next row.
	wrapped bool
}

type cursor struct {
	x, y  int
	style style
	// pastEnd says that the last column is written, and the next character wraps.
	pastEnd bool
	// origin makes positions count from the top of the scrolling region.
	origin bool
	// graphics says which of the sets G0 and G1 draw lines, and set which is in use.
	graphics [2]bool
	set      int
}

// A page is the main screen or the alternate one.
type page struct {
	rows  []row
	saved cursor
	// keyboard is the stack of flags of kitty's keyboard protocol.
	keyboard []int
}

// Screen is one terminal's state. It is not safe for concurrent use.
type Screen struct {
	height, width int
	main, alt     page
	page          *page
	history       []row
	// scrolled counts the rows that have ever left the top.
	scrolled int
	cursor
	// top and bottom are the first and last row of the scrolling region.
	top, bottom int
	insert      bool
	last        rune
	settings    settings
	tookPastes  bool
	parser      parser
	effects     Effects
}

// Effects is what output asks of a terminal, besides drawing.
type Effects struct {
	// Reply answers its questions, such as where the cursor is.
	Reply []byte
	// Alerted is set by the bell and by a desktop notification, whose text is Alert.
	Alerted bool
	Alert   string
}

// Fit returns the size that a screen takes when it is asked for one. Zero is 24 by 80.
func Fit(size api.TerminalSize) api.TerminalSize {
	if size.Rows == 0 || size.Cols == 0 {
		return api.TerminalSize{Rows: 24, Cols: 80}
	}
	return api.TerminalSize{Rows: min(size.Rows, maxRows), Cols: min(max(size.Cols, 2), maxCols)}
}

// New returns a blank screen.
func New(size api.TerminalSize) *Screen {
	size = Fit(size)
	s := &Screen{height: int(size.Rows), width: int(size.Cols)}
	s.reset()
	return s
}

// Size is the screen's size.
func (s *Screen) Size() api.TerminalSize {
	return api.TerminalSize{Rows: uint16(s.height), Cols: uint16(s.width)}
}

// TakesPastes reports whether the program wants pasted text in brackets.
func (s *Screen) TakesPastes() bool { return s.settings.has(bracketedPaste) }

// HasTakenPastes reports whether it ever has.
func (s *Screen) HasTakenPastes() bool { return s.tookPastes }

func (s *Screen) reset() {
	s.main, s.alt = page{rows: make([]row, s.height)}, page{rows: make([]row, s.height)}
	s.page, s.cursor, s.settings = &s.main, cursor{}, settings{}
	s.top, s.bottom, s.insert = 0, s.height-1, false
}

func (s *Screen) row() *row { return &s.page.rows[s.y] }

func (r *row) extend(n int) {
	if missing := n - len(r.cells); missing > 0 {
		r.cells = append(r.cells, make([]cell, missing)...)
	}
}

// split blanks a wide character that lies across the left edge of column x.
func (r *row) split(x int) {
	if x > 0 && x < len(r.cells) && r.cells[x].char == rightHalf {
		r.cells[x-1], r.cells[x] = cell{}, cell{}
	}
}

// lineDrawing is DEC's special graphics set, from the backquote on.
const lineDrawing = "◆▒␉␌␍␊°±␤␋┘┐┌└┼⎺⎻─⎼⎽├┤┴┬│≤≥π≠£·"

func (s *Screen) print(char rune) {
	if s.graphics[s.set] && char >= '`' && char <= '~' {
		char = []rune(lineDrawing)[char-'`']
	}
	columns := runewidth.Of(char)
	if columns == 0 {
		s.mark(char)
		return
	}
	if s.pastEnd || s.x+columns > s.width {
		if s.settings.has(autoWrap) {
			s.row().wrapped = true
			s.x = 0
			s.lineFeed()
		} else {
			s.x = s.width - columns
		}
	}
	if s.insert {
		s.insertCells(columns)
	}
	r := s.row()
	r.extend(s.x + columns)
	r.split(s.x)
	r.split(s.x + columns)
	r.cells[s.x], s.last = cell{char: char, style: s.style}, char
	if columns == 2 {
		r.cells[s.x+1] = cell{char: rightHalf, style: s.style}
	}
	s.pastEnd = s.x+columns == s.width
	s.x = min(s.x+columns, s.width-1)
}

// mark adds a character of no width to the one before the cursor.
func (s *Screen) mark(char rune) {
	cells, x := s.row().cells, s.x
	if !s.pastEnd {
		x--
	}
	if x > 0 && x < len(cells) && cells[x].char == rightHalf {
		x--
	}
	if x >= 0 && x < len(cells) && cells[x].char > 0 && len(cells[x].marks) < maxMarks {
		cells[x].marks += string(char)
	}
}

func (s *Screen) moveTo(x, y int) {
	s.x, s.y, s.pastEnd = min(max(x, 0), s.width-1), min(max(y, 0), s.height-1), false
}

// address moves to a position as a program gives it.
func (s *Screen) address(x, y int) {
	if s.origin {
		y = min(y+s.top, s.bottom)
	}
	s.moveTo(x, y)
}

// moveDown stops at the edge of the scrolling region. A negative n moves up.
func (s *Screen) moveDown(n int) {
	y := s.y + n
	if s.y >= s.top {
		y = max(y, s.top)
	}
	if s.y <= s.bottom {
		y = min(y, s.bottom)
	}
	s.moveTo(s.x, y)
}

func (s *Screen) lineFeed() {
	if s.y == s.bottom {
		s.scrollUp(1)
	}
	s.moveDown(1)
}

func (s *Screen) reverseLineFeed() {
	if s.y == s.top {
		s.insertRows(s.top, 1)
	}
	s.moveDown(-1)
}

func (s *Screen) scrollUp(n int) {
	n = min(n, s.bottom-s.top+1)
	s.scrolled += n
	if s.page == &s.main && s.top == 0 {
		s.remember(s.page.rows[:n])
	}
	s.deleteRows(s.top, n)
}

func (s *Screen) remember(rows []row) {
	s.history = append(s.history, rows...)
	if extra := len(s.history) - maxHistory; extra > 0 {
		clear(s.history[:extra])
		s.history = s.history[extra:]
	}
}

func (s *Screen) deleteRows(at, n int) {
	region := s.page.rows[at : s.bottom+1]
	kept := copy(region, region[min(n, len(region)):])
	s.eraseRows(region[kept:])
}

func (s *Screen) insertRows(at, n int) {
	region := s.page.rows[at : s.bottom+1]
	n = min(n, len(region))
	copy(region[n:], region)
	s.eraseRows(region[:n])
}

func (s *Screen) eraseRows(rows []row) {
	for i := range rows {
		rows[i] = row{}
		s.erase(&rows[i], 0, s.width)
	}
}

// erase blanks the columns from one up to another, in the present background.
func (s *Screen) erase(r *row, from, to int) {
	to = min(to, s.width)
	r.split(from)
	r.split(to)
	r.wrapped = r.wrapped && to < s.width
	blank := cell{style: style{background: s.style.background}}
	if blank == (cell{}) && to >= len(r.cells) {
		r.cells = r.cells[:min(from, len(r.cells))]
		return
	}
	r.extend(to)
	for x := from; x < to; x++ {
		r.cells[x] = blank
	}
}

func (s *Screen) insertCells(n int) {
	r := s.row()
	r.extend(s.x)
	r.split(s.x)
	r.cells = slices.Insert(r.cells, s.x, make([]cell, min(n, s.width))...)
	r.crop(s.width)
}

func (s *Screen) deleteCells(n int) {
	r := s.row()
	if s.x < len(r.cells) {
		r.split(s.x)
		r.split(s.x + n)
		r.cells = slices.Delete(r.cells, s.x, min(s.x+n, len(r.cells)))
	}
}

func (r *row) crop(width int) {
	r.split(width)
	r.cells = r.cells[:min(len(r.cells), width)]
}

func (s *Screen) restoreCursor() {
	s.cursor = s.page.saved
	s.moveTo(s.x, s.y)
}
