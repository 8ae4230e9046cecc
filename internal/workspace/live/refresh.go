package live

import (
	"context"
	"errors"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/state/record"
)

// IsInput reports whether set-up depends on one of the paths, which are relative to the root.
func (c *Contract) IsInput(paths []string) bool {
	rel := c.ws.Record().First().Rel
	var files []string
	for _, path := range paths {
		if file, inside := strings.CutPrefix(path, rel+"/"); inside || rel == "." {
			files = append(files, file)
		}
	}
	return c.runner.IsInput(files)
}

// RefreshWithin runs the set-up steps whose inputs have changed, for a caller that
// is in a step. Services go on running. A failure becomes the workspace's
// evidence, unless it is to stay ready: a model can mend nothing in one that is not.
func (c *Contract) RefreshWithin(ctx context.Context, stayReady bool) (api.Readiness, error) {
	evidence := c.ws.Record().Readiness
	result, err := c.runner.Refresh(ctx, c.setupCache())
	c.stamp(&result)
	switch {
	case stayReady:
	case err != nil:
		evidence = nil
	case result.Outcome != api.OutcomeReady:
		evidence = &result
	}
	recorded := c.ws.Lease.Update(context.WithoutCancel(ctx), func(w *record.Workspace) { w.Readiness = evidence })
	return result, errors.Join(err, recorded)
}
