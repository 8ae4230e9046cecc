package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/internal/server/daemon"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/provider"
)

func (a *app) adoptCommand() *cobra.Command {
	return a.command(&cobra.Command{
		Use:   "adopt NAME DIR",
		Short: "Give an existing worktree a sandbox and checkpoints",
		Long: `Give a linked worktree that you made yourself a sandbox and checkpoints. It
stays yours: berth rm releases it, and never deletes it or its branch.`,
		Example:           "berth adopt spike ../shop-spike",
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
	}, func(ctx context.Context, args []string) error {
		if err := record.CheckName(args[0]); err != nil {
			return err
		}
		dir, err := a.serverPath(args[1])
		if err != nil {
			return err
		}
		a.preflight = func(ctx context.Context) error { return daemon.CheckRepository(ctx, dir) }
		ws, err := a.withSandbox(ctx, provider.Local, func(c *client.Client) (*client.Workspace, error) {
			return c.Adopt(ctx, api.AdoptRequest{Name: args[0], Dir: dir})
		})
		if err != nil {
			return err
		}
		return a.printMade(ws.Seen())
	})
}
