package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
)

func (a *app) pathCommand() *cobra.Command {
	return a.workspaceCommand(&cobra.Command{
		Use:     "path [NAME]",
		Short:   "Print a workspace's directory",
		Example: `cd "$(berth path fix)"`,
	}, func(ctx context.Context, ws *client.Workspace, _ []string) error {
		w, err := withDirectory(ctx, ws)
		if err != nil {
			return err
		}
		return a.printPath(w)
	})
}

// withDirectory describes a workspace, unless it has been removed.
func withDirectory(ctx context.Context, ws *client.Workspace) (api.Workspace, error) {
	w, err := ws.Info(ctx)
	if err == nil && w.State == api.Closed {
		return w, fault.New(fault.NotFound, "%s has been removed, so it has no directory", w.Name).
			WithHint("bring it back:  berth revive %s", w.Name)
	}
	return w, err
}

func (a *app) printPath(w api.Workspace) error {
	if a.json || isTerminal(a.stdout) {
		return a.printf(map[string]string{"name": w.Name, "path": w.Path}, "%s", w.Path)
	}
	_, err := fmt.Fprintln(a.output(), w.Path) // a script needs the exact bytes
	return err
}
