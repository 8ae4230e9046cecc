package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
)

func (a *app) undoCommand() *cobra.Command {
	return a.workspaceCommand(&cobra.Command{
		Use:        "undo [NAME]",
		SuggestFor: []string{"revert"},
		Short:      "Take back the last step that changed something",
		Long: `Take back what the last command or tool call did to the files, HEAD, the index,
and the workspace's own branches, tags and stash. Repeat it to go further back.
Edits that you made to other files stay.

The workspace's processes are stopped and the present is saved first, so berth
restore can take an undo back.`,
		Example: "berth undo fix",
	}, func(ctx context.Context, ws *client.Workspace, _ []string) error {
		done, err := ws.Undo(ctx)
		if err != nil {
			return err
		}
		return a.printRestoration(ws, "undid step", done)
	})
}

func (a *app) restoreCommand() *cobra.Command {
	return a.workspaceCommand(&cobra.Command{
		Use:        "restore [NAME] ID",
		SuggestFor: []string{"rewind", "rollback", "redo"},
		Short:      "Go back to a checkpoint",
		Long: `Take the files and git back to a checkpoint, given by its id or label. The
workspace's processes are stopped and the present is saved first.
Only what differs is written, and what checkpoints skip is never touched.`,
		Example: `berth restore fix 4
berth restore fix "tests pass"`,
	}, func(ctx context.Context, ws *client.Workspace, args []string) error {
		done, err := ws.Restore(ctx, api.RestoreRequest{ID: args[0]})
		if err != nil {
			return err
		}
		return a.printRestoration(ws, "restored checkpoint", done)
	})
}

func (a *app) printRestoration(ws *client.Workspace, did string, done api.Restoration) error {
	return a.print(done, func(w io.Writer) {
		fmt.Fprintf(w, "%s %s (%s)\n", did, done.Target.ID, oneLine(done.Target.Label))
		if !done.Already {
			listChanges(w, done.Checkpoint, mostPaths)
		}
		listSome(w, done.Left, len(done.Left), mostPaths, func(path string) { field(w, "left", "%s", path) })
		if done.Already {
			fmt.Fprintln(w, "nothing had to change")
		} else {
			fmt.Fprintf(w, "to take this back: berth restore %s %s\n", ws.Seen().Name, done.Saved)
		}
	})
}
