package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
)

func (a *app) killCommand() *cobra.Command {
	var mode string
	modes := []string{string(api.StopInterrupt), string(api.StopTerminate), string(api.StopKill)}
	cmd := a.workspaceCommand(&cobra.Command{
		Use:   "kill [NAME] HANDLE",
		Short: "Stop a process and all that it started",
		Long: `Stop a process and all that it started. terminate sends SIGTERM, and SIGKILL two
seconds later; interrupt sends SIGINT, which the process may survive.`,
		Example: `berth kill fix pk3v7q2mzd
berth kill fix pk3v7q2mzd --mode interrupt`,
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			if !slices.Contains(modes, mode) {
				return usage(cmd, "--mode %s is not interrupt, terminate or kill", mode)
			}
			return nil
		},
	}, func(ctx context.Context, ws *client.Workspace, args []string) error {
		p, err := ws.Kill(ctx, api.KillRequest{Handle: args[0], Mode: api.StopMode(mode)})
		if err != nil {
			return err
		}
		return a.printf(p, "%s: %s", p.Handle, processCondition(p))
	})
	cmd.Flags().StringVar(&mode, "mode", string(api.StopTerminate), "the `MODE`: interrupt, terminate or kill")
	_ = cmd.RegisterFlagCompletionFunc("mode", oneOf(modes...)) // the flag exists
	return cmd
}
