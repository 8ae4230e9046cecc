// Package scratch gives berth a sandbox of its own on some commits, for one job.
// It is made as a workspace is, on the same provider, but no list shows it and
// nothing in it is kept.
package scratch

import (
	"context"
	"errors"
	"os"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/crashpoint"
	"github.com/berth/berth/internal/config/contract"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/state/statedir"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/internal/workspace/provision"
	"github.com/berth/berth/store"
)

// Spec describes a scratch sandbox.
type Spec struct {
	// Like gives the repositories, the provider, the level, the open hosts and the
	// toolchain. None of its files are taken.
	Like record.Workspace
	// Commits has one for each of Like.Repos. The repositories must have them.
	Commits  []string
	Contract contract.Contract
}

// Open starts a sandbox whose contract has not run yet. Drop deletes it.
func Open(ctx context.Context, m *workspace.Manager, spec Spec) (_ *live.Workspace, drop func(), err error) {
	w, err := draft(ctx, m, spec)
	if err != nil {
		return nil, nil, err
	}
	s, err := m.Enter(ctx, w.Key)
	if err != nil {
		return nil, nil, err
	}
	m.Scratch.Store(w.Key, nil)
	if err := build(ctx, s, w); err != nil {
		s.Leave()
		m.Scratch.Delete(w.Key)
		return nil, nil, err
	}
	ws := s.Live()
	release := s.Yield()
	return ws, func() {
		defer m.Scratch.Delete(w.Key)
		defer release()
		ctx := context.WithoutCancel(ctx)
		if err := discard(ctx, m, w.Key); err != nil {
			caller.Note(ctx, "the sandbox of the merged tree could not be deleted (%v); berth gc tries again", err)
		}
		provision.Refill(ctx, m, spec.Like)
	}, nil
}

func draft(ctx context.Context, m *workspace.Manager, spec Spec) (record.Workspace, error) {
	like, id := spec.Like, statedir.NewID()
	name := "berth-merge-" + id
	w := record.Workspace{
		Record: store.Record{
			Key: store.Key{Tenant: like.Tenant, ID: id}, Scope: like.Scope, Name: name,
			State: api.Provisioning, Owned: true,
		},
		Details: record.Details{
			Scratch: true, Intent: record.Intent{Op: record.OpNew, Step: record.StepCheckout},
			Provider: like.Provider, Level: like.Level, Env: like.Env, Allowed: like.Allowed, Contract: spec.Contract,
			Choices: record.Choices{Limits: like.Limits, OnlyHosts: like.OnlyHosts},
			// From keeps a tree that an agent wrote from filling the set-up cache.
			Request: api.CreateRequest{
				Name: name, Dir: like.Request.Dir, Repos: like.Request.Repos, Sandbox: like.Request.Sandbox,
				From: spec.Commits[0],
			},
		},
	}
	// A task's variables and image could change what validation runs, so its image is a last resort.
	if w.SandboxImage() == "" && m.Settings.LastValid().Container.Image == "" {
		w.Image = like.Image
	}
	for i, r := range like.Repos {
		source, err := r.Git.Trusted(ctx)
		if err != nil {
			return w, err
		}
		w.Repos = append(w.Repos, record.Repo{
			Repo: api.Repo{ID: r.ID, Root: r.Root, Branch: name, Base: spec.Commits[i], Head: spec.Commits[i]},
			Git:  source, NewBranch: true, Fingerprint: r.Fingerprint,
		})
	}
	w.SetDir(m.Dirs.NewTree(name))
	return w, nil
}

func build(ctx context.Context, s *workspace.Slot, w record.Workspace) (err error) {
	terms := s.Terms()
	terms.MaxWorkspaces = 0 // at the limit, merging is how room is made
	settle := provision.Claim(ctx, s, &w)
	s.Lease, err = s.Manager.Holder.Create(ctx, w, terms)
	settle(err)
	if err != nil {
		return err
	}
	crashpoint.Reach("scratch.recorded")
	return provision.Build(ctx, s)
}

// discard is safe to repeat from any state. It fails with busy while another
// process has the sandbox.
func discard(ctx context.Context, m *workspace.Manager, key store.Key) error {
	s, err := m.HoldWith(ctx, key, m.Settings.LastValid())
	if err != nil {
		return err
	}
	defer s.Leave()
	if err := s.Destroy(ctx); err != nil {
		return err
	}
	crashpoint.Reach("scratch.stopped")
	// A command in it may have committed, and the branch goes wherever it is.
	tips := map[int]string{}
	for i, r := range s.Lease.Record().Repos {
		if _, gone := os.Stat(r.Git.CommonDir); gone != nil {
			continue
		}
		tips[i], err = r.Git.Tip(ctx, r.Branch)
		if err != nil {
			return err
		}
	}
	err = s.Lease.Update(ctx, func(w *record.Workspace) {
		for i := range w.Repos {
			w.Repos[i].Head, w.Repos[i].NewBranch = tips[i], len(tips) > 0
		}
	})
	if err != nil {
		return err
	}
	return provision.Abandon(ctx, s)
}

// Sweep deletes the scratch sandboxes that a killed berth has left, in one
// repository or, with no scope, in all. It returns how many there were.
func Sweep(ctx context.Context, m *workspace.Manager, tenant, scope string) (swept int, _ error) {
	all, err := m.Records.Scratch(ctx, store.Query{Tenant: tenant, Scope: scope, States: workspace.InUse()})
	errs := []error{err}
	for _, w := range all {
		if _, used := m.Scratch.Load(w.Key); used {
			continue
		}
		switch err := discard(ctx, m, w.Key); {
		case err == nil:
			swept++
		case !fault.Is(err, fault.Busy) && !fault.Is(err, fault.NotFound):
			errs = append(errs, err)
		}
	}
	return swept, errors.Join(errs...)
}

// SweepOnce is [Sweep] in the background, the first time that a process is used
// for a tenant. It cannot be done sooner, for git needs a caller's environment.
func SweepOnce(ctx context.Context, m *workspace.Manager, tenant string) {
	if _, done := m.Scratch.LoadOrStore(store.Key{Tenant: tenant}, nil); done {
		return
	}
	m.Later("delete the sandboxes of interrupted merges", func() error {
		_, err := Sweep(caller.WithEnv(context.Background(), caller.Env(ctx)), m, tenant, "")
		return err
	})
}
