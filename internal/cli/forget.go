package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
)

func (a *app) forgetCommand() *cobra.Command {
	var req api.ForgetRequest
	cmd := a.workspaceCommand(&cobra.Command{
		Use:   "forget [NAME]",
		Short: "Delete a workspace's record and saved work",
		Long: `Delete a workspace's record and saved work for good. Trees and branches are left
alone. If unmerged work would be dropped, it asks first; with nobody to ask, it
refuses.`,
		Example:           "berth forget fix",
		ValidArgsFunction: a.completeNames(func(api.Workspace) bool { return true }),
	}, func(ctx context.Context, ws *client.Workspace, _ []string) error { return a.runForget(ctx, ws, req) })
	cmd.Flags().BoolVar(&req.Discard, "discard", false, "drop unmerged work without asking")
	return cmd
}

func (a *app) runForget(ctx context.Context, ws *client.Workspace, req api.ForgetRequest) error {
	// This also pins the handle to one id, so that the answer to the question
	// cannot fall on another workspace that has taken the name meanwhile.
	w, err := ws.Info(ctx)
	if err != nil {
		return err
	}
	err = ws.Forget(ctx, req)
	if fault.Is(err, fault.Unsaved) && !req.Discard && a.interactive() {
		if req.Discard, err = a.confirm(ctx, oneLine(err.Error())+"\nDrop that work for good?"); err != nil {
			return err
		} else if !req.Discard {
			return fault.New(fault.Unsaved, "%s was kept", w.Name)
		}
		err = ws.Forget(ctx, req)
	}
	if err != nil {
		return err
	}
	return a.printf(map[string]string{"name": w.Name, "id": w.ID}, "forgot %s", w.Name)
}
