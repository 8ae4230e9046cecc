package edit

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/wire"
)

// The limits of one patch.
const (
	maxFiles = 500
	maxHunks = 2000
)

// Action is what a patch does to a file.
type Action string

// The actions, as a patch names them.
const (
	Add    Action = "Add"
	Delete Action = "Delete"
	Update Action = "Update"
)

// FilePatch is the part of a patch that is about one file.
type FilePatch struct {
	Action Action
	Path   string
	// MoveTo renames an updated file.
	MoveTo string
	// Content is that of an added file.
	Content string
	Hunks   []wire.Hunk
}

// ParsePatch reads the format that starts with "*** Begin Patch".
func ParsePatch(patch string) ([]FilePatch, error) {
	lines := strings.Split(strings.TrimSpace(toLF(strings.TrimPrefix(patch, bom))), "\n")
	// Models that learnt the format in a shell still wrap it in a heredoc.
	skipped := 0
	if n := len(lines); n > 2 && strings.Contains(lines[0], "<<") && !strings.HasPrefix(lines[n-1], "***") {
		lines, skipped = lines[1:n-1], 1
	}
	if strings.TrimSpace(lines[0]) != "*** Begin Patch" {
		return nil, malformed(1, "it must start with *** Begin Patch")
	}
	if len(lines) < 2 || strings.TrimSpace(lines[len(lines)-1]) != "*** End Patch" {
		return nil, malformed(len(lines)+skipped, "it must end with *** End Patch")
	}
	var p parser
	for i, line := range lines[1 : len(lines)-1] {
		if problem := p.line(line); problem != "" {
			return nil, malformed(i+2+skipped, problem)
		}
		if len(p.files) > maxFiles || p.hunks > maxHunks {
			return nil, fault.New(fault.Limit, "a patch can have at most %d files and %d hunks", maxFiles, maxHunks).
				WithHint("split it")
		}
	}
	problem := p.finish()
	if len(p.files) == 0 {
		problem = "it changes no file"
	}
	if problem != "" {
		return nil, malformed(len(lines)+skipped, problem)
	}
	return p.files, nil
}

func malformed(line int, problem string) error {
	return fault.New(fault.Invalid, "line %d of the patch: %s", line, problem).
		WithHint("each file starts with *** Add File: PATH, *** Delete File: PATH or *** Update File: PATH; " +
			"each hunk with @@; and each of its lines with a space, - or +")
}

type parser struct {
	files   []FilePatch
	content strings.Builder
	hunks   int
	// blanks counts empty lines that are held back: they are content or
	// context if more follows, and mere spacing before a header.
	blanks int
}

func (p *parser) line(line string) (problem string) {
	if line == "" {
		p.blanks++
		return ""
	}
	// In an update, a line that starts with a space is context whatever follows.
	header := line
	if len(p.files) == 0 || p.files[len(p.files)-1].Action != Update {
		header = strings.TrimSpace(line)
	}
	if len(p.files) == 0 && strings.HasPrefix(header, "*** Environment ID:") {
		return "" // a session has one workspace
	}
	for _, action := range []Action{Add, Delete, Update} {
		if path, ok := strings.CutPrefix(header, "*** "+string(action)+" File:"); ok {
			problem = p.finish()
			if strings.TrimSpace(path) == "" {
				problem = "the path is missing"
			}
			p.files = append(p.files, FilePatch{Action: action, Path: strings.TrimSpace(path)})
			return problem
		}
	}
	blanks := p.blanks
	p.blanks = 0
	if len(p.files) > 0 {
		switch file := &p.files[len(p.files)-1]; {
		case file.Action == Update:
			return p.update(file, line, blanks)
		case file.Action == Add && line[0] == '+':
			p.content.WriteString(strings.Repeat("\n", blanks) + line[1:] + "\n")
			return ""
		case file.Action == Add:
			return "every line of an added file starts with +"
		}
	}
	return fmt.Sprintf("%.60q is not a file header", line)
}

func (p *parser) update(file *FilePatch, line string, blanks int) (problem string) {
	if to, ok := strings.CutPrefix(line, "*** Move to:"); ok {
		if file.MoveTo != "" || len(file.Hunks) > 0 || strings.TrimSpace(to) == "" {
			return "*** Move to: PATH goes once, right after the file's header"
		}
		file.MoveTo = strings.TrimSpace(to)
		return ""
	}
	header, opens := strings.CutPrefix(line, "@@")
	if n := len(file.Hunks); n == 0 || opens && len(file.Hunks[n-1].Lines) > 0 {
		file.Hunks, blanks = append(file.Hunks, wire.Hunk{}), 0
		p.hunks++
	}
	switch hunk := &file.Hunks[len(file.Hunks)-1]; {
	case opens:
		if _, rest, numbered := strings.Cut(header, "@@"); numbered && strings.HasPrefix(header, " -") {
			header = rest // a unified diff's line numbers mean nothing here
		}
		if strings.TrimSpace(header) != "" {
			hunk.Anchors = append(hunk.Anchors, strings.TrimPrefix(header, " "))
		}
	case strings.TrimRightFunc(line, unicode.IsSpace) == "*** End of File":
		hunk.AtEnd = true
	case hunk.AtEnd && strings.TrimSpace(line) == "":
	case hunk.AtEnd || !strings.Contains(" -+", line[:1]):
		return fmt.Sprintf("%.60q is not a line of a hunk", line)
	default:
		hunk.Lines = append(append(hunk.Lines, slices.Repeat([]string{" "}, blanks)...), line)
	}
	return ""
}

func (p *parser) finish() (problem string) {
	blanks := p.blanks
	p.blanks = 0
	if len(p.files) == 0 {
		return ""
	}
	file := &p.files[len(p.files)-1]
	if n := len(file.Hunks); n > 0 && len(file.Hunks[n-1].Lines) == 0 && blanks > 0 {
		file.Hunks[n-1].Lines = []string{" "}
	}
	file.Content = p.content.String()
	p.content.Reset()
	if file.Action == Update && (len(file.Hunks) == 0 && file.MoveTo == "" ||
		slices.ContainsFunc(file.Hunks, func(h wire.Hunk) bool { return len(h.Lines) == 0 })) {
		return fmt.Sprintf("the update of %.200q before it has an empty hunk, or none", file.Path)
	}
	return ""
}
