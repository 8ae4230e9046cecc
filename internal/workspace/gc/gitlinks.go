package gc

import (
	"context"
	"errors"
	"slices"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/git/private"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/store"
)

// HideGitlinks does [private.HideGitlinks], in the background, for the workspaces that no
// sync would reach because nobody uses them. Version 0.1 hid none.
func HideGitlinks(m *workspace.Manager, tenant string) {
	m.Later("keep git out of nested repositories", func() error {
		ctx := context.Background()
		all, err := m.Records.All(ctx,
			store.Query{Tenant: tenant, States: []api.State{api.Active, api.Stopped, api.Unknown}})
		for _, w := range all {
			if slices.ContainsFunc(w.Worktrees, exposed) {
				err = errors.Join(err, hideGitlinks(ctx, m, w.Key))
			}
		}
		return err
	})
}

// exposed is false for a tree that is gone, or on another machine.
func exposed(u git.Worktree) bool {
	hidden, err := private.GitlinksHidden(u)
	return err == nil && !hidden
}

func hideGitlinks(ctx context.Context, m *workspace.Manager, key store.Key) error {
	s, err := m.Hold(ctx, key)
	if err != nil {
		return err
	}
	defer s.Leave()
	w := s.Lease.Record()
	if s.Live() != nil || w.Usable() != nil {
		return nil
	}
	for _, u := range w.Worktrees {
		err = errors.Join(err, private.HideGitlinks(u))
	}
	return err
}
