package land

import (
	"context"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/git/private"
	"github.com/berth/berth/internal/workspace/live"
)

// PushFromInside is [Push] of one repository, as a [live.Pusher]. It is part of the
// step of the command that asked, so it takes no permit and no checkpoint.
func PushFromInside(ctx context.Context, ws *live.Workspace, asked private.RemotePush) (sent string, err error) {
	if _, err := ws.Git.Flush(ctx); err != nil {
		return "", err
	}
	err = ws.Peek(ctx, func(point checkpoint.Checkpoint) error {
		if state, _ := git.StateOf(point.States, asked.Rel); state.Commit != asked.New {
			return fault.New(fault.Mismatched, "only the commit at HEAD can be pushed from here").
				WithHint("check out what you want to push")
		}
		req := api.PushRequest{Remote: asked.Remote, To: asked.Branch, Force: forces(ctx, ws, asked)}
		all, err := preparePushes(ctx, ws, point, pushOptions{PushRequest: req, only: asked.Rel})
		if err == nil {
			err = sendAll(ctx, all)
		}
		if err == nil {
			sent = all[len(all)-1].Head // its submodules come first
		}
		return err
	})
	return sent, err
}

// forces reports whether git inside was told to force, without which it asks only for
// a fast-forward.
func forces(ctx context.Context, ws *live.Workspace, asked private.RemotePush) bool {
	for _, r := range ws.Record().Worktrees {
		if r.Rel == asked.Rel && asked.Old != "" {
			forward, err := r.Repo.IsAncestor(ctx, asked.Old, asked.New)
			return err == nil && !forward
		}
	}
	return false
}
