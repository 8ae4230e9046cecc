package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/internal/base/runewidth"
)

const (
	columnGap = 2
	// narrowest is the least that a column is cut to.
	narrowest = 8
)

// table writes rows in aligned columns under a header. It fits the terminal,
// or 80 columns, by cutting the widest cells and then leaving out the last
// columns. The first is never cut, because it holds what the user types next.
func (a *app) table(w io.Writer, header []string, rows [][]string) {
	writeTable(w, cmp.Or(columns(a.stdout), helpWidth), slices.Concat([][]string{header}, rows))
}

func writeTable(w io.Writer, room int, rows [][]string) {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], min(cells(oneLine(cell)), room))
		}
	}
	total := columnGap * (len(widths) - 1)
	for _, width := range widths {
		total += width
	}
	// An agent's state is never cut either, since its end says for how long.
	agent, agentWidth := slices.Index(rows[0], agentColumn), 0
	if agent > 0 {
		agentWidth, widths[agent] = widths[agent], 0
	}
	for rest := widths[1:]; total > room && len(rest) > 0 && slices.Max(rest) > narrowest; total-- {
		rest[slices.Index(rest, slices.Max(rest))]--
	}
	if agent > 0 {
		widths[agent] = agentWidth
	}
	if total > room && len(widths) > 1 {
		fewer := make([][]string, len(rows))
		for i, row := range rows {
			fewer[i] = row[:len(row)-1]
		}
		writeTable(w, room, fewer)
		return
	}
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			cell = oneLine(cell)
			if i > 0 {
				cell = cut(cell, widths[i])
			}
			line.WriteString(cell + strings.Repeat(" ", max(widths[i]-cells(cell), 0)+columnGap))
		}
		fmt.Fprintln(w, strings.TrimRight(line.String(), " "))
	}
}

// cells is how many columns of a terminal text takes.
func cells(text string) (n int) {
	for _, r := range text {
		n += runewidth.Of(r)
	}
	return n
}

// cut shortens text to a number of columns, and marks that it did.
func cut(text string, room int) string {
	if cells(text) <= room {
		return text
	}
	for i, r := range text {
		room -= runewidth.Of(r)
		if room < 1 {
			return text[:i] + "…"
		}
	}
	return text
}

// age says in a few characters how long ago something was.
func age(t time.Time) string {
	switch d := max(time.Since(t), 0); {
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%dh", d/time.Hour)
	default:
		return fmt.Sprintf("%dd", d/(24*time.Hour))
	}
}
