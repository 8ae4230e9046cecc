package cli

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/state/record"
)

func (a *app) mergeCommand() *cobra.Command {
	var (
		req  api.MergeRequest
		edit bool
	)
	cmd := a.command(&cobra.Command{
		Use:   "merge [NAME...]",
		Short: "Merge workspaces into your branch, if the result passes",
		Long: `Commit what is uncommitted in a workspace, and merge it all into the branch that
it was started from. The result is computed off to the side and validated in a
sandbox of its own. A conflict, a failure or a file of yours in the way is
named, and nothing changes.

Several names are a queue: what is good lands, in order, and the rest is
skipped. The exit code is then 1 if only some landed, and 3 if none did.`,
		Example: `berth merge fix
berth merge fix --squash -m "Fix the login"
berth merge fix docs tests --dry-run
berth merge fix --into release`,
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) (
			[]cobra.Completion, cobra.ShellCompDirective,
		) {
			unnamed := func(w api.Workspace) bool { return inUse(w) && !slices.Contains(args, w.Name) }
			return a.completeNames(unnamed)(cmd, nil, typed)
		},
	}, func(ctx context.Context, names []string) error {
		for _, name := range names {
			if err := record.CheckName(name); err != nil {
				return err
			}
		}
		switch len(names) {
		case 0:
			return a.runMerge(ctx, "", req, edit)
		case 1:
			return a.runMerge(ctx, names[0], req, edit)
		}
		return a.runMergeQueue(ctx, names, req)
	})
	cmd.PreRunE = func(cmd *cobra.Command, names []string) error {
		if edit && len(names) > 1 {
			return usage(cmd, "--edit takes one workspace; give each its message with berth commit first")
		}
		return nil
	}
	flags := cmd.Flags()
	flags.StringVar(&req.Into, "into", "", "merge into the local `BRANCH` instead")
	flags.BoolVar(&req.Squash, "squash", false, "add each workspace's work as one commit")
	flags.StringVarP(&req.Message, "message", "m", "", "use `TEXT` for the commits that are made")
	flags.BoolVarP(&edit, "edit", "e", false, "write the commit's message in your editor")
	flags.BoolVar(&req.DryRun, "dry-run", false, "show the commits that would land, and stop")
	flags.BoolVar(&req.NoValidate, "no-validate", false, "skip the validate commands of berth.toml")
	flags.BoolVar(&req.NoVerify, "no-verify", false, "skip git's hooks")
	flags.BoolVar(&req.AllowMarkers, "allow-markers", false, "merge lines that look like conflict markers")
	return cmd
}

func (a *app) runMerge(ctx context.Context, name string, req api.MergeRequest, edit bool) error {
	ws, err := a.workspace(ctx, name)
	if err != nil {
		return err
	}
	if edit && !req.DryRun {
		req.Message, err = a.editMerge(ctx, ws, req)
		if err != nil {
			return err
		}
	}
	merge, err := ws.Merge(ctx, req)
	if err != nil {
		if edit && req.Message != "" {
			a.show("your message was:\n\n" + req.Message + "\n\n")
		}
		return err
	}
	return a.print(merge, func(w io.Writer) { showMerge(w, merge) })
}

// editMerge has the user write one message: the squash's, else that of the uncommitted
// work, else the merge commit's. It returns the message for the merge. Work is committed
// here, so that a merge commit does not repeat its message.
func (a *app) editMerge(ctx context.Context, ws *client.Workspace, req api.MergeRequest) (string, error) {
	req.DryRun = true // nobody should write for a merge that conflicts
	plan, err := ws.Merge(ctx, req)
	if err != nil {
		return "", err
	}
	commit := api.CommitRequest{
		Message: req.Message, NoVerify: req.NoVerify, AllowMarkers: req.AllowMarkers, DryRun: true,
	}
	work, err := ws.Commit(ctx, commit)
	if err != nil {
		return "", err
	}
	if req.Squash || work.Already {
		made := slices.IndexFunc(plan.Repos, func(r api.RepoMerge) bool { return r.Message != "" })
		if made < 0 {
			return req.Message, nil
		}
		return a.edit(ctx, ws, plan.Repos[made].Message)
	}
	commit.DryRun = false
	commit.Message, err = a.edit(ctx, ws, work.Message)
	if err != nil {
		return "", err
	}
	if _, err := ws.Commit(ctx, commit); err != nil {
		a.show("your message was:\n\n" + commit.Message + "\n\n")
		return "", err
	}
	return "", nil
}

