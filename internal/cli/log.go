package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
)

func (a *app) logCommand() *cobra.Command {
	var req api.LogRequest
	cmd := a.workspaceCommand(&cobra.Command{
		Use:        "log [NAME]",
		SuggestFor: []string{"history", "timeline"},
		Short:      "List the checkpoints: which step changed which files",
		Long: `List a workspace's checkpoints, oldest first, with the files that each step
changed. berth diff NAME FROM TO shows the changes between two of them.`,
		Example: `berth log fix
berth log fix -n 5`,
	}, func(ctx context.Context, ws *client.Workspace, _ []string) error {
		list, err := ws.Log(ctx, req)
		if err != nil {
			return err
		}
		return a.print(list, func(w io.Writer) {
			widest := 0
			for _, c := range list.Checkpoints {
				widest = max(widest, len(c.ID))
			}
			for _, c := range list.Checkpoints {
				start, label := fmt.Sprintf("%-*s  %3s ago  ", widest, c.ID, age(c.Time)), oneLine(c.Label)
				if room := columns(a.stdout); room > 0 {
					label = cut(label, max(room-len(start)-len(marks(c)), narrowest))
				}
				fmt.Fprintln(w, start+label+marks(c))
				listChanges(w, c, mostPaths/2)
			}
		})
	})
	cmd.Flags().IntVarP(&req.Limit, "limit", "n", 0, "list only the latest `N`")
	return cmd
}

func marks(c api.Checkpoint) (text string) {
	if c.Pinned {
		text += " [labelled]"
	}
	if c.Live {
		text += " [live]"
	}
	return text
}
