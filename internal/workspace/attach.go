package workspace

import (
	"context"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/store"
)

// Attach adds artifact references to a record, replacing those of the same name.
func (m *Manager) Attach(ctx context.Context, key store.Key, artifacts []api.Artifact) error {
	artifacts = slices.Clone(artifacts)
	for i, a := range artifacts {
		if a.Name == "" || a.URI == "" || strings.HasPrefix(strings.ToLower(a.URI), "data:") {
			return fault.New(fault.Invalid,
				"the artifact %q needs a name, and a URI that refers to its content without holding it", a.Name).
				WithHint("store the content elsewhere and attach its address")
		}
		artifacts[i].URI = record.WithoutCredentials(a.URI)
		if artifacts[i].URI != a.URI {
			caller.Note(ctx, "the URI of %q is recorded without its credentials, because every reader can see it",
				a.Name)
		}
	}
	s, err := m.Hold(ctx, key)
	if err != nil {
		return err
	}
	defer s.Leave()
	return s.Lease.Update(ctx, func(w *record.Workspace) {
		for _, a := range artifacts {
			others := slices.DeleteFunc(w.Artifacts, func(old api.Artifact) bool { return old.Name == a.Name })
			w.Artifacts = append(others, a)
		}
	}, api.Event{Type: "workspace.attached"})
}
