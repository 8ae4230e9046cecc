package tools

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/guest/search"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/tool"
)

const (
	grepPage   = 250
	maxContext = 200
)

type grepArgs struct {
	Pattern    string `json:"pattern" jsonschema:"A regular expression, as for ripgrep."`
	Path       string `json:"path,omitempty" jsonschema:"The file or directory to search; the workspace by default."`
	Glob       string `json:"glob,omitempty" jsonschema:"Search only files that match, such as *.go or src/**/*.{ts,tsx}. A leading ! leaves them out instead."`
	Type       string `json:"type,omitempty" jsonschema:"Search only one type of file, such as go, js, py or rust."`
	OutputMode string `json:"output_mode,omitempty" enum:"files_with_matches,content,count" jsonschema:"What to show; files_with_matches by default."`
	IgnoreCase bool   `json:"-i,omitempty" jsonschema:"Ignore case."`
	Numbers    *bool  `json:"-n,omitempty" jsonschema:"Number the lines of content; true by default."`
	After      int    `json:"-A,omitempty" jsonschema:"Lines of content to show after each match."`
	Before     int    `json:"-B,omitempty" jsonschema:"Lines of content to show before each match."`
	Around     int    `json:"-C,omitempty" jsonschema:"Lines of content to show before and after each match."`
	HeadLimit  *int   `json:"head_limit,omitempty" jsonschema:"The most lines of output; 250 by default, and 0 for as many as fit."`
	Offset     int    `json:"offset,omitempty" jsonschema:"Lines of output to skip first."`
	Multiline  bool   `json:"multiline,omitempty" jsonschema:"Let a match span lines, and . match a newline."`
}

// grep is a prepared search.
type grep struct {
	View
	start     resolvedPath
	query     wire.Query
	canonical string
	lines     wire.LinesRequest
	namesOnly bool
}

func newGrep() tool.Tool {
	const description = "Search the contents of files with a regular expression. " +
		"Use it instead of grep or rg in Bash. " +
		"Dotfiles are searched; binary files and what git ignores are not, unless path names an ignored place. " +
		`Escape literal brackets, as in interface\{\}. Results are sorted by path and come in pages.`
	return Viewing("Grep", description, func(ctx context.Context, v View, a grepArgs) (tool.Plan, error) {
		g, err := prepareGrep(ctx, v, a)
		return tool.Plan{Requires: g.start.needs(gate.Read), Summary: g.start.Path, Run: g.run}, err
	})
}

func prepareGrep(ctx context.Context, v View, a grepArgs) (g grep, err error) {
	limit := grepPage
	if a.HeadLimit != nil {
		limit = cmp.Or(min(*a.HeadLimit, search.MaxPage), search.MaxPage)
	}
	if min(a.After, a.Before, a.Around, a.Offset, limit) < 0 || max(a.After, a.Before, a.Around) > maxContext {
		return g, fault.New(fault.Invalid, "no number can be negative, and -A, -B and -C can be at most %d", maxContext)
	}
	pattern := wire.Pattern{Text: a.Pattern, IgnoreCase: a.IgnoreCase, Multiline: a.Multiline}
	g = grep{View: v, namesOnly: a.OutputMode != "content" && a.OutputMode != "count", lines: wire.LinesRequest{
		Pattern: pattern, Count: a.OutputMode == "count", Numbers: a.Numbers == nil || *a.Numbers,
		Before: cmp.Or(a.Before, a.Around), After: cmp.Or(a.After, a.Around), Offset: a.Offset, Limit: limit,
	}}
	g.canonical, err = search.Canonical(pattern)
	if err != nil {
		return g, err
	}
	g.start, err = v.resolve(ctx, cmp.Or(a.Path, "."))
	if err != nil {
		return g, err
	}
	g.query = wire.Query{Filter: v.filter(g.start), Pattern: &pattern}
	if a.Type != "" {
		g.query.Names, err = search.TypeNames(a.Type)
		if err != nil {
			return g, err
		}
	}
	for _, glob := range splitGlobs(a.Glob) {
		glob, except := strings.CutPrefix(glob, "!")
		if err := checkGlob(glob); err != nil {
			return g, err
		}
		if !strings.Contains(strings.TrimSuffix(glob, "/"), "/") {
			glob = "**/" + glob
		}
		// Models write it from the workspace's top as often as from path.
		glob = strings.TrimPrefix(path.Clean("/"+glob), "/")
		forms := slices.Compact([]string{glob, strings.TrimPrefix(glob, g.start.Path+"/")})
		if except {
			g.query.Except = append(append(g.query.Except, forms...), glob+"/**")
		} else {
			g.query.Globs = append(g.query.Globs, forms...)
		}
	}
	return g, nil
}

// splitGlobs splits at spaces and commas, except within braces.
func splitGlobs(text string) (globs []string) {
	depth, from := 0, 0
	for i, c := range text + "," {
		switch {
		case c == '{':
			depth++
		case c == '}':
			depth--
		case (c == ',' || c == ' ') && depth <= 0, i == len(text):
			if i > from {
				globs = append(globs, text[from:i])
			}
			from = i + 1
		}
	}
	return globs
}

