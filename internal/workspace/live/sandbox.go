package live

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/git/private"
	"github.com/berth/berth/internal/prepare/readiness"
	"github.com/berth/berth/provider"
)

// describe works out the sandbox that the workspace is to have.
func (o *Workspace) describe(ctx context.Context) (spec provider.Spec, err error) {
	w, cfg := o.Record(), o.opened
	level, fallback, err := chooseLevel(w, cfg.Sandbox)
	if err != nil {
		return spec, err
	}
	spec = provider.Spec{
		Place: o.opts.Place, Root: w.Root, Home: w.Dir.Home(), Temp: w.Dir.Temp(),
		Hide: slices.Clone(o.opts.Hide), HostEnv: w.Env, Level: level, Fallback: fallback,
		Limits:   provider.Limits{Processes: cfg.Limits.Processes, MemoryBytes: int64(cfg.Limits.Memory), CPUs: cfg.Limits.CPUs},
		Lease:    time.Duration(cfg.Daemon.LeaseTTL),
		Progress: func(message string) { caller.Status(ctx, "%s", message) },
	}
	for _, r := range w.Repos {
		spec.Hide = append(spec.Hide, r.Root, r.Git.CommonDir)
	}
	if o.opts.Provider.Capabilities().Images {
		spec.Image, spec.Sidecars = w.Contract.Container.Image, readiness.Sidecars(w.Contract)
	}
	given, err := Judge(ctx, o.opts.Lease, cfg.Sandbox)
	if err != nil {
		return spec, err
	}
	o.access.built = given
	o.access.now.Store(&given)
	if spec.Read, err = resolveAll(w.Env, slices.Concat(cfg.Sandbox.Read, given.Read)); err != nil {
		return spec, err
	}
	if spec.Write, err = resolveAll(w.Env, slices.Concat(cfg.Sandbox.Write, given.Write)); err != nil {
		return spec, err
	}
	for _, name := range slices.Concat(cfg.Sandbox.Read, cfg.Sandbox.Write, w.Contract.Sandbox.Read, w.Contract.Sandbox.Write) {
		if actual, err := config.Resolve(w.Env, name); err == nil && slices.Contains(slices.Concat(spec.Read, spec.Write), actual) {
			spec.Aliases = append(spec.Aliases, config.ExpandHome(w.Env, name))
		}
	}
	return spec, nil
}

// privateGit makes the worktrees' private git directories. Those of a workspace that
// is being built are filled in the group, while its sandbox starts.
func (o *Workspace) privateGit(ctx context.Context, filling *errgroup.Group) (dirs []provider.GitDir, err error) {
	dirs = make([]provider.GitDir, len(o.opts.Worktrees))
	for i, worktree := range o.opts.Worktrees {
		var fill func(context.Context) error
		if o.Record().State != api.Provisioning || !o.opts.Provider.Capabilities().SharedFiles {
			dirs[i], err = private.Init(ctx, worktree)
		} else if dirs[i], fill, err = private.Begin(worktree); err == nil {
			filling.Go(func() error { return fill(ctx) })
		}
		if err != nil {
			return nil, err
		}
	}
	return dirs, nil
}

func resolveAll(env caller.Environ, paths []string) ([]string, error) {
	resolved := make([]string, len(paths))
	for i, path := range paths {
		var err error
		if resolved[i], err = config.Resolve(env, path); err != nil {
			return nil, err
		}
	}
	return resolved, nil
}
