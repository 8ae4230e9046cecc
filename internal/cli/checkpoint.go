package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
)

// mostPaths is how many paths a result shows before it counts the rest.
const mostPaths = 10

func (a *app) checkpointCommand() *cobra.Command {
	var req api.CheckpointRequest
	cmd := a.workspaceCommand(&cobra.Command{
		Use:        "checkpoint [NAME]",
		SuggestFor: []string{"snapshot", "save"},
		Short:      "Save the files, HEAD and index as they are now",
		Long: `Save a workspace as it is now, and list what checkpoints skip. One is also taken
after every step that changes something. A label keeps a checkpoint from being
thinned, and berth restore takes it in place of the id.`,
		Example: `berth checkpoint fix -m "tests pass"`,
	}, func(ctx context.Context, ws *client.Workspace, _ []string) error {
		c, err := ws.Checkpoint(ctx, req)
		if err != nil {
			return err
		}
		return a.print(c, func(w io.Writer) {
			if c.Already {
				fmt.Fprintf(w, "nothing has changed since checkpoint %s\n", c.ID)
			} else {
				fmt.Fprintf(w, "saved checkpoint %s\n", c.ID)
				listChanges(w, c.Checkpoint, mostPaths)
			}
			listSome(w, c.Skipped, len(c.Skipped), mostPaths, func(s api.Skipped) {
				field(w, "skipped", "%s (%s)", s.Path, s.Reason)
			})
		})
	})
	cmd.Flags().StringVarP(&req.Label, "message", "m", "", "label the checkpoint with `TEXT`")
	return cmd
}

func listChanges(w io.Writer, c api.Checkpoint, most int) {
	listSome(w, c.Files, c.Changed, most, func(f api.FileChange) { field(w, f.Status, "%s", f.Path) })
	if c.Git {
		field(w, "git", "HEAD, the index, a ref or the stash changed")
	}
}

// listSome shows the first of total items, and counts the rest.
func listSome[T any](w io.Writer, items []T, total, most int, show func(T)) {
	items = items[:min(len(items), most)]
	for _, item := range items {
		show(item)
	}
	if total > len(items) {
		field(w, "", "and %d more", total-len(items))
	}
}
