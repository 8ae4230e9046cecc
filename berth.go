// Package berth gives each task of a coding agent a workspace of its own: a git
// worktree that is ready to run, sandboxed, undoable step by step, and never
// removed with work in it.
//
// [Open] returns a [Runtime], which runs in the caller's process and needs no
// daemon. [Runtime.Create] makes a [Workspace] from a repository. Run commands
// in it with [Workspace.Exec], or give a model its tools with
// [Workspace.OpenSession]. Every step that changes something is checkpointed. When
// the work is good, [Workspace.Merge] lands it and [Workspace.Remove] deletes
// the tree. The package example does all of this.
//
// Requests and results are the types of package api. Errors are [fault.Error]
// values, with a code to branch on and a hint to show.
//
// The sandbox's first process is a copy of the running program, which this
// package takes over before main starts. A program needs no hook for that, but
// should keep side effects out of its own package initialisation.
package berth

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/url"
	"path/filepath"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/agent/approval"
	"github.com/berth/berth/internal/agent/run"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/state/statedir"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/address"
	"github.com/berth/berth/internal/workspace/engines"
	"github.com/berth/berth/internal/workspace/gc"
	"github.com/berth/berth/internal/workspace/land"
	"github.com/berth/berth/internal/workspace/metrics"
	"github.com/berth/berth/internal/workspace/status"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/provider/local"
	"github.com/berth/berth/store"
	"github.com/berth/berth/store/files"
	"github.com/berth/berth/store/sqlite"
)

// Options configure a [Runtime]. The zero value shares the CLI's state.
type Options struct {
	// Home holds all state, the trees and the operator's config.toml. By default
	// it is $BERTH_HOME, else the XDG directories and ~/berth-workspaces.
	Home string
	// Tenant scopes everything that the runtime sees: "default" by default.
	Tenant string
	// Store and Blobs replace the SQLite database and the blob files in Home.
	// The caller closes them, after the runtime.
	Store store.Store
	Blobs store.Blobs
	// Providers are offered beside local, docker and kubernetes, which follow
	// config.toml. One that has such a kind replaces it.
	Providers []provider.Provider
	// Logger gets the failures of background work, which have no caller to
	// go to. By default they are dropped.
	Logger *slog.Logger
	// Isolate keeps each sandbox from the branches and git objects of the other
	// workspaces, as berth serve does. It costs a copy of each repository's history.
	Isolate bool
	// Address is recorded with each lease, so that the other replicas of a
	// fleet can reach this one.
	Address string
	// Previews makes [Workspace.URL] give previews, each at a host just below this URL's.
	// Send the requests for those to [Runtime.PreviewHandler].
	Previews *url.URL
}

// Runtime makes workspaces and owns those that are in use. It is safe for
// concurrent use. Several runtimes and a daemon may share one state directory:
// a workspace that one of them is using is busy for the others.
type Runtime struct {
	manager *workspace.Manager
	status  *status.Tracker
	agents  *run.Host
	metrics *metrics.Reporter
	gateway *address.Gateway
	tenant  string
	// opened is the store to close, if Open opened one.
	opened store.Store
}

// Open starts a runtime. The context bounds the start only. A mistake in
// config.toml is reported by the calls that need the settings.
func Open(ctx context.Context, opts Options) (*Runtime, error) {
	env := caller.Env(ctx)
	if opts.Home != "" {
		env = append(env, "BERTH_HOME="+opts.Home)
	}
	home, err := config.Locate(env)
	if err != nil {
		return nil, err
	}
	settings := config.Watch(home.ConfigFile)
	state, err := statedir.Open(home.State)
	if err != nil {
		return nil, err
	}
	rt := &Runtime{tenant: cmp.Or(opts.Tenant, "default")}
	if opts.Store == nil {
		opts.Store, err = sqlite.Open(ctx, state.Join("berth.db"))
		if fault.Is(err, fault.Internal) {
			return nil, statedir.Unusable(err)
		} else if err != nil {
			return nil, err
		}
		rt.opened = opts.Store
	}
	if opts.Blobs == nil {
		opts.Blobs = files.Open(state.Join("blobs"))
	}
	providers := map[string]provider.Provider{}
	builtin := append(engines.Providers(settings, state), local.New(local.Options{}))
	for _, p := range append(builtin, opts.Providers...) {
		providers[p.Kind()] = p
	}
	rt.manager, err = workspace.Open(ctx, workspace.Options{
		State:     state,
		UserHome:  home.User,
		Settings:  settings,
		Store:     opts.Store,
		Blobs:     opts.Blobs,
		Providers: providers,
		Logger:    cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)),
		Address:   opts.Address,
		Isolate:   opts.Isolate,
		Push:      land.PushFromInside,
		Withdraw:  approval.Withdraw,
		Inherit:   rt.inheritAgents,
	})
	if err != nil {
		return nil, errors.Join(err, rt.closeStore())
	}
	rt.status, rt.agents = status.Open(rt.manager), &run.Host{Logger: rt.manager.Logger}
	rt.gateway = address.Open(rt.manager, opts.Previews)
	rt.metrics = metrics.New(rt.manager)
	gc.HideGitlinks(rt.manager, rt.tenant)
	return rt, nil
}

// Close ends the processes of every workspace that this runtime owns, saves
// their work and gives up their leases. The workspaces stay, and resume on
// their next use. After [Runtime.BeginHandOver], some go on running.
func (rt *Runtime) Close() error {
	rt.gateway.Close()
	rt.metrics.Close()
	rt.agents.Close()
	rt.status.Close()
	return errors.Join(rt.manager.Close(), rt.closeStore())
}

func (rt *Runtime) closeStore() error {
	if rt.opened == nil {
		return nil
	}
	return rt.opened.Close()
}

// Tenant returns the same runtime as another tenant sees it. Closing either
// closes both.
func (rt *Runtime) Tenant(name string) *Runtime {
	other := *rt
	other.tenant = name
	return &other
}

// Busy names the workspaces, of any tenant, whose processes Close would end.
func (rt *Runtime) Busy() []string { return rt.manager.Busy() }

// WithEnv makes the calls that get the context act for a caller with this
// environment, instead of the process's own. It decides where git is found,
// which toolchains a new workspace pins, and the values of granted secrets.
// Entries of PATH that lead into a workspace, as an activated virtualenv's does,
// are dropped, because a sandbox can put programs there.
func WithEnv(ctx context.Context, env []string) context.Context {
	ctx = caller.WithEnv(ctx, env)
	if dirs := statedir.Holding(filepath.SplitList(caller.Env(ctx).Get("PATH"))); dirs != nil {
		return caller.Outside(ctx, dirs...)
	}
	return ctx
}

// WithProgress sends the progress and notes of the calls that get the context
// to sink, which must be safe for concurrent use.
func WithProgress(ctx context.Context, sink func(api.Progress)) context.Context {
	return caller.WithProgress(ctx, sink)
}
