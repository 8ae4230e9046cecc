package private

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/tree/gitdir"
)

// holdIndex keeps the user's git status from running a hook of the sandbox's.
// That command saves the index if it can lock it, and then runs the hooks for
// post-index-change. So while the tree has such a hook that the user's checkout
// does not, berth leaves a lock of its own, which its next look clears.
func (u *worktree) holdIndex(ctx context.Context) {
	if u.AsRepo().RulesStamp(ctx) != u.Sources.Stamp || u.Sources.Stamp == "" {
		if _, now, err := readSettings(ctx, u.Worktree); err == nil { // or else what was known stands
			u.Sources.Stamp, u.Sources.IndexHooks = now.Stamp, now.IndexHooks
		}
	}
	at := slices.IndexFunc(u.Sources.IndexHooks, u.UnlikeCheckout)
	if at < 0 {
		u.HeldFor = ""
		return
	}
	hook := u.Sources.IndexHooks[at]
	// This fails only while the user's git has the lock.
	if onHost(u.Worktree, (*gitdir.Dir).HoldIndex) == nil && hook != u.HeldFor {
		u.HeldFor = hook
		caller.Note(ctx, "%s is not as in your checkout, and your own git status in the tree would run it; until it is, "+
			"berth holds index.lock there, so stage and commit inside the workspace", git.Quote(filepath.Join(u.Rel, hook)))
	}
}
