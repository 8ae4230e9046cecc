package land

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
)

// autoruns sorts the files, and names each once.
func autoruns(found []git.Autorun) (files []api.Autorun) {
	for _, f := range found {
		files = append(files, api.Autorun(f))
	}
	slices.SortFunc(files, func(a, b api.Autorun) int { return strings.Compare(a.Path, b.Path) })
	return slices.Compact(files)
}

// mergedAutoruns finds them in the works that the targets do not have yet.
func mergedAutoruns(ctx context.Context, w record.Workspace, works []git.Work, into string) ([]api.Autorun, error) {
	branches := targets(w)
	for rel, target := range branches {
		branches[rel] = cmp.Or(into, target)
	}
	starts, err := git.ForkPoints(ctx, works, branches)
	if err != nil {
		return nil, err
	}
	var all []git.Autorun
	for i, work := range works {
		comparison := git.Comparison{Worktree: work.Worktree, From: starts[i], To: work.Tree}
		files, err := comparison.Files(ctx)
		if err != nil {
			return nil, err
		}
		found, err := comparison.Autoruns(ctx, files)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return autoruns(all), nil
}