func (a *app) runMergeQueue(ctx context.Context, names []string, req api.MergeRequest) error {
	dir, err := a.dir()
	if err != nil {
		return err
	}
	c, err := a.client(ctx)
	if err != nil {
		return err
	}
	queue, err := c.MergeQueue(ctx, api.MergeQueueRequest{Dir: dir, Names: names, MergeRequest: req})
	if err != nil {
		return err
	}
	err = a.print(queue, func(w io.Writer) {
		for _, r := range queue.Results {
			if r.Error != nil {
				fmt.Fprintf(w, "skipped %s (%s)\n", r.Name, r.Error.Code)
			} else {
				showMerge(w, *r.Merge)
			}
		}
	})
	skipped, unknown := 0, false
	for _, r := range queue.Results {
		if r.Error == nil {
			continue
		}
		skipped++
		unknown = unknown || r.Error.Code == fault.OutcomeUnknown
		if !a.json {
			a.fail(r.Error, false)
		}
	}
	switch {
	case err != nil || skipped == 0:
		return err
	case skipped < len(names) || unknown:
		return exitStatus(fault.Internal.ExitCode())
	}
	return exitStatus(fault.MergeConflict.ExitCode())
}

func showMerge(w io.Writer, merge api.Merge) {
	for _, r := range merge.Repos {
		into := ofRepo(r.Into, r.ID, len(merge.Repos))
		switch {
		case r.After == r.Before:
			fmt.Fprintf(w, "%s is already merged into %s\n", merge.Name, into)
		case merge.DryRun:
			fmt.Fprintf(w, "would merge %s into %s\n", merge.Name, into)
		default:
			fmt.Fprintf(w, "merged %s into %s, now at %s\n", merge.Name, into, short(r.After))
		}
		for _, c := range r.Commits {
			about := c.Author
			if c.Submodule != "" {
				about += ", in " + c.Submodule
			}
			if c.Inherited {
				about += ", not shown by berth diff"
			}
			fmt.Fprintf(w, "  %s %s (%s)\n", short(c.ID), oneLine(c.Subject), oneLine(about))
		}
	}
	if merge.Remembered {
		fmt.Fprintln(w, "the result had passed validation already")
	}
	listAutoruns(w, merge.Autoruns)
}

func (a *app) unmergeCommand() *cobra.Command {
	var req api.UnmergeRequest
	cmd := a.workspaceCommand(&cobra.Command{
		Use:   "unmerge [NAME]",
		Short: "Take back a workspace's last merge",
		Long: `Move the target branch and its checkout back to where the workspace's last merge
found them. The workspace keeps its work, even if it has been removed. Once the
branch has moved on or been pushed, this says how to revert the merge instead.`,
		Example:           `berth unmerge fix`,
		ValidArgsFunction: a.completeNames(inAnyState),
	}, func(ctx context.Context, ws *client.Workspace, _ []string) error {
		result, err := ws.Unmerge(ctx, req)
		if err != nil {
			return err
		}
		return a.print(result, func(w io.Writer) {
			if result.Already {
				fmt.Fprintf(w, "the last merge of %s has been taken back already\n", result.Name)
				return
			}
			for _, r := range result.Repos {
				branch := ofRepo(r.Branch, r.ID, len(result.Repos))
				fmt.Fprintf(w, "took %s out of %s, now at %s again\n", result.Name, branch, short(r.To))
			}
		})
	})
	cmd.Flags().BoolVar(&req.NoValidate, "no-validate", false,
		"skip validating the branch as it is without work that landed in a batch")
	return cmd
}
