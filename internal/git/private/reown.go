package private

import (
	"context"
	"os"

	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/tree/gitdir"
)

// reown has [gitdir.Dir.Reown] done once for a private directory of root's. It
// fails only while git is at work inside, and the next sync tries again.
func (u *worktree) reown(ctx context.Context, look gitdir.Look) {
	if u.Reowned || look.Damage != 0 || os.Geteuid() != 0 {
		return
	}
	_, err := wire.GitReown.Call(ctx, u.config.Guest, u.privateDir())
	u.Reowned = err == nil
}
