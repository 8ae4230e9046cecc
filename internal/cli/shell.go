package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
)

func (a *app) shellCommand() *cobra.Command {
	var o execOptions
	cmd := passthrough(a.workspaceCommand(&cobra.Command{
		Use:   "shell [NAME]",
		Short: "Open a shell in a workspace's sandbox",
		Long: `Open your $SHELL in the sandbox, or sh where it does not exist. All that you do
in it is one step that can be undone. When stdin is not a terminal, the shell
reads its commands from it.`,
		Example: "berth shell fix",
		PreRunE: o.check,
	}, func(ctx context.Context, ws *client.Workspace, _ []string) error {
		o.tty = isTerminal(a.stdin)
		p, err := a.foreground(ctx, ws, a.execRequest(ws, o, []string{cmp.Or(a.env.Get("SHELL"), "bash")}))
		if fault.Is(err, fault.NotFound) && p.Handle == "" {
			p, err = a.foreground(ctx, ws, a.execRequest(ws, o, []string{"sh"}))
		}
		if err != nil {
			return err
		}
		return a.exitLike(ws, p)
	}))
	o.addDirAndEnvFlags(cmd)
	return cmd
}
