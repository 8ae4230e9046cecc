package rules

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/berth/berth/internal/git"
)

const (
	maxSubject = 72
	maxListed  = 20
)

// Draft returns a message that describes all that is uncommitted in a workspace,
// or "" if nothing is.
func Draft(ctx context.Context, name string, works []git.Work) (string, error) {
	var all []git.FileDiff
	for _, w := range works {
		files, err := git.Comparison{Worktree: w.Worktree, From: w.State.Commit, To: w.Tree}.Files(ctx)
		if err != nil {
			return "", err
		}
		all = append(all, files...)
	}
	if len(all) == 0 {
		return "", nil
	}
	return describe(name, all), nil
}

// pending lists what a work's commit would change, by paths from its own top.
// That includes each of the later works that lies in it and is to be committed.
func pending(ctx context.Context, w git.Work, later []git.Work, committed map[string]string) ([]git.FileDiff, error) {
	top := strings.TrimPrefix(w.Worktree.Rel+"/", "./")
	comparison := git.Comparison{Worktree: w.Worktree, From: w.State.Commit, To: w.Tree}
	comparison.Worktree.Rel = "."
	files, err := comparison.Files(ctx)
	var outer []string
	for _, inner := range later {
		dir, inside := strings.CutPrefix(inner.Worktree.Rel, top)
		nested := slices.ContainsFunc(outer, func(o string) bool { return strings.HasPrefix(dir, o+"/") })
		if !inside || nested || committed[inner.Worktree.Rel] == "" {
			continue
		}
		outer = append(outer, dir)
		if !slices.ContainsFunc(files, func(f git.FileDiff) bool { return f.Path == dir }) {
			files = append(files, git.FileDiff{Path: dir, Status: 'M'})
		}
	}
	return files, err
}

// describe says in a subject what was done to which files, and lists them below.
func describe(workspace string, files []git.FileDiff) string {
	files = slices.Clone(files)
	slices.SortStableFunc(files, func(a, b git.FileDiff) int { return b.Added + b.Deleted - a.Added - a.Deleted })
	lines := []string{subject(files), "", "From the workspace " + workspace + ":", ""}
	for _, f := range files[:min(len(files), maxListed)] {
		line := "- " + verb(f) + " " + object(f, git.Quote)
		if f.Added+f.Deleted > 0 {
			line += fmt.Sprintf(" (+%d -%d)", f.Added, f.Deleted)
		}
		lines = append(lines, line)
	}
	if len(files) > maxListed {
		lines = append(lines, "- and "+english.Plural(len(files)-maxListed, "more file", ""))
	}
	return strings.Join(lines, "\n")
}

func verb(f git.FileDiff) string {
	return cmp.Or(map[byte]string{'A': "add", 'D': "remove", 'R': "rename"}[f.Status], "update")
}

func object(f git.FileDiff, show func(string) string) string {
	if f.OldPath == "" {
		return show(f.Path)
	}
	if show(f.OldPath) == show(f.Path) {
		show = git.Quote
	}
	return show(f.OldPath) + " to " + show(f.Path)
}

// subject is the most telling of several that fits. The largest change comes first.
func subject(files []git.FileDiff) string {
	base := func(name string) string { return git.Quote(path.Base(name)) }
	count, where := english.Plural(len(files), "file", ""), ""
	if dir := commonDir(files); dir != "." {
		where = " in " + git.Quote(dir)
	}
	largest := verb(files[0]) + " " + object(files[0], base)
	if len(files) > 1 {
		largest += " and change " + english.Plural(len(files)-1, "other file", "")
	}
	choices := []string{largest + where, largest, "change " + count + where, "change " + count}
	if len(files) <= maxListed {
		choices = append([]string{clauses(files, git.Quote), clauses(files, base) + where}, choices...)
	}
	best := choices[slices.IndexFunc(choices, func(s string) bool { return len(s) <= maxSubject })]
	return strings.ToUpper(best[:1]) + best[1:]
}

// clauses names every file, as in "add a and b; update c".
func clauses(files []git.FileDiff, show func(string) string) string {
	var verbs, parts []string
	objects := map[string][]string{}
	for _, f := range files {
		if objects[verb(f)] == nil {
			verbs = append(verbs, verb(f))
		}
		objects[verb(f)] = append(objects[verb(f)], object(f, show))
	}
	for _, v := range verbs {
		parts = append(parts, v+" "+english.WordSeries(objects[v], "and"))
	}
	return strings.Join(parts, "; ")
}

func commonDir(files []git.FileDiff) string {
	dir := path.Dir(files[0].Path)
	for _, f := range files {
		for dir != "." && !strings.HasPrefix(f.Path, dir+"/") {
			dir = path.Dir(dir)
		}
	}
	return dir
}
