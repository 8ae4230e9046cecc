// Package remove saves a workspace and deletes its trees, or forgets it for good.
package remove

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/provision"
	"github.com/berth/berth/store"
)

// allowance is the refusals that a removal may pass.
type allowance struct {
	codes   []fault.Code
	discard bool
}

func parseAllowance(req api.RemoveRequest) (allowance, error) {
	kinds := []fault.Code{fault.Dirty, fault.Locked, fault.Missing, fault.Unowned, fault.Mismatched, fault.Busy}
	allow := allowance{discard: req.Discard}
	for _, kind := range req.Allow {
		code := fault.Code(strings.TrimSpace(kind))
		if !slices.Contains(kinds, code) {
			return allow, fault.New(fault.Invalid, "%q is not something that a removal can allow", kind).
				WithHint("choose from: %s", strings.Trim(fmt.Sprint(kinds), "[]"))
		}
		allow.codes = append(allow.codes, code)
	}
	return allow, nil
}

func (a allowance) has(code fault.Code) bool { return slices.Contains(a.codes, code) }

// Remove saves a workspace's work and deletes its trees.
func Remove(ctx context.Context, m *workspace.Manager, key store.Key, req api.RemoveRequest) (api.Removal, error) {
	allow, err := parseAllowance(req)
	if err != nil {
		return api.Removal{}, err
	}
	s, err := m.Hold(ctx, key)
	if err != nil {
		return api.Removal{}, err
	}
	defer s.Leave()
	return remove(ctx, s, allow)
}

// Foresee fails if the trees are in a state in which a later removal would be refused.
func Foresee(ctx context.Context, m *workspace.Manager, key store.Key) error {
	w, err := m.WithStores(ctx, key)
	if err != nil || w.Usable() != nil {
		return err
	}
	_, err = inspect(ctx, w, allowance{})
	if err == nil {
		return nil
	}
	refusal := fault.From(err)
	return fault.New(refusal.Code, "%s could not be destroyed afterwards, so nothing was started: %s",
		w.Name, strings.TrimSuffix(refusal.Message, "; nothing was removed")).
		WithHint("put that right, or choose another teardown")
}

// Held is [Remove] for a caller that holds the slot, and passes the given refusals.
func Held(ctx context.Context, s *workspace.Slot, pass ...fault.Code) (api.Removal, error) {
	return remove(ctx, s, allowance{codes: pass})
}

func remove(ctx context.Context, s *workspace.Slot, allow allowance) (removal api.Removal, err error) {
	switch w := s.Lease.Record(); w.State {
	case api.Closed:
		removal.Already = true
	case api.Provisioning:
		w.MarkClosed()
		return api.Removal{Workspace: w.View()}, provision.Abandon(ctx, s)
	case api.Cleaning, api.Unknown:
		allow.codes = append(allow.codes, fault.Missing) // it may have deleted some trees already
		err = Reconcile(ctx, s)
	default:
		err = checkNoTurn(s, allow)
	}
	if err == nil && s.Lease.Record().Usable() == nil {
		removal.Discarded, err = save(ctx, s, allow)
		if err == nil {
			err = dismantle(ctx, s)
		}
	}
	if err != nil {
		return api.Removal{}, err
	}
	w := s.Lease.Record()
	removal.Workspace, removal.Trash = w.View(), trashed(s)
	for _, r := range w.Repos {
		if r.BranchKept && !slices.Contains(removal.KeptBranches, r.Branch) {
			removal.KeptBranches = append(removal.KeptBranches, r.Branch)
		}
	}
	return removal, nil
}

// treeRemains reports whether a tree that an interrupted removal was to delete is
// still in its place.
func treeRemains(w record.Workspace) bool {
	there := func(path string) bool {
		_, err := os.Lstat(path)
		return !errors.Is(err, fs.ErrNotExist)
	}
	doomed := func(r record.Repo) bool { return !slices.Contains(w.Intent.Keep, r.ID) && there(r.Path) }
	return w.Owned && slices.ContainsFunc(w.Repos, doomed) || w.Empty() && there(w.Root)
}
