package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/internal/base/explain"
	"github.com/berth/berth/internal/server/daemon"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/provider"
)

func (a *app) newCommand() *cobra.Command {
	var req api.CreateRequest
	var chosen taskFlags
	cmd := a.command(&cobra.Command{
		Use:   "new NAME",
		Short: "Make a workspace and prove it ready",
		Long: `Make a workspace: a linked worktree on a branch of its own, in a sandbox, with
the repository's set-up done and its checks run. Repeating the command returns
the same workspace. One that is not ready is kept for repair, with exit code 4.

With no berth.toml, on a terminal, it shows the commands and hosts that it
infers from lock files and manifests, and asks once for the repository.`,
		Example: `berth new fix
berth new hotfix --from v1.4.0
berth new feature --dirty --repo ../frontend
berth new scratch --empty --env CI=1 --label team=web --ttl 2h`,
	}, func(ctx context.Context, args []string) error {
		req.Name, req.TTLMS, req.OnExpiry = args[0], chosen.ttl.ms(), api.Expiry(chosen.onExpiry)
		var err error
		req.Env, req.Labels, err = chosen.read(a.env)
		if err != nil {
			return err
		}
		ws, err := a.create(ctx, req)
		if err != nil {
			return err
		}
		a.noteShadowed(ctx, ws.Seen())
		return a.printMade(ws.Seen())
	})
	flags := cmd.Flags()
	flags.StringVar(&req.From, "from", "", "start from `REF` instead of HEAD")
	flags.Var((*prNumber)(&req.PR), "pr", "start from the pull request or merge request `N`")
	flags.StringVar(&req.Branch, "branch", "", "work on `BRANCH` instead of berth/NAME")
	flags.StringArrayVar(&req.Repos, "repo", nil, "also check out the repository at `PATH`; may be repeated")
	addStartFlags(cmd, &req)
	flags.BoolVar(&req.Dirty, "dirty", false, "start from your uncommitted work")
	flags.StringVar(&req.Provider, "provider", "", "run it on `KIND`: local, docker or kubernetes")
	addChoiceFlags(cmd, &req)
	chosen.add(cmd)
	return cmd
}

// create makes a workspace in the command's repository, or finds the one that
// the same request made.
func (a *app) create(ctx context.Context, req api.CreateRequest) (ws *client.Workspace, err error) {
	if err := record.CheckName(req.Name); err != nil {
		return nil, err
	}
	if req.Empty || req.URL != "" {
		req.Sandbox = a.sandboxLevel()
		return a.withSandbox(ctx, req.Provider, func(c *client.Client) (*client.Workspace, error) {
			return c.Create(ctx, req)
		})
	}
	for i, repo := range req.Repos {
		req.Repos[i], err = a.serverPath(repo)
		if err != nil {
			return nil, err
		}
	}
	for i, start := range req.Starts {
		req.Starts[i].Repo, err = a.serverPath(start.Repo)
		if err != nil {
			return nil, err
		}
	}
	c, dir, err := a.repository(ctx)
	if err == nil {
		err = a.offerInference(ctx, c, dir)
	}
	if err != nil {
		return nil, err
	}
	req.Dir, req.Sandbox = dir, a.sandboxLevel()
	return a.withSandbox(ctx, req.Provider, func(c *client.Client) (*client.Workspace, error) {
		return a.createAllowing(ctx, c, req)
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

func (a *app) adoptCommand() *cobra.Command {
	return a.command(&cobra.Command{
		Use:   "adopt NAME DIR",
		Short: "Give an existing worktree a sandbox and checkpoints",
		Long: `Give a linked worktree that you made yourself a sandbox and checkpoints. It
stays yours: berth rm releases it, and never deletes it or its branch.`,
		Example:           "berth adopt spike ../shop-spike",
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
	}, func(ctx context.Context, args []string) error {
		if err := record.CheckName(args[0]); err != nil {
			return err
		}
		dir, err := a.serverPath(args[1])
		if err != nil {
			return err
		}
		a.preflight = func(ctx context.Context) error { return daemon.CheckRepository(ctx, dir) }
		ws, err := a.withSandbox(ctx, provider.Local, func(c *client.Client) (*client.Workspace, error) {
			return c.Adopt(ctx, api.AdoptRequest{Name: args[0], Dir: dir})
		})
		if err != nil {
			return err
		}
		return a.printMade(ws.Seen())
	})
}

func (a *app) forkCommand() *cobra.Command {
	var req api.ForkRequest
	var chosen taskFlags
	cmd := a.workspaceCommand(&cobra.Command{
		Use:   "fork [NAME] NEW",
		Short: "Copy a workspace, as it is now or was at a checkpoint",
		Example: `berth fork fix fix-b
berth fork fix retry --checkpoint 3`,
	}, func(ctx context.Context, ws *client.Workspace, _ []string) error {
		fork, err := ws.Fork(ctx, req)
		if err != nil {
			return err
		}
		return a.printMade(fork.Seen())
	})
	cmd.PreRunE = func(_ *cobra.Command, args []string) (err error) {
		req.Name, req.TTLMS, req.OnExpiry = args[len(args)-1], chosen.ttl.ms(), api.Expiry(chosen.onExpiry)
		req.Env, req.Labels, err = chosen.read(a.env)
		return cmp.Or(record.CheckName(req.Name), err)
	}
	chosen.add(cmd)
	cmd.Flags().StringVar(&req.Checkpoint, "checkpoint", "", "start from the checkpoint `ID`, which berth log shows")
	return cmd
}

func (a *app) warmCommand() *cobra.Command {
	var count int
	cmd := &cobra.Command{
		Use:   "warm",
		Short: "Prepare spare trees, so that new is instant",
		Long: `Prepare spares: trees at your HEAD, with your dependencies and the outputs of
cacheable set-up, for new and fork to claim. It returns when they are complete
and no background work is left. A repository in use keeps one without it.`,
		Example: `berth warm
berth warm --count 4
berth warm --count 0`,
	}
	cmd.Flags().IntVar(&count, "count", 0, "have at least `N` instead of spares.count; 0 deletes them")
	return a.command(cmd, func(ctx context.Context, _ []string) error {
		c, dir, err := a.repository(ctx)
		if err != nil {
			return err
		}
		req := api.WarmRequest{Dir: dir, Sandbox: a.sandboxLevel()}
		if cmd.Flags().Changed("count") {
			req.Count = &count
		}
		done, err := c.Warm(ctx, req)
		if err != nil {
			return err
		}
		return a.print(done, func(w io.Writer) {
			if len(done.Spares) == 0 {
				fmt.Fprintln(w, "no spares")
			}
			for _, s := range done.Spares {
				field(w, "spare", "%.12s, %s", s.Commit, humanize.Bytes(uint64(max(s.Bytes, 0))))
			}
		})
	})
}
