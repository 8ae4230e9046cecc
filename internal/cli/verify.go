package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
)

func (a *app) verifyCommand() *cobra.Command {
	var heads []string
	req := api.VerifyRequest{Heads: map[string]string{}}
	cmd := a.workspaceCommand(&cobra.Command{
		Use:   "verify [NAME]",
		Short: "Check that a workspace is still what its record says",
		Long: `Check that each tree is there, known to git, on its branch, and in the
repository that was recorded. Look for missing git objects, and put back those
that berth or the sandbox still has.`,
		Example: `berth verify fix
berth verify fix --head "$(git rev-parse berth/fix)"`,
	}, func(ctx context.Context, ws *client.Workspace, _ []string) error {
		for _, head := range heads {
			repo, commit, named := strings.Cut(head, "=")
			if !named {
				repo, commit = "", head
			}
			req.Heads[repo] = commit
		}
		if err := ws.Verify(ctx, req); err != nil {
			return err
		}
		w, err := ws.Info(ctx)
		if err != nil {
			return err
		}
		return a.printf(w, "%s matches its record", w.Name)
	})
	cmd.Flags().StringArrayVar(&heads, "head", nil, "demand exactly `[REPO=]COMMIT`; may be repeated")
	cmd.Flags().BoolVar(&req.Accept, "accept", false, "record a changed remote as the right one")
	return cmd
}
