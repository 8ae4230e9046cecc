package checkpoint

import (
	"context"
	"slices"
)

// Tips returns, by unit, the commits that checkpoints have seen the workspace's
// branch at. A commit that was only looked at is not among them.
func (a Archive) Tips(ctx context.Context) (map[string][]string, error) {
	history, err := a.headers(ctx, 0)
	tips := map[string][]string{}
	for _, h := range history {
		for _, state := range h.States {
			if state.OnBranch() && !slices.Contains(tips[state.Unit], state.Commit) {
				tips[state.Unit] = append(tips[state.Unit], state.Commit)
			}
		}
	}
	return tips, err
}
