package live

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/git/private"
	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/internal/prepare/readiness"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/provider"
)

// describe works out the sandbox that the workspace is to have.
func (ws *Workspace) describe(ctx context.Context) (spec provider.Spec, err error) {
	w, cfg := ws.Record(), ws.opened
	level, fallback, err := chooseLevel(w, cfg.Sandbox)
	if err != nil {
		return spec, err
	}
	spec = provider.Spec{
		Place: ws.opts.Place, Root: w.Root, Home: w.Dir.Home(), Temp: w.Dir.Temp(),
		Hide: slices.Clone(ws.opts.Hide), HostEnv: w.Env, Level: level, Fallback: fallback,
		Limits: provider.Limits{
			Processes:   cmp.Or(w.Limits.Processes, cfg.Limits.Processes),
			MemoryBytes: cmp.Or(w.Limits.MemoryBytes, int64(cfg.Limits.Memory)),
			CPUs:        cmp.Or(w.Limits.CPUs, cfg.Limits.CPUs),
		},
		Lease:       time.Duration(cfg.Daemon.LeaseTTL),
		ClosedPorts: ws.opts.Guard.ClosedPorts(),
		Progress:    func(message string) { caller.Status(ctx, "%s", message) },
	}
	for _, r := range w.Repos {
		spec.Hide = append(spec.Hide, r.Root, r.Git.CommonDir)
	}
	spec.Programs = ws.checkoutPrograms(ctx)
	if ws.opts.Provider.Capabilities().Images {
		spec.Image, spec.Sidecars = w.SandboxImage(), readiness.Sidecars(w.Contract)
	}
	if w.Empty() && ws.opts.Provider.Capabilities().MountsRoot {
		spec.MountAt = api.EmptyHome
	}
	given, err := ApplyTrust(ctx, ws.Lease, cfg.Sandbox)
	if err != nil {
		return spec, err
	}
	ws.trusted.atStart = given
	ws.trusted.now.Store(&given)
	spec.Read, err = resolveAll(w.Env, slices.Concat(cfg.Sandbox.Read, given.Read))
	if err != nil {
		return spec, err
	}
	spec.Write, err = resolveAll(w.Env, slices.Concat(cfg.Sandbox.Write, given.Write))
	if err != nil {
		return spec, err
	}
	spec.Hide = append(spec.Hide, ws.signingKeys(ctx, spec)...)
	asked := slices.Concat(cfg.Sandbox.Read, cfg.Sandbox.Write, w.Contract.Sandbox.Read, w.Contract.Sandbox.Write)
	for _, name := range asked {
		actual, err := config.Resolve(w.Env, name)
		if err == nil && (slices.Contains(spec.Read, actual) || slices.Contains(spec.Write, actual)) {
			spec.Aliases = append(spec.Aliases, config.ExpandHome(w.Env, name))
		}
	}
	return spec, nil
}

// privateGit makes the worktrees' private git directories. Those of a workspace that
// is being built are filled in the group, while its sandbox starts.
func (ws *Workspace) privateGit(ctx context.Context, filling *errgroup.Group) (dirs []provider.GitDir, err error) {
	overlap := ws.Record().State == api.Provisioning && ws.opts.Provider.Capabilities().SharedFiles
	dirs = make([]provider.GitDir, len(ws.opts.Worktrees))
	for i, worktree := range ws.gitWorktrees() {
		if !overlap {
			dirs[i], err = private.Init(ctx, worktree)
			if err != nil {
				return nil, err
			}
			continue
		}
		dir, fill, err := private.Begin(worktree)
		if err != nil {
			return nil, err
		}
		dirs[i] = dir
		filling.Go(func() error { return fill(ctx) })
	}
	return dirs, nil
}

// gitWorktrees are the worktrees as their private git directories have them.
func (ws *Workspace) gitWorktrees() []git.Worktree {
	if !ws.opts.Isolate {
		return ws.opts.Worktrees
	}
	return private.Isolate(ws.opts.Worktrees, ws.opts.State.Pools(ws.Record().Tenant))
}

func resolveAll(env caller.Environ, paths []string) (resolved []string, err error) {
	resolved = make([]string, len(paths))
	for i, path := range paths {
		resolved[i], err = config.Resolve(env, path)
		if err != nil {
			return nil, err
		}
	}
	return resolved, nil
}

// chooseLevel returns the sandbox level to demand, and the one to fall back to
// when none is. A workspace never gets a weaker level than it has had, and one
// that has only fallen back gets the strongest as soon as that starts.
func chooseLevel(w record.Workspace, cfg config.Sandbox) (level, fallback string, err error) {
	fellBack := w.Level == sandbox.Landlock && w.Request.Sandbox == ""
	switch {
	case fellBack && (cfg.Require == sandbox.Namespaces || cfg.Require == sandbox.Landlock):
		return cfg.Require, "", nil
	case cfg.Require != "" && w.Level != "" && w.Level != cfg.Require:
		return "", "", fault.New(fault.SandboxUnavailable, "%s has the %s sandbox, but the operator now requires %s",
			w.Name, w.Level, cfg.Require).
			WithHint("to get at its work, lift sandbox.require in config.toml for a moment")
	case fellBack && w.Obtained.IsZero():
		return "", cfg.Fallback, nil // a fork is a new workspace, and needs the operator's consent
	case fellBack:
		return "", w.Level, nil // its work stays within reach
	}
	return w.Level, cfg.Fallback, nil
}
