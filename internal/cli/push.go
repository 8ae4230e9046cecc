package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
)

func (a *app) pushCommand() *cobra.Command {
	var req api.PushRequest
	cmd := a.workspaceCommand(&cobra.Command{
		Use:   "push [NAME]",
		Short: "Push a workspace's branch, with your credentials",
		Long: `Push a workspace's commits to its branch on a remote. Git runs outside the
sandbox, with your SSH agent or credential helper, and sets no upstream.`,
		Example: `berth push fix
berth push fix --remote fork --force`,
	}, func(ctx context.Context, ws *client.Workspace, _ []string) error {
		push, err := ws.Push(ctx, req)
		if err != nil {
			return err
		}
		return a.print(push, func(w io.Writer) {
			for _, r := range push.Repos {
				branch := r.Branch
				if len(push.Repos) > 1 {
					branch += " of " + r.ID
				}
				if r.Already {
					fmt.Fprintf(w, "%s is already on %s, at %s\n", branch, r.Remote, short(r.Head))
				} else {
					fmt.Fprintf(w, "pushed %s to %s, at %s\n", branch, r.Remote, short(r.Head))
				}
			}
		})
	})
	cmd.Flags().StringVar(&req.Remote, "remote", "", "push to the remote `NAME`")
	cmd.Flags().BoolVarP(&req.Force, "force", "f", false, "replace the branch, unless someone else has pushed")
	return cmd
}
