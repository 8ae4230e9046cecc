package cli

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
)

func (a *app) portCommand() *cobra.Command {
	var req api.ForwardRequest
	cmd := a.workspaceCommand(&cobra.Command{
		Use:   "port [NAME] PORT",
		Short: "Make a workspace's port reachable from the host",
		Long: `Forward a port of the host's localhost to a TCP port in the workspace, and
print its URL. The forward lasts until the workspace stops, and only your own
processes can connect to it. For a browser, berth url gives a URL that lasts.`,
		Example: "berth port fix 3000\nberth port fix 5432 --host-port 15432",
		PreRunE: func(cmd *cobra.Command, args []string) error {
			port, err := strconv.ParseUint(args[len(args)-1], 10, 16)
			req.Port = int(port)
			if err != nil || port == 0 {
				return usage(cmd, "%q is not a port from 1 to 65535", args[len(args)-1])
			}
			return nil
		},
	}, func(ctx context.Context, ws *client.Workspace, _ []string) error {
		forward, err := ws.Forward(ctx, req)
		if err != nil {
			return err
		}
		if a.remote() {
			a.note("this address is on the server's machine; berth url gives a preview")
		}
		return a.printf(forward, "%s", forward.URL)
	})
	cmd.Flags().IntVar(&req.HostPort, "host-port", 0, "take this `PORT` on the host instead of a free one")
	return cmd
}
