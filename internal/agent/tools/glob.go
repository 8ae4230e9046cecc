package tools

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/guest/search"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/tool"
)

const globPage = 500

type globArgs struct {
	Pattern string `json:"pattern" jsonschema:"Such as **/*.go or src/*.{ts,tsx}. * stays within a directory and ** crosses them."`
	Path    string `json:"path,omitempty" jsonschema:"The directory that the pattern starts from; the workspace by default."`
}

func newGlob() tool.Tool {
	const description = "List the files whose paths match a pattern, in order. Dotfiles are included. " +
		"What git ignores is left out unless the pattern or path starts inside it."
	return Viewing("Glob", description, func(ctx context.Context, v View, a globArgs) (tool.Plan, error) {
		start, glob, err := v.splitGlob(ctx, a.Path, a.Pattern)
		run := func(ctx context.Context) (tool.Result, error) {
			found, err := v.glob(ctx, start, glob)
			if err != nil {
				return tool.Result{}, err
			}
			page := listPage(found.Files, 0, globPage)
			switch {
			case page.More:
				const note = "[These are the first %d of %s. Narrow the pattern or the path for the rest.]"
				page.Lines = append(page.Lines, fmt.Sprintf(note, len(page.Lines), total(found)))
			case len(found.Files) == 0 && !strings.Contains(a.Pattern, "/"):
				page.Lines = []string{"No files match. To look in subdirectories too, start the pattern with **/."}
			case len(found.Files) == 0:
				page.Lines = []string{"No files match."}
			}
			return tool.Result{Text: strings.Join(append(page.Lines, v.unsearched(start, found)...), "\n")}, nil
		}
		return tool.Plan{Requires: start.needs(gate.Read), Summary: start.Path, Run: run}, err
	})
}

func checkGlob(pattern string) error {
	// Matching tries every combination of choices.
	if len(pattern) > 1024 || strings.Count(pattern, "{") > 8 || strings.Count(pattern, "**") > 8 || pattern == "" ||
		!doublestar.ValidatePattern(pattern) {
		return fault.New(fault.Invalid, "%.80q is not a glob, or is too complex", pattern).
			WithHint(`put \ before a [ or { that is meant literally`)
	}
	return nil
}

// splitGlob resolves the part of a pattern that is a plain path. The rest is
// empty when the whole pattern names a file.
func (v View) splitGlob(ctx context.Context, dir, pattern string) (start resolvedPath, rest string, err error) {
	if err := checkGlob(pattern); err != nil {
		return resolvedPath{}, "", err
	}
	base, rest := doublestar.SplitPattern(pattern)
	if !strings.ContainsAny(rest, `*?[{\`) {
		base, rest = base+"/"+rest, ""
	}
	if dir != "" && !path.IsAbs(base) {
		base = dir + "/" + base
	}
	start, err = v.resolve(ctx, base)
	if start.Dir {
		rest = cmp.Or(rest, "**")
	}
	return start, rest, err
}

func (v View) glob(ctx context.Context, start resolvedPath, glob string) (wire.Found, error) {
	switch {
	case start.Dir:
		filter := v.filter(start)
		filter.Globs = []string{glob}
		return wire.ToolFind.Call(ctx, v.guest, wire.Query{Filter: filter})
	case start.Exists && glob == "":
		return wire.Found{Files: []string{start.Path}}, nil
	}
	return wire.Found{}, nil
}

// filter hides what the Read rules deny. It also hides what they would ask
// about, unless the search starts inside that and so has been asked about.
func (v View) filter(start resolvedPath) wire.Filter {
	f := wire.Filter{Dir: start.Path, Root: v.Root(), Hidden: v.Policy.Places.Globs(gate.Read, v.Policy.Rules.Deny)}
	for _, glob := range v.Policy.Places.Globs(gate.Read, v.Policy.Rules.Ask) {
		if !search.Hides(wire.Filter{Root: f.Root, Hidden: []string{glob}}, start.Path) {
			f.Hidden = append(f.Hidden, glob)
		}
	}
	return f
}

func listPage(files []string, offset, limit int) wire.Page {
	page := search.NewPager(0, limit)
	for _, name := range files[min(offset, len(files)):] {
		if !page.Add(search.Name(name)) {
			break
		}
	}
	return page.Page
}

func total(found wire.Found) string {
	if found.Overflow {
		return fmt.Sprintf("more than %d files", len(found.Files))
	}
	return count(len(found.Files), "file")
}

// unsearched says what may have hidden results. It does not say whether a rule
// did, which would tell what a denied file holds.
func (v View) unsearched(start resolvedPath, found wire.Found) (notes []string) {
	if found.Ignored > 0 {
		names := slices.Clone(found.Skipped)
		for i, name := range names {
			names[i] = search.Name(name)
		}
		if more := found.Ignored - len(names); more > 0 {
			names = append(names, fmt.Sprintf("and %d more", more))
		}
		notes = append(notes, fmt.Sprintf("[Ignored by git and not searched: %s. Give one as path to search it.]",
			strings.Join(names, ", ")))
	}
	if len(v.filter(start).Hidden) > 0 {
		notes = append(notes, "[Paths that the operator's Read rules restrict are left out.]")
	}
	return notes
}
