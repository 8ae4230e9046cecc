package cli

import (
	"context"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
)

func (a *app) allowCommand() *cobra.Command {
	var req api.AllowRequest
	cmd := a.command(&cobra.Command{
		Use:   "allow [NAME] [HOST...]",
		Short: "Open a host to a workspace, or to the whole repository",
		Long: `Let commands connect to a host, at once and until you revoke it. With a NAME it
is for that workspace and its later forks, and with none for every workspace of
the repository. A host with no port has all of its ports open. With no HOST,
list what has been allowed.`,
		Example: "berth allow fix api.example.com:443\nberth allow '*.example.org:443'\n" +
			"berth allow fix api.example.com:443 --revoke",
		ValidArgsFunction: a.completeInWorkspace,
	}, func(ctx context.Context, args []string) error {
		allowed, err := a.allow(ctx, req, args)
		if err != nil {
			return err
		}
		everyHost := func(host string) bool { return host == "*" || strings.HasPrefix(host, "*:") }
		if slices.ContainsFunc(slices.Concat(allowed.Workspace, allowed.Repository), everyHost) {
			a.note("* opens every public host, so commands can send what they read to anyone; --revoke closes it")
		}
		return a.print(allowed, func(out io.Writer) {
			var rows [][]string
			for _, host := range allowed.Workspace {
				rows = append(rows, []string{host, "this workspace"})
			}
			for _, host := range allowed.Repository {
				rows = append(rows, []string{host, "every workspace of the repository"})
			}
			if len(rows) == 0 {
				a.note("no host is allowed this way")
				return
			}
			a.table(out, []string{"HOST", "OPEN TO"}, rows)
		})
	})
	cmd.Flags().BoolVar(&req.Revoke, "revoke", false, "close the hosts again")
	return cmd
}

func (a *app) allow(ctx context.Context, req api.AllowRequest, args []string) (api.Allowed, error) {
	if len(args) > 0 && a.namesWorkspace(ctx, args) {
		ws, err := a.workspace(ctx, args[0])
		if err != nil {
			return api.Allowed{}, err
		}
		req.Hosts = args[1:]
		return ws.Allow(ctx, req)
	}
	c, dir, err := a.repository(ctx)
	if err != nil {
		return api.Allowed{}, err
	}
	req.Dir, req.Hosts = dir, args
	return c.Allow(ctx, req)
}

// namesWorkspace tells a name from a host. A word that could be either is a name if
// hosts follow it, so that a mistyped name opens nothing to the whole repository.
func (a *app) namesWorkspace(ctx context.Context, args []string) bool {
	if strings.ContainsAny(args[0], ":*/") {
		return false
	}
	if len(args) > 1 || !strings.Contains(args[0], ".") {
		return true
	}
	_, err := a.find(ctx, args[0])
	return err == nil
}
