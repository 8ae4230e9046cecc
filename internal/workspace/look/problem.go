package look

import (
	"errors"
	"io/fs"
	"os"
	"slices"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/prepare/readiness"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/provider"
)

// problemOf finds [api.Workspace.Problem]. It starts no git, because every list pays for it.
func problemOf(m *workspace.Manager, w record.Workspace, view api.Workspace) *fault.Error {
	if err := w.Usable(); err != nil {
		if w.State == api.Closed || w.State != api.Unknown && m.Holder.Held(w.Record) {
			return nil
		}
		return fault.From(err)
	}
	// A replica that does not run a workspace need not have its tree.
	if view.Live || m.Capabilities(w).SharedFiles {
		if problem := w.EmptyRootMissing(); problem != nil {
			return problem
		}
		for _, r := range w.Repos {
			if _, err := os.Lstat(r.Path); errors.Is(err, fs.ErrNotExist) {
				return w.MissingTree(r.Path)
			}
		}
	}
	// A proof that failed has its own evidence, and one under way tries the services again.
	if !view.Ready || view.Preparing != nil {
		return nil
	}
	for _, s := range view.Services {
		if !slices.Contains(w.Failed, s.Name) {
			continue
		}
		failed := fault.New(fault.NotReady, "the service %s of %s has failed", s.Name, w.Name)
		isSidecar := func(c provider.Sidecar) bool { return c.Name == s.Name }
		if m.Capabilities(w).Images && slices.ContainsFunc(readiness.Sidecars(w.Contract), isSidecar) {
			return failed.WithHint("see its output: berth ready %s\n%s", w.Name, readiness.SidecarRemedy(w.Name))
		}
		return failed.WithHint("start it again, and see its output: berth ready %s", w.Name)
	}
	return nil
}
