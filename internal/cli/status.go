package cli

import (
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize/english"

	"github.com/berth/berth/api"
)

var statusHeader = []string{"FILES", "LINES", "AHEAD", "BEHIND", "WORK"}

// statusCells are empty where there is nothing to say.
func statusCells(w api.Workspace) []string {
	if w.Status == nil {
		return make([]string, len(statusHeader))
	}
	number := func(n int) string {
		if n == 0 {
			return ""
		}
		return strconv.Itoa(n)
	}
	lines, work := "", ""
	if w.Changes.Files > 0 {
		lines = fmt.Sprintf("+%d -%d", w.Changes.Added, w.Changes.Deleted)
	}
	switch {
	case w.Landed:
		work = "landed"
	case w.Validation == api.ValidationPassed, w.Validation == api.ValidationFailed:
		work = string(w.Validation)
	}
	return []string{number(w.Changes.Files), lines, number(w.Ahead), number(w.Behind), work}
}

// withStatus inserts, at a column, those about the work that have something to say.
// The first row is the header.
func withStatus(rows [][]string, at int, workspaces []api.Workspace) {
	cells := [][]string{statusHeader}
	for _, w := range workspaces {
		cells = append(cells, statusCells(w))
	}
	for column := range slices.Backward(statusHeader) {
		if !slices.ContainsFunc(cells[1:], func(row []string) bool { return row[column] != "" }) {
			continue
		}
		for i := range rows {
			cell := cells[i][column]
			if cell == "" {
				cell = "-"
			}
			rows[i] = slices.Insert(rows[i], at, cell)
		}
	}
}

// listConflicts follows the table, where no file's name is cut. Two workspaces get one line.
func listConflicts(out io.Writer, workspaces []api.Workspace) {
	var lines []string
	said := map[[3]string]bool{}
	for _, w := range workspaces {
		if w.StatusError != "" && (w.Problem == nil || w.Problem.Message != w.StatusError) {
			lines = append(lines, fmt.Sprintf("%s could not be looked at: %s", w.Name, w.StatusError))
		}
		if w.Status == nil {
			continue
		}
		for _, c := range w.Conflicts {
			if c.Target || !said[[3]string{w.Repos[0].Root, c.With, w.Name}] {
				lines = append(lines, fmt.Sprintf("%s conflicts with %s in %s", w.Name, c.With, few(c.Files)))
			}
			said[[3]string{w.Repos[0].Root, w.Name, c.With}] = !c.Target
		}
	}
	if len(lines) > 0 {
		fmt.Fprintln(out)
	}
	for _, line := range lines {
		fmt.Fprintf(out, "  %s\n", oneLine(line))
	}
}

func describeStatus(out io.Writer, w api.Workspace) {
	if w.StatusError != "" {
		field(out, "changes", "not known: %s", w.StatusError)
	}
	if w.Status == nil {
		return
	}
	if c := w.Changes; c.Files > 0 {
		field(out, "changes", "%s, +%d -%d", english.Plural(c.Files, "file", ""), c.Added, c.Deleted)
	} else {
		field(out, "changes", "none")
	}
	field(out, "commits", "%d ahead, %d behind", w.Ahead, w.Behind)
	if w.Landed {
		field(out, "landed", "its target has all of the work")
	}
	switch w.Validation {
	case api.ValidationPassed, api.ValidationFailed:
		field(out, "validate", "%s on these files", w.Validation)
	case api.ValidationNotRun:
		field(out, "validate", "not run on these files")
	}
	for _, c := range w.Conflicts {
		with := "the workspace " + c.With
		if c.Target {
			with = c.With
		}
		field(out, "conflict", "with %s, in %s", with, few(c.Files))
	}
}
