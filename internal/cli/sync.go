package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/explain"
	"github.com/berth/berth/internal/state/record"
)

type syncOptions struct {
	api.SyncRequest
	all bool
}

// syncResults is what sync prints for several workspaces.
type syncResults struct {
	Results []syncResult `json:"results"`
}

type syncResult struct {
	api.Sync
	Synced bool         `json:"synced"`
	Error  *fault.Error `json:"error,omitempty"`
}

func (a *app) syncCommand() *cobra.Command {
	var o syncOptions
	cmd := a.command(&cobra.Command{
		Use:        "sync [NAME...]",
		SuggestFor: []string{"rebase", "pull", "update"},
		Short:      "Bring workspaces up to their target branch",
		Long: `Rebase a workspace onto the branch that it was started from, or merge that in if
the workspace's commits have been pushed. Committed, staged, unstaged and
untracked work each stay what they were. Processes are paused as for berth undo,
which takes the sync back. Set-up whose inputs have changed runs again.

On a conflict it names the files and changes nothing, unless you give --markers.
Of several, the exit code is 3 if none was synced, and 1 if only some were.`,
		Example: `berth sync fix
berth sync --all --fetch
berth sync fix --markers`,
		ValidArgsFunction: func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
			return a.completeNames(inUse)(cmd, nil, typed)
		},
	}, func(ctx context.Context, names []string) error { return a.runSync(ctx, names, o) })
	cmd.PreRunE = func(cmd *cobra.Command, names []string) error {
		if o.all && len(names) > 0 {
			return usage(cmd, "give names or --all, not both")
		}
		for _, name := range names {
			if err := record.CheckName(name); err != nil {
				return err
			}
		}
		return nil
	}
	flags := cmd.Flags()
	flags.BoolVarP(&o.all, "all", "a", false, "sync every workspace of this repository")
	flags.BoolVar(&o.Fetch, "fetch", false, "fetch the target's upstream, and take that in too")
	flags.BoolVar(&o.Merge, "merge", false, "merge instead of rebasing")
	flags.BoolVar(&o.Markers, "markers", false, "leave conflicts in the files, to be resolved there")
	return cmd
}

func (a *app) runSync(ctx context.Context, names []string, o syncOptions) (err error) {
	if o.all {
		names, err = a.namesWithTarget(ctx)
		if err != nil {
			return err
		}
	}
	if o.all || len(names) > 1 {
		return a.syncSeveral(ctx, names, o.SyncRequest)
	}
	done, err := a.sync(ctx, strings.Join(names, ""), o.SyncRequest)
	if err != nil {
		return err
	}
	err = a.print(done, func(w io.Writer) { describeSync(w, done) })
	return cmp.Or(err, setupFailure(done))
}

func (a *app) sync(ctx context.Context, name string, req api.SyncRequest) (api.Sync, error) {
	ws, err := a.workspace(ctx, name)
	if err != nil {
		return api.Sync{}, err
	}
	return ws.Sync(ctx, req)
}

func (a *app) syncSeveral(ctx context.Context, names []string, req api.SyncRequest) error {
	all, synced, troubled := syncResults{Results: []syncResult{}}, 0, false
	for _, name := range names {
		done, err := a.sync(ctx, name, req)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		result := syncResult{Sync: api.Sync{Name: name, Repos: []api.RepoSync{}}}
		if err == nil {
			result.Sync, result.Synced, err = done, true, setupFailure(done)
			synced++
		}
		if err != nil {
			result.Error, troubled = fault.From(err), true
		}
		all.Results = append(all.Results, result)
	}
	err := a.print(all, func(w io.Writer) {
		for _, result := range all.Results {
			describeSync(w, result.Sync)
		}
	})
	if len(names) == 0 {
		a.note("there is no workspace to sync")
	}
	for _, result := range all.Results {
		if result.Error != nil && !a.json {
			a.fail(result.Error, false)
		}
	}
	switch {
	case err != nil || !troubled:
		return err
	case synced == 0:
		return exitStatus(3)
	}
	return exitStatus(1)
}

// namesWithTarget lists the repository's workspaces that can be synced.
func (a *app) namesWithTarget(ctx context.Context) (names []string, _ error) {
	c, dir, err := a.repository(ctx)
	if err != nil {
		return nil, err
	}
	for req := (api.ListRequest{Dir: dir}); ; {
		page, err := c.List(ctx, req)
		for _, w := range page.Workspaces {
			usable := w.State == api.Active || w.State == api.Stopped
			if usable && slices.ContainsFunc(w.Repos, func(r api.Repo) bool { return r.Target != "" }) {
				names = append(names, w.Name)
			}
		}
		if req.Cursor = page.NextCursor; err != nil || req.Cursor == "" {
			return names, err
		}
	}
}

func describeSync(w io.Writer, done api.Sync) {
	for _, r := range done.Repos {
		onto := r.Onto
		if len(done.Repos) > 1 {
			onto += " of " + r.ID
		}
		switch {
		case r.Onto == "":
		case r.Method == api.SyncNone:
			fmt.Fprintf(w, "%s is up to date with %s\n", done.Name, onto)
		case r.Method == api.SyncFastForward:
			fmt.Fprintf(w, "moved %s up to %s, now at %s\n", done.Name, onto, short(r.After))
		case r.Method == api.SyncRebase:
			fmt.Fprintf(w, "rebased %s onto %s, now at %s\n", done.Name, onto, short(r.After))
		default:
			fmt.Fprintf(w, "merged %s into %s, now at %s\n", onto, done.Name, short(r.After))
		}
	}
	for _, name := range done.Conflicts {
		if slices.Contains(done.Unmarked, name) {
			field(w, "conflict", "%s (no markers: choose a version, then git add or git rm it)", name)
		} else {
			field(w, "conflict", "%s", name)
		}
	}
	listEnded(w, done.Ended)
}

func setupFailure(done api.Sync) error {
	if done.Setup == nil || done.Setup.Outcome == api.OutcomeReady {
		return nil
	}
	why, details := explain.Failure(*done.Setup)
	return fault.New(fault.NotReady, "%s was synced, but is not ready: %s", done.Name, why).
		WithHint("%stry again:  berth ready %s\nor go back: berth undo %[2]s", details, done.Name)
}
