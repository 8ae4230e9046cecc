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
		Long: `Delete a workspace's record and saved work for good. If all of it has been
merged, a tree that is still there stays, as an ordinary worktree. Otherwise it
asks first, and with nobody to ask it refuses. Discarding also deletes the tree
and the branch that berth made, unless you have moved it or checked it out.`,
		Example:           "berth forget fix",
		ValidArgsFunction: a.completeNames(inAnyState),
	}, func(ctx context.Context, ws *client.Workspace, _ []string) error { return a.runForget(ctx, ws, req) })
	cmd.Flags().BoolVar(&req.Discard, "discard", false,
		"drop unmerged work, the tree and berth's branch without asking")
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
		req.Discard, err = a.confirm(ctx,
			oneLine(err.Error())+"\nDrop that work for good, with its tree and berth's branch?")
		if err != nil {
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
