package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
)

func (a *app) stopCommand() *cobra.Command {
	return a.workspaceCommand(&cobra.Command{
		Use:     "stop [NAME]",
		Short:   "End a workspace's processes; its next use resumes it",
		Example: "berth stop fix",
	}, func(ctx context.Context, ws *client.Workspace, _ []string) error {
		if err := ws.Stop(ctx); err != nil {
			return err
		}
		w, err := ws.Info(ctx)
		if err != nil {
			return err
		}
		return a.printf(w, "%s is %s", w.Name, condition(w))
	})
}

func (a *app) rmCommand() *cobra.Command {
	var req api.RemoveRequest
	var force, merged bool
	cmd := a.command(&cobra.Command{
		Use:        "rm [NAME...]",
		SuggestFor: []string{"remove", "delete"},
		Short:      "Save a workspace's work and remove its trees",
		Long: `Stop a workspace's processes, save everything in it, and remove its trees.
berth revive brings it back. Its branch is deleted only if the work has landed.
Changes to caches such as node_modules are kept for a time, which is printed.

A tree that is dirty, locked by someone else, missing, unknown to git (unowned),
on another branch (mismatched) or used by other programs (busy) is refused
unless you allow that. Of several workspaces, the others are still removed.`,
		Example: `berth rm fix
berth rm fix --force
berth rm fix docs search
berth rm --merged
berth rm fix --allow missing,mismatched`,
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			return a.completeNames(func(w api.Workspace) bool {
				return w.State != api.Closed && !slices.Contains(args, w.Name)
			})(cmd, nil, typed)
		},
	}, func(ctx context.Context, names []string) error {
		if force {
			req.Allow = append(req.Allow, string(fault.Dirty))
		}
		if !merged && len(names) == 0 {
			names = []string{""} // the one that the command stands in
		} else if err := checkNames(names); err != nil {
			return err
		}
		if len(names) == 1 {
			ws, err := a.workspace(ctx, names[0])
			if err != nil {
				return err
			}
			return a.runRm(ctx, ws, req)
		}
		all, err := a.named(ctx, names)
		if merged {
			all, err = a.merged(ctx, req)
		}
		if err != nil {
			return err
		}
		return a.removeEach(ctx, all, req)
	})
	kinds := []string{
		string(fault.Dirty), string(fault.Locked), string(fault.Missing), string(fault.Unowned),
		string(fault.Mismatched), string(fault.Busy),
	}
	cmd.PreRunE = func(cmd *cobra.Command, names []string) error {
		if merged && len(names) > 0 {
			return usage(cmd, "give names or --merged, not both")
		}
		for i, kind := range req.Allow {
			req.Allow[i] = strings.TrimSpace(kind)
			if !slices.Contains(kinds, req.Allow[i]) {
				return usage(cmd, "--allow takes %s; not %q", strings.Join(kinds, ", "), kind)
			}
		}
		return nil
	}
	flags := cmd.Flags()
	flags.BoolVar(&merged, "merged", false, "remove the workspaces whose work has landed")
	flags.BoolVarP(&force, "force", "f", false, "the same as --allow dirty; the work is still saved")
	flags.StringSliceVar(&req.Allow, "allow", nil, "pass these `KINDS` of refusal")
	flags.BoolVar(&req.Discard, "discard", false, "go on even if something cannot be saved")
	_ = cmd.RegisterFlagCompletionFunc("allow", oneOf(kinds...)) // the flag exists
	return cmd
}

func (a *app) runRm(ctx context.Context, ws *client.Workspace, req api.RemoveRequest) error {
	removal, err := ws.Remove(ctx, req)
	if err != nil {
		return err
	}
	return a.print(removal, func(w io.Writer) { describeRemoval(w, removal) })
}

func describeRemoval(w io.Writer, removal api.Removal) {
	switch {
	case removal.Already:
		fmt.Fprintf(w, "%s was already removed\n", removal.Name)
	case !removal.Owned:
		fmt.Fprintf(w, "released %s; its directory stays\n", removal.Name)
	default:
		fmt.Fprintf(w, "removed %s (berth revive %[1]s brings it back)\n", removal.Name)
	}
	for _, branch := range removal.KeptBranches {
		field(w, "kept", "branch %s, whose work has not landed", branch)
	}
	describeTrash(w, removal.Trash)
	for _, path := range removal.Discarded {
		field(w, "discarded", "%s", path)
	}
}

func describeTrash(w io.Writer, trash []api.Trashed) {
	var (
		caches, lasting []string
		until           time.Time
	)
	for _, t := range trash {
		if t.Until.IsZero() {
			lasting = append(lasting, t.Path)
		} else {
			caches, until = append(caches, t.Path), t.Until
		}
	}
	if len(caches) > 0 {
		field(w, "kept", "%s until %s, unless trash.budget runs out first",
			few(caches), until.Local().Format("2006-01-02 15:04"))
	}
	if len(lasting) > 0 {
		field(w, "kept", "%s until berth forget", few(lasting))
	}
}

func (a *app) reviveCommand() *cobra.Command {
	return a.workspaceCommand(&cobra.Command{
		Use:               "revive [NAME]",
		Short:             "Bring a removed workspace back whole",
		Example:           "berth revive fix",
		ValidArgsFunction: a.completeNames(func(w api.Workspace) bool { return w.State == api.Closed }),
	}, func(ctx context.Context, ws *client.Workspace, _ []string) error {
		if err := ws.Revive(ctx); err != nil {
			return err
		}
		w, err := ws.Info(ctx)
		if err != nil {
			return err
		}
		return a.printMade(w)
	})
}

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

func (a *app) gcCommand() *cobra.Command {
	return a.clientCommand(&cobra.Command{
		Use:   "gc",
		Short: "Finish interrupted work and free storage",
		Long: `Finish interrupted removals, remove workspaces that are past their lifetime,
thin old automatic checkpoints and delete leftovers. Unmerged work is never
discarded.`,
		Example: "berth gc",
	}, func(ctx context.Context, c *client.Client, _ []string) error {
		done, err := c.GC(ctx)
		if err != nil {
			return err
		}
		return a.print(done, func(w io.Writer) {
			fmt.Fprintf(w, "freed %s (checkpoints: %d, leftovers: %d)\n",
				humanize.Bytes(uint64(max(done.FreedBytes, 0))), done.Checkpoints, done.Orphans)
			for _, name := range done.Finished {
				field(w, "finished", "%s", name)
			}
			for _, name := range done.Expired {
				field(w, "removed", "%s", name)
			}
			for _, why := range done.Kept {
				field(w, "kept", "%s", why)
			}
		})
	})
}
