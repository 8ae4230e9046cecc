package git

import (
	"context"
	"slices"
)

// AllIn reports whether the snapshot's works hold every file that it has changed,
// and so none of those is ignored. The works are those of [Snapshot.Work].
func (s Snapshot) AllIn(ctx context.Context, works []Work) (bool, error) {
	byRel := map[string]*Work{}
	for i := range works {
		byRel[works[i].Worktree.Rel] = &works[i]
	}
	names := map[*Work][]string{}
	for _, change := range s.Changes {
		if w, name := owning(byRel, change.Path); !change.Deleted && !change.Mode.IsDir() {
			names[w] = append(names[w], name)
		}
	}
	for w, changed := range names {
		if w == nil {
			return false, nil // it lies between the repositories
		}
		entries, err := w.Worktree.Repo.listTree(ctx, w.Tree)
		if err != nil || slices.ContainsFunc(changed, func(name string) bool { return entries[name] == entry{} }) {
			return false, err
		}
	}
	return true, nil
}
