package cli

import (
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
)

func (a *app) urlCommand() *cobra.Command {
	var req api.URLRequest
	return a.workspaceCommand(&cobra.Command{
		Use:   "url [NAME] SERVICE|PORT",
		Short: "Print the URL of a service or a port",
		Long: `Print where a browser can reach a service of berth.toml, or any port in the
workspace. The URL stays the same across restarts, and opening it starts a
stopped workspace. Only your own processes can connect to it.`,
		Example: "berth url fix web\nberth url fix 5173",
		PreRunE: func(cmd *cobra.Command, args []string) error {
			word := args[len(args)-1]
			if strings.Trim(word, "0123456789") != "" {
				req.Service = word
				return nil
			}
			port, err := strconv.ParseUint(word, 10, 16)
			if err != nil || port == 0 {
				return usage(cmd, "%q is not a port from 1 to 65535", word)
			}
			req.Port = int(port)
			return nil
		},
	}, func(ctx context.Context, ws *client.Workspace, _ []string) error {
		url, err := ws.URL(ctx, req)
		if err != nil {
			return err
		}
		return a.printf(url, "%s", url.URL)
	})
}
