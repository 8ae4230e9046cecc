package cli

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/state/record"
)

// rmResult is what became of one of several workspaces.
type rmResult struct {
	Name    string       `json:"name"`
	Removed bool         `json:"removed"`
	Removal *api.Removal `json:"removal,omitempty"`
	Error   *fault.Error `json:"error,omitempty"`
}

// doomed is a workspace to remove. Its name need not exist.
type doomed struct {
	name string
	ws   *client.Workspace
	// spared, if set, is why it stays.
	spared error
}

func checkNames(names []string) error {
	for _, name := range names {
		if err := record.CheckName(name); err != nil {
			return err
		}
	}
	return nil
}

func (a *app) named(ctx context.Context, names []string) (all []doomed, _ error) {
	for i, name := range names {
		ws, err := a.workspace(ctx, name)
		if err != nil {
			return nil, err
		}
		// Each name is looked up first, for the command may stand in a tree that goes.
		if slices.Index(names, name) == i {
			_, err = ws.Info(ctx)
			all = append(all, doomed{name, ws, err})
		}
	}
	return all, nil
}

// merged returns the repository's workspaces whose work has landed.
func (a *app) merged(ctx context.Context, req api.RemoveRequest) (all []doomed, _ error) {
	c, dir, err := a.repository(ctx)
	if err != nil {
		return nil, err
	}
	// Outside a repository the list would be every repository's.
	if err := a.preflight(ctx); err != nil && !a.remote() {
		return nil, err
	}
	for list, more := (api.ListRequest{Dir: dir, Status: true}), true; more; more = list.Cursor != "" {
		page, err := c.List(ctx, list)
		if err != nil {
			return nil, err
		}
		list.Cursor = page.NextCursor
		for _, w := range page.Workspaces {
			if w.Status == nil || !w.Landed {
				continue
			}
			ws, err := c.Get(ctx, w.ID)
			if err == nil && !slices.Contains(req.Allow, string(fault.Busy)) {
				err = checkIdle(ctx, ws, w.Name)
			}
			all = append(all, doomed{w.Name, ws, err})
		}
	}
	return all, nil
}

// checkIdle keeps a sweep from ending an agent or a shell that has gone on to more work.
func checkIdle(ctx context.Context, ws *client.Workspace, name string) error {
	list, err := ws.Processes(ctx)
	for _, p := range list.Processes {
		if p.State != api.ProcessEnded && p.Origin != string(api.PhaseService) {
			return fault.New(fault.Busy, "%s has landed, but a command is running in it", name).
				WithHint("see berth ps %s; berth rm %[1]s stops it", name)
		}
	}
	return err
}

// removeEach goes on past a failure. If none was removed it exits as the first
// failure would, and with 1 if only some were.
func (a *app) removeEach(ctx context.Context, all []doomed, req api.RemoveRequest) error {
	var failures []*fault.Error
	results := []rmResult{}
	for _, d := range all {
		result, err := rmResult{Name: d.name}, d.spared
		if err == nil {
			removal, failure := d.ws.Remove(ctx, req)
			result.Removal, err = &removal, failure
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			result.Removal, result.Error = nil, fault.From(err)
			failures = append(failures, result.Error)
		}
		result.Removed = err == nil
		results = append(results, result)
	}
	err := a.print(map[string][]rmResult{"results": results}, func(w io.Writer) {
		if len(results) == 0 {
			fmt.Fprintln(w, "no workspace has landed")
		}
		for _, r := range results {
			if r.Removed {
				describeRemoval(w, *r.Removal)
			}
		}
	})
	if err != nil || len(failures) == 0 {
		return err
	}
	if !a.json {
		for _, failure := range failures {
			a.fail(failure, false)
		}
		a.show(fmt.Sprintf("%d of %s removed\n", len(all)-len(failures), english.Plural(len(all), "workspace", "")))
	}
	if len(failures) < len(all) {
		return exitStatus(fault.OutcomeUnknown.ExitCode())
	}
	return exitStatus(failures[0].Code.ExitCode())
}
