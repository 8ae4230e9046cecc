package land

import (
	"context"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/git"
)

// autoruns sorts the files, and names each once.
func autoruns(found []git.Autorun) (files []api.Autorun) {
	for _, f := range found {
		files = append(files, api.Autorun(f))
	}
	slices.SortFunc(files, func(a, b api.Autorun) int { return strings.Compare(a.Path, b.Path) })
	return slices.Compact(files)
}

// AutorunsIn finds them among the files that differ.
func AutorunsIn(ctx context.Context, comparisons []git.Comparison) ([]api.Autorun, error) {
	var all []git.Autorun
	for _, comparison := range comparisons {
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
