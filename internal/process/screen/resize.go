package screen

import (
	"slices"

	"github.com/berth/berth/api"
)

// Resize wraps the main screen's text anew, as most terminals do, and crops the
// alternate screen, which its program draws again.
func (s *Screen) Resize(size api.TerminalSize) {
	size = Fit(size)
	if size == s.Size() {
		return
	}
	s.height, s.width = int(size.Rows), int(size.Cols)
	s.top, s.bottom = 0, s.height-1
	if s.page == &s.main {
		s.reflow(&s.cursor)
	} else {
		s.reflow(&s.main.saved)
		s.moveTo(s.x, s.y)
	}
	s.alt.rows = withHeight(s.alt.rows, s.height)
	for i := range s.alt.rows {
		s.alt.rows[i].crop(s.width)
	}
}

func withHeight(rows []row, height int) []row {
	fitted := make([]row, height)
	copy(fitted, rows)
	return fitted
}

// reflow keeps the main screen's cursor at its place in the text.
func (s *Screen) reflow(c *cursor) {
	old := slices.Concat(s.history, s.main.rows[:max(usedRows(s.main.rows), c.y+1)])
	cursorRow := len(s.history) + c.y
	var (
		rows []row
		line []cell
	)
	offset := -1 // of the cursor in line
	for i, r := range old {
		if i == cursorRow {
			offset = len(line) + c.x
			if c.pastEnd {
				offset++
			}
		}
		line = append(line, r.cells...)
		if r.wrapped && i < len(old)-1 {
			continue
		}
		first := len(rows)
		rows = append(rows, wrap(trimmed(line), s.width)...)
		if offset >= 0 {
			for c.y = first; c.y < len(rows)-1 && offset >= len(rows[c.y].cells); c.y++ {
				offset -= len(rows[c.y].cells)
			}
			c.x, c.pastEnd = min(offset, s.width-1), offset == s.width && len(rows[c.y].cells) == s.width
		}
		line, offset = nil, -1
	}
	gone := min(max(0, len(rows)-s.height), c.y)
	s.history, s.main.rows, c.y = nil, withHeight(rows[gone:], s.height), c.y-gone
	s.remember(rows[:gone])
}

func wrap(line []cell, width int) (rows []row) {
	for len(line) > width {
		end := width
		if line[end].char == rightHalf {
			end--
		}
		rows, line = append(rows, row{cells: line[:end:end], wrapped: true}), line[end:]
	}
	return append(rows, row{cells: line})
}

// trimmed drops the cells at the end that show nothing.
func trimmed(cells []cell) []cell {
	for len(cells) > 0 {
		last := cells[len(cells)-1]
		if last.char != 0 && last.char != ' ' || last.style != (style{}) {
			break
		}
		cells = cells[:len(cells)-1]
	}
	return cells
}

// usedRows counts the rows up to the last that shows something.
func usedRows(rows []row) int {
	n := len(rows)
	for n > 0 && len(trimmed(rows[n-1].cells)) == 0 {
		n--
	}
	return n
}
