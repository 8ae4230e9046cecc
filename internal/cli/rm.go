package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
)

func (a *app) rmCommand() *cobra.Command {
	var req api.RemoveRequest
	var force bool
	cmd := a.workspaceCommand(&cobra.Command{
		Use:        "rm [NAME]",
		SuggestFor: []string{"remove", "delete"},
		Short:      "Save a workspace's work and remove its trees",
		Long: `Stop a workspace's processes, save everything in it, and remove its trees.
berth revive brings it back. Its branch is deleted only if the work has landed.
Changes to caches such as node_modules are kept for a time, which is printed.

A tree that is dirty, locked by someone else, missing, unknown to git (unowned),
on another branch (mismatched) or used by other programs (busy) is refused
unless you allow that.`,
		Example: `berth rm fix
berth rm fix --force
berth rm fix --allow missing,mismatched`,
	}, func(ctx context.Context, ws *client.Workspace, _ []string) error {
		if force {
			req.Allow = append(req.Allow, string(fault.Dirty))
		}
		return a.runRm(ctx, ws, req)
	})
	kinds := []string{
		string(fault.Dirty), string(fault.Locked), string(fault.Missing), string(fault.Unowned),
		string(fault.Mismatched), string(fault.Busy),
	}
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		for i, kind := range req.Allow {
			req.Allow[i] = strings.TrimSpace(kind)
			if !slices.Contains(kinds, req.Allow[i]) {
				return usage(cmd, "--allow takes %s; not %q", strings.Join(kinds, ", "), kind)
			}
		}
		return nil
	}
	flags := cmd.Flags()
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
	return a.print(removal, func(w io.Writer) {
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
	})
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
