package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
)

func (a *app) mergeCommand() *cobra.Command {
	var req api.MergeRequest
	cmd := a.workspaceCommand(&cobra.Command{
		Use:   "merge [NAME]",
		Short: "Merge all of a workspace's work into your branch",
		Long: `Commit what is uncommitted in a workspace, and merge it all into the branch that
it was started from. The result is computed off to the side: a conflict, or a
file of yours in the way, is named and nothing changes.`,
		Example: `berth merge fix
berth merge fix --squash -m "Fix the login"
berth merge fix --into release`,
	}, func(ctx context.Context, ws *client.Workspace, _ []string) error {
		merge, err := ws.Merge(ctx, req)
		if err != nil {
			return err
		}
		return a.print(merge, func(w io.Writer) {
			for _, r := range merge.Repos {
				into := r.Into
				if len(merge.Repos) > 1 {
					into += " of " + r.ID
				}
				if r.After == r.Before {
					fmt.Fprintf(w, "%s is already merged into %s\n", merge.Name, into)
				} else {
					fmt.Fprintf(w, "merged %s into %s, now at %s\n", merge.Name, into, short(r.After))
				}
			}
			listAutoruns(w, merge.Autoruns)
		})
	})
	flags := cmd.Flags()
	flags.StringVar(&req.Into, "into", "", "merge into the local `BRANCH` instead")
	flags.BoolVar(&req.Squash, "squash", false, "add the work as one commit")
	flags.StringVarP(&req.Message, "message", "m", "", "use `TEXT` for the commits that are made")
	flags.BoolVar(&req.NoValidate, "no-validate", false, "skip the validate commands of berth.toml")
	return cmd
}
