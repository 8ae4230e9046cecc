package cli

import (
	"cmp"
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/internal/base/explain"
	"github.com/berth/berth/internal/state/record"
)

func (a *app) newCommand() *cobra.Command {
	var req api.CreateRequest
	cmd := a.command(&cobra.Command{
		Use:   "new NAME",
		Short: "Make a workspace and prove it ready",
		Long: `Make a workspace: a linked worktree on a branch of its own, in a sandbox, with
the repository's set-up done and its checks run. Repeating the command returns
the same workspace. One that is not ready is kept for repair, with exit code 4.`,
		Example: `berth new fix
berth new hotfix --from v1.4.0
berth new feature --dirty --repo ../frontend`,
	}, func(ctx context.Context, args []string) error {
		req.Name = args[0]
		ws, err := a.create(ctx, req)
		if err != nil {
			return err
		}
		return a.printMade(ws.Seen())
	})
	flags := cmd.Flags()
	flags.StringVar(&req.From, "from", "", "start from `REF` instead of HEAD")
	flags.StringVar(&req.Branch, "branch", "", "work on `BRANCH` instead of berth/NAME")
	flags.StringArrayVar(&req.Repos, "repo", nil, "also check out the repository at `PATH`; may be repeated")
	flags.BoolVar(&req.Dirty, "dirty", false, "start from your uncommitted work")
	flags.StringVar(&req.Provider, "provider", "", "run it on `KIND`: local, docker or kubernetes")
	return cmd
}

// create makes a workspace in the command's repository, or finds the one that
// the same request made.
func (a *app) create(ctx context.Context, req api.CreateRequest) (ws *client.Workspace, err error) {
	if err := record.CheckName(req.Name); err != nil {
		return nil, err
	}
	for i, repo := range req.Repos {
		req.Repos[i], err = a.serverPath(repo)
		if err != nil {
			return nil, err
		}
	}
	_, dir, err := a.repository(ctx)
	if err != nil {
		return nil, err
	}
	req.Dir, req.Sandbox = dir, a.sandboxLevel()
	return a.withSandbox(ctx, req.Provider, func(c *client.Client) (*client.Workspace, error) {
		return c.Create(ctx, req)
	})
}

// printMade reports a workspace that has just become usable, and fails if it
// is not ready.
func (a *app) printMade(w api.Workspace) error {
	a.notes(w.Notes)
	a.noteWithheld(w)
	err := a.print(w, func(out io.Writer) { describe(out, w) })
	return cmp.Or(err, explain.NotReady(w))
}
