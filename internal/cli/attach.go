package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
)

// replayed is how much earlier output attach shows: enough to redraw a screen.
const replayed = 64 << 10

func (a *app) attachCommand() *cobra.Command {
	return passthrough(a.workspaceCommand(&cobra.Command{
		Use:   "attach [NAME] HANDLE",
		Short: "Connect to a background process",
		Long: `Show a process's latest output, pass input and Ctrl-C on to it, and exit with
its exit code. To leave it running, type Ctrl-] if it has a terminal, and
Ctrl-\ if not.`,
		Example: "berth attach fix pk3v7q2mzd",
	}, func(ctx context.Context, ws *client.Workspace, args []string) error {
		ctx, c := a.newConsole(ctx, true)
		p, err := ws.Join(ctx, api.JoinRequest{Handle: args[0], Cursor: -replayed}, c.streams())
		switch c.close(); {
		case c.detached.Load():
			a.note("detached from %s", args[0])
			return nil
		case err != nil:
			return err
		}
		return a.exitLike(ws, p)
	}))
}
