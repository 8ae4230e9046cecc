package screen

import (
	"hash/maphash"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Text returns what has scrolled away and then the screen, with no styles. A line
// that the terminal has wrapped is whole again.
func (s *Screen) Text() string {
	rows := s.page.rows
	if s.page == &s.main {
		rows = slices.Concat(s.history, rows)
	}
	text := strings.Trim(strings.Join(lines(rows), "\n"), "\n")
	if text == "" {
		return ""
	}
	return text + "\n"
}

// LastLine returns the line with the cursor or, if that has no word, the nearest above that has.
func (s *Screen) LastLine() string {
	end := s.y
	for end < s.height-1 && s.page.rows[end].wrapped {
		end++
	}
	for _, line := range slices.Backward(lines(s.page.rows[:end+1])) {
		if strings.ContainsFunc(line, unicode.IsLetter) {
			return line
		}
	}
	return ""
}

// Question returns what a program that waits is most likely asking. That is [Screen.LastLine],
// but a menu hides the cursor and has its question further up.
func (s *Screen) Question() string {
	if s.settings.has(showCursor) {
		return s.LastLine()
	}
	for _, line := range slices.Backward(lines(s.page.rows)) {
		words := strings.TrimLeftFunc(line, func(r rune) bool { return !unicode.IsLetter(r) })
		if question, _, asks := strings.Cut(words, "?"); asks && !strings.HasSuffix(question, " ") {
			return question + "?"
		}
	}
	return s.LastLine()
}

// Digest changes with the text on the screen, and when that scrolls. It does not
// when the same is drawn again, or a cursor blinks.
func (s *Screen) Digest(seed maphash.Seed) uint64 {
	return maphash.String(seed, strconv.Itoa(s.scrolled)+" "+strings.Join(lines(s.page.rows), "\n"))
}

func lines(rows []row) (all []string) {
	var line strings.Builder
	for i, r := range rows {
		for _, c := range r.cells {
			if c.char != rightHalf {
				line.WriteRune(max(c.char, ' '))
				line.WriteString(c.marks)
			}
		}
		if !r.wrapped || i == len(rows)-1 {
			all = append(all, strings.TrimRight(line.String(), " "))
			line.Reset()
		}
	}
	return all
}
