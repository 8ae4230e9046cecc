package ui

import (
	"bytes"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/internal/base/clip"
)

// allowance is how much of a patch the page is sent.
type allowance struct{ lines, bytes int }

const (
	// Each file has a share of its own, so that a long one hides no other.
	fileLines, fileBytes   = 2000, 256 << 10
	patchLines, patchBytes = 50_000, 4 << 20
	// A file that is asked for by name has more.
	wholeLines, wholeBytes = 100_000, 8 << 20
	// lineBytes is room for the 5,000 characters that the page shows of a line, and one more.
	lineBytes = 4*5000 + 8

	fileHeader = "diff --git "
)

// comparison is a diff with the start of each file's patch.
type comparison struct {
	Files    []filePatch   `json:"files"`
	Added    int           `json:"added"`
	Deleted  int           `json:"deleted"`
	Autoruns []api.Autorun `json:"autoruns"`
	// Notes say what the diff leaves out.
	Notes []string `json:"notes"`
}

type filePatch struct {
	api.FileDiff
	Patch string `json:"patch"`
	// Cut counts the lines of the patch that follow.
	Cut int `json:"cut"`
}

func (o operations) compare(r *http.Request, ws *client.Workspace) (c comparison, err error) {
	q := r.URL.Query()
	var noting sync.Mutex
	ctx := client.WithProgress(r.Context(), func(p api.Progress) {
		noting.Lock()
		defer noting.Unlock()
		if p.Kind == api.ProgressNote {
			c.Notes = append(c.Notes, p.Message)
		}
	})
	patch := splitter{
		only: q.Get("path"), each: allowance{fileLines, fileBytes}, all: allowance{patchLines, patchBytes},
	}
	if patch.only != "" {
		patch.each, patch.all = allowance{wholeLines, wholeBytes}, allowance{wholeLines, wholeBytes}
	}
	req := api.DiffRequest{From: q.Get("from"), To: q.Get("to"), Ignored: q.Get("ignored") == "true"}
	if req.To == "" {
		if req.To, err = o.lastKnown(ctx, ws); err != nil {
			return c, err
		} else if req.To != "" {
			c.Notes = append(c.Notes, "a process was lost, so this is as of step "+req.To)
		}
	}
	diff, err := ws.Diff(ctx, req, &patch)
	parts := patch.byPath()
	c.Files, c.Added, c.Deleted, c.Autoruns = []filePatch{}, diff.Added, diff.Deleted, diff.Autoruns
	for _, f := range diff.Files {
		if patch.only != "" && f.Path != patch.only {
			continue
		}
		file := filePatch{FileDiff: f}
		// A change of type comes in two parts, and so does a rename in one of several repositories.
		for _, part := range slices.Concat(parts[f.OldPath], parts[f.Path]) {
			if f.OldPath == "" || part.path == f.Path || part.deletes {
				file.Patch, file.Cut = file.Patch+string(part.kept), file.Cut+part.cut
			}
		}
		c.Files = append(c.Files, file)
	}
	return c, err
}

// splitter keeps the start of each file of the patch that is written to it.
type splitter struct {
	// only, if set, is the one file to keep.
	only      string
	each, all allowance
	parts     []*part
	line      []byte
}

// part is what follows one header.
type part struct {
	path             string
	deletes, inHunks bool
	kept             []byte
	room             allowance
	cut              int
}

func (s *splitter) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		s.line = append(s.line, piece[:min(len(piece), lineBytes-len(s.line))]...)
		if piece[len(piece)-1] == '\n' {
			s.take(string(clip.TrimEnd(bytes.TrimSuffix(s.line, []byte("\n")))))
			s.line = s.line[:0]
		}
	}
	return len(p), nil
}

func (s *splitter) take(line string) {
	if names, is := strings.CutPrefix(line, fileHeader); is {
		// Unless it is a rename, which has a line of its own, the two names are equally long.
		second := unquote(names[min(len(names)/2+1, len(names)):])
		s.parts = append(s.parts, &part{path: strings.TrimPrefix(second, "b/"), room: s.each})
	}
	if len(s.parts) == 0 {
		return
	}
	p := s.parts[len(s.parts)-1]
	if name, is := strings.CutPrefix(line, "rename to "); is {
		p.path = unquote(name)
	}
	p.deletes = p.deletes || strings.HasPrefix(line, "deleted file mode ")
	p.inHunks = p.inHunks || strings.HasPrefix(line, "@@ ")
	switch {
	case !p.inHunks:
		p.kept = append(append(p.kept, line...), '\n')
	case p.cut > 0 || !p.room.has(line) || !s.all.has(line) || s.only != "" && s.only != p.path:
		p.cut++
	default:
		p.kept, p.room, s.all = append(append(p.kept, line...), '\n'), p.room.less(line), s.all.less(line)
	}
}

func (s *splitter) byPath() map[string][]*part {
	parts := map[string][]*part{}
	for _, p := range s.parts {
		parts[p.path] = append(parts[p.path], p)
	}
	return parts
}

func (a allowance) has(line string) bool { return a.lines > 0 && a.bytes >= len(line) }

func (a allowance) less(line string) allowance { return allowance{a.lines - 1, a.bytes - len(line)} }

// unquote reads a name as git writes it, and spells it as JSON has spelled the diff's paths.
func unquote(name string) string {
	if plain, err := strconv.Unquote(name); err == nil && name[0] == '"' {
		name = plain
	}
	return string([]rune(name))
}
