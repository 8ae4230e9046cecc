package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/berth/berth/client"
)

func (a *app) stopCommand() *cobra.Command {
	return a.workspaceCommand(&cobra.Command{
		Use:     "stop [NAME]",
		Short:   "End a workspace's processes; its next use resumes it",
		Example: "berth stop fix",
	}, func(ctx context.Context, ws *client.Workspace, _ []string) error {
		if err := ws.Stop(ctx); err != nil {
			return err
		}
		w, err := ws.Info(ctx)
		if err != nil {
			return err
		}
		return a.printf(w, "%s is %s", w.Name, condition(w))
	})
}