func (g grep) run(ctx context.Context) (tool.Result, error) {
	found, err := g.find(ctx)
	if err != nil {
		return tool.Result{}, err
	}
	page := listPage(found.Files, g.lines.Offset, g.lines.Limit)
	if !g.namesOnly && len(found.Files) > 0 {
		// Every file gives a line or more, so no further ones can be needed.
		g.lines.Files = found.Files[:min(len(found.Files), min(g.lines.Offset, search.MaxFiles)+2*g.lines.Limit+1)]
		page, err = wire.ToolLines.Call(ctx, g.guest, g.lines)
		if err != nil {
			return tool.Result{}, err
		}
	}
	switch {
	case page.More:
		const note = "[There is more, in %s in all. Continue with offset=%d, or narrow the search.]"
		page.Lines = append(page.Lines, fmt.Sprintf(note, total(found), g.lines.Offset+len(page.Lines)))
	case len(page.Lines) > 0:
	case len(found.Files) > 0:
		page.Lines = []string{fmt.Sprintf("The results, in %s, end before offset %d.", total(found), g.lines.Offset)}
	case strings.Contains(g.canonical, `\n`) && !g.lines.Pattern.Multiline:
		page.Lines = []string{"No matches. For a match that spans lines, set multiline."}
	case g.start.Dir && !found.DirIgnored:
		page.Lines = []string{"No matches, in the text files that git does not ignore."}
	default:
		page.Lines = []string{"No matches. Binary files are not searched."}
	}
	return tool.Result{Text: strings.Join(append(page.Lines, g.unsearched(g.start, found)...), "\n")}, nil
}

func (g grep) find(ctx context.Context) (wire.Found, error) {
	switch {
	case !g.start.Exists:
		return wire.Found{}, fault.New(fault.NotFound, "there is no file or directory %s", g.start).
			WithHint("paths are relative to %s", g.Root())
	case !g.start.Dir:
		page, err := wire.ToolLines.Call(ctx, g.guest,
			wire.LinesRequest{Pattern: g.lines.Pattern, Files: []string{g.start.Path}})
		if !page.More {
			return wire.Found{}, err
		}
		return wire.Found{Files: []string{g.start.Path}}, err
	// ripgrep does not match \n against CRLF.
	case !g.lines.Pattern.Multiline:
		if found, err := g.ripgrep(ctx); !errors.Is(err, errNoRipgrep) {
			return found, err
		}
	}
	return wire.ToolFind.Call(ctx, g.guest, g.query)
}

var (
	errNoRipgrep = errors.New("ripgrep is not there, or does not take the pattern")
	errEnough    = errors.New("enough names")
)

func (g grep) ripgrep(ctx context.Context) (found wire.Found, err error) {
	// Whether the top is ignored is known, so there the survey need not come first.
	var survey errgroup.Group
	survey.Go(func() (err error) {
		found, err = wire.ToolFind.Call(ctx, g.guest, wire.Query{Filter: g.query.Filter, Survey: true})
		return err
	})
	argv := []string{
		"rg", "--no-config", "--files-with-matches", "--null", "--hidden", "--crlf",
		"--no-messages", "--no-ignore-messages",
		"--no-ignore-global", "--no-ignore-dot", "--no-ignore-exclude", "--glob=!.git", "--regexp=" + g.canonical,
	}
	if g.start.Path != "." && survey.Wait() == nil && found.DirIgnored {
		argv = append(argv, "--no-ignore")
	}
	// As a type, unlike as a glob, a pattern does not override ignore rules.
	for _, name := range g.baseNames() {
		argv = append(argv, "--type-add=wanted:"+name, "--type=wanted")
	}
	names := &nameList{filter: g.query.Filter}
	result, err := wire.Run(ctx, g.guest, wire.Command{
		Argv: append(argv, "--", "./"+g.start.Path), Dir: g.Root(), Env: g.env, Stdout: names,
	})
	overflow := errors.Is(err, errEnough)
	switch surveyErr := survey.Wait(); {
	case surveyErr != nil:
		return found, surveyErr
	case overflow:
	case fault.Is(err, fault.Unsupported), // there is no sandbox to run it in
		fault.Is(err, fault.NotFound),
		err == nil && (result.ExitCode > 2 || result.ExitCode == 2 && len(result.Stderr) > 0):
		return found, errNoRipgrep
	case err != nil:
		return found, err
	}
	slices.Sort(names.files)
	found.Files, found.Overflow = names.files, overflow
	return found, nil
}

// baseNames returns patterns that the base name of every wanted file matches,
// or nil. They only save ripgrep work: the filter has the last word.
func (g grep) baseNames() (names []string) {
	if g.query.Names != nil {
		return g.query.Names
	}
	for _, glob := range g.query.Globs {
		name := path.Base(glob)
		if strings.Contains(name, ":") || strings.Contains(name, "**") || checkGlob(name) != nil {
			return nil
		}
		names = append(names, name)
	}
	return names
}

// nameList takes in names that each end in a NUL.
type nameList struct {
	filter  wire.Filter
	files   []string
	partial []byte
	bytes   int
}

func (l *nameList) Write(data []byte) (int, error) {
	l.partial = append(l.partial, data...)
	for {
		name, rest, whole := bytes.Cut(l.partial, []byte{0})
		if len(l.files) == search.MaxFiles || l.bytes+len(name) > 24<<20 {
			return 0, errEnough
		} else if !whole {
			return len(data), nil
		}
		if rel := path.Clean(string(name)); search.Accepts(l.filter, rel) {
			l.files, l.bytes = append(l.files, rel), l.bytes+len(rel)
		}
		l.partial = rest
	}
}
