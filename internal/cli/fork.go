package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/internal/state/record"
)

func (a *app) forkCommand() *cobra.Command {
	var req api.ForkRequest
	cmd := a.workspaceCommand(&cobra.Command{
		Use:   "fork [NAME] NEW",
		Short: "Copy a workspace, as it is now or was at a checkpoint",
		Example: `berth fork fix fix-b
berth fork fix retry --checkpoint 3`,
	}, func(ctx context.Context, ws *client.Workspace, _ []string) error {
		fork, err := ws.Fork(ctx, req)
		if err != nil {
			return err
		}
		return a.printMade(fork.Seen())
	})
	cmd.PreRunE = func(_ *cobra.Command, args []string) error {
		req.Name = args[len(args)-1]
		return record.CheckName(req.Name)
	}
	cmd.Flags().StringVar(&req.Checkpoint, "checkpoint", "", "start from the checkpoint `ID`, which berth log shows")
	return cmd
}
