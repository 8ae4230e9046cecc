package cli

import (
	"context"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
)

func (a *app) urlCommand() *cobra.Command {
	var req api.URLRequest
	var ttl time.Duration
	var alone bool
	cmd := a.workspaceCommand(&cobra.Command{
		Use:   "url [NAME] SERVICE|PORT",
		Short: "Print the URL of a service or a port",
		Long: `Print where a browser can reach a service of berth.toml, or any port in the
workspace. The URL stays the same across restarts, and opening it starts a
stopped workspace. Only your own processes can connect to it.

A server ($BERTH_SERVER) gives a new preview instead: a URL that anyone who has
it can open, until it expires or berth previews revokes it.`,
		Example: "berth url fix web\nberth url fix 5173\nberth url fix web --ttl 10m",
		PreRunE: func(cmd *cobra.Command, args []string) error {
			if req.TTLMS = ttl.Milliseconds(); req.TTLMS <= 0 && cmd.Flags().Changed("ttl") {
				return usage(cmd, "--ttl cannot be %s", ttl)
			}
			word := args[len(args)-1]
			alone = len(args) == 1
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
		if err != nil && alone && req.Service != "" {
			if _, missing := a.find(ctx, req.Service); missing == nil {
				return fault.New(fault.Invalid, "a URL leads to one service or port of %s", req.Service).
					WithHint("name it after the workspace; berth show %s lists them", req.Service)
			}
		}
		if err != nil {
			return err
		}
		if url.ID != "" && a.interactive() {
			a.note("anyone who has this URL can open it until %s", url.Expires.Local().Format(time.DateTime))
		}
		return a.printf(url, "%s", url.URL)
	})
	cmd.Flags().DurationVar(&ttl, "ttl", 0, "end a preview after this `TIME` instead of an hour")
	return cmd
}

func (a *app) previewsCommand() *cobra.Command {
	var req api.RevokePreviewsRequest
	var revoking bool
	cmd := a.workspaceCommand(&cobra.Command{
		Use:   "previews [NAME]",
		Short: "List or revoke the previews that a server has given",
		Long: `List the previews that berth url has made on a server, and that still work.
Their URLs are not shown again. Revoking one also ends its open connections.`,
		Example: "berth previews fix\nberth previews fix --revoke URL\nberth previews fix --revoke-all",
		PreRun:  func(cmd *cobra.Command, _ []string) { revoking = req.All || cmd.Flags().Changed("revoke") },
	}, func(ctx context.Context, ws *client.Workspace, _ []string) error {
		if revoking {
			ended, err := ws.RevokePreviews(ctx, req)
			if err != nil {
				return err
			}
			return a.printf(ended, "previews revoked: %d", len(ended.Previews))
		}
		list, err := ws.Previews(ctx)
		if err != nil {
			return err
		}
		return a.print(list, func(out io.Writer) { a.listPreviews(out, list.Previews) })
	})
	cmd.Flags().StringVar(&req.ID, "revoke", "", "end the preview with this `ID` or URL")
	cmd.Flags().BoolVar(&req.All, "revoke-all", false, "end all of the workspace's previews")
	return cmd
}

func (a *app) listPreviews(out io.Writer, previews []api.URL) {
	if len(previews) == 0 {
		a.note("no previews; on a server, berth url makes one")
		return
	}
	var rows [][]string
	for _, p := range previews {
		rows = append(rows, []string{p.ID, strconv.Itoa(p.Port), p.Service, p.Expires.Local().Format(time.DateTime)})
	}
	a.table(out, []string{"ID", "PORT", "SERVICE", "EXPIRES"}, rows)
}
