package cli

import (
	"context"
	"net"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/internal/base/proc"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/server/daemon"
	"github.com/berth/berth/internal/server/ui"
)

func (a *app) uiCommand() *cobra.Command {
	var port uint16
	cmd := a.clientCommand(&cobra.Command{
		Use:        "ui",
		SuggestFor: []string{"dashboard", "web"},
		Short:      "Watch, review and land work in a browser",
		Long: `Serve a page on 127.0.0.1 until Ctrl-C, and print a link to it. There you see
which agent needs you, review its work, and sync, merge or remove it.

The link lets one browser in, which can then do all that you can. Once it has
been used, a new one for another browser goes to stderr.`,
		Example: "berth ui\nberth ui --port 7434",
	}, func(ctx context.Context, c *client.Client, _ []string) error {
		// A server that is away, or a wrong token, is better told here than in the page.
		if _, err := c.List(ctx, api.ListRequest{Limit: 1}); err != nil {
			return err
		}
		first := true
		link := func(url string) error {
			if !first {
				a.note("a browser has opened the page; for another: %s", url)
				return nil
			}
			first = false
			err := a.printf(map[string]string{"url": url}, "%s", url)
			if a.interactive() {
				a.note("open it in a browser; Ctrl-C ends it")
			}
			return err
		}
		dir, _ := a.dir() // without one, the page asks
		options := ui.Options{Port: port, Dir: dir, Remote: a.remote(), Link: link, Admits: a.admitsBrowser(ctx)}
		return ui.Serve(client.WithProgress(ctx, func(api.Progress) {}), c, options)
	})
	cmd.Flags().Uint16Var(&port, "port", 0, "listen on `PORT` instead of a free one")
	return cmd
}

// admitsBrowser keeps other users from the page's link, and the commands of sandboxes that
// share the host's process list and its localhost.
func (a *app) admitsBrowser(ctx context.Context) func(net.Conn) bool {
	home, err := config.Locate(a.env)
	if err != nil { // so there are neither settings nor a daemon
		return proc.FromThisUser
	}
	cfg, err := config.Watch(home.ConfigFile).Current()
	anyUser := err == nil && cfg.URLs.AnyUser
	return func(conn net.Conn) bool {
		if !anyUser && !proc.FromThisUser(conn) {
			return false
		}
		status, err := daemon.Dir(home.State).Status(ctx)
		if err != nil || status.PID == 0 {
			return true
		}
		inside, _ := proc.Split(proc.Table(), status.PID)
		return !proc.FromOneOf(conn, inside)
	}
}
