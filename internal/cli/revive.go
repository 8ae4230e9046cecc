package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
)

func (a *app) reviveCommand() *cobra.Command {
	return a.workspaceCommand(&cobra.Command{
		Use:               "revive [NAME]",
		Short:             "Bring a removed workspace back whole",
		Example:           "berth revive fix",
		ValidArgsFunction: a.completeNames(func(w api.Workspace) bool { return w.State == api.Closed }),
	}, func(ctx context.Context, ws *client.Workspace, _ []string) error {
		if err := ws.Revive(ctx); err != nil {
			return err
		}
		w, err := ws.Info(ctx)
		if err != nil {
			return err
		}
		return a.printMade(w)
	})
}
