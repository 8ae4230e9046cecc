package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/internal/base/explain"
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

func (a *app) undoCommand() *cobra.Command {
	return a.workspaceCommand(&cobra.Command{
		Use:        "undo [NAME]",
		SuggestFor: []string{"revert"},
		Short:      "Take back the last step that changed something",
		Long: `Take back what the last command or tool call did to the files, HEAD, the index,
and the workspace's own branches, tags and stash. Repeat it to go further back.
Edits that you made to other files stay.

The present is saved first, so berth restore can take an undo back. Processes
are paused and then go on, and an agent is told what changed. Services restart.
A process is ended only if it has a replaced file open for writing.`,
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
present is saved first, and processes are paused as for berth undo.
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
		listEnded(w, done.Ended)
		for _, command := range done.OutdatedSetup {
			field(w, "outdated", "what %s installed for the other version of its inputs", explain.FirstLine(command))
		}
		if len(done.OutdatedSetup) > 0 {
			fmt.Fprintf(w, "to install the dependencies that these files ask for: berth ready %s\n", ws.Seen().Name)
		}
		if done.Already {
			fmt.Fprintln(w, "nothing had to change")
		} else {
			fmt.Fprintf(w, "to take this back: berth restore %s %s\n", ws.Seen().Name, done.Saved)
		}
	})
}

func listEnded(w io.Writer, ended []api.EndedWriter) {
	listSome(w, ended, len(ended), mostPaths, func(e api.EndedWriter) {
		field(w, "ended", "%s (of %s), which was writing to %s", e.Program, e.Handle, e.File)
	})
}
