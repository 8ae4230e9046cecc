package live

import (
	"context"
	"path/filepath"
	"strings"
	"sync"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/git/private"
	"github.com/berth/berth/internal/prepare/trust"
	"github.com/berth/berth/internal/state/record"
)

// Pusher makes a push that git inside has asked for, and returns the commit that it
// sent. The command that asks may hold any permit, so it must take none.
type Pusher func(context.Context, *Workspace, private.RemotePush) (sent string, err error)

// remoteAccess is the workspace's [private.RemoteAccess].
type remoteAccess struct {
	ws      *Workspace
	pushing sync.Mutex
}

// repoOf returns the repository that a worktree is, or is a submodule of.
func (a *remoteAccess) repoOf(rel string) (repo record.Repo, found bool) {
	for _, r := range a.ws.Record().Repos {
		within := r.Rel == "." || strings.HasPrefix(rel+"/", r.Rel+"/")
		if within && len(r.Rel) > len(repo.Rel) {
			repo, found = r, true
		}
	}
	return repo, found
}

// Trusted is false if the answer cannot be read.
func (a *remoteAccess) Trusted(ctx context.Context, rel string) bool {
	r, found := a.repoOf(rel)
	if !found {
		return false
	}
	subject := trust.Repository{
		Store: a.ws.Lease.Store(), Tenant: a.ws.Record().Tenant, Scope: r.Git.CommonDir, Fingerprint: r.Fingerprint,
	}
	trusted, err := subject.Remotes(ctx)
	return err == nil && trusted
}

func (a *remoteAccess) Reaches(proxyPort int, address string) bool {
	return a.ws.Network.MayReach(proxyPort, address)
}

// Branches has the one that berth push would update, and the workspace's own name for it.
func (a *remoteAccess) Branches(rel, remote string) []string {
	r, _ := a.repoOf(rel)
	if r.Rel != rel || a.ws.Record().Scratch || a.ws.opts.Push == nil {
		return nil
	}
	// A fork's author chooses its branch's name, which means nothing on this remote.
	if from := r.Upstream; from.Remote == remote && from.Fork == "" && from.Branch != "" && from.Branch != r.Branch {
		return []string{from.Branch, r.Branch}
	}
	return git.Distinct(r.Branch)
}

func (a *remoteAccess) Writable() bool { return a.ws.Processes.AnyUnconfined() }

// Push does not wait for another, which may be waiting for it in a hook.
func (a *remoteAccess) Push(ctx context.Context, push private.RemotePush) (string, error) {
	if !a.pushing.TryLock() {
		return "", fault.New(fault.Busy, "another push from %s is under way", a.Name()).WithHint("repeat the command")
	}
	defer a.pushing.Unlock()
	return a.ws.opts.Push(ctx, a.ws, push)
}

func (a *remoteAccess) OnHost(ctx context.Context) context.Context { return OnHost(ctx, a.ws.Record()) }

func (a *remoteAccess) Name() string { return a.ws.Record().Name }

func (a *remoteAccess) Log(ctx context.Context, event api.Event) {
	if err := a.ws.Lease.Log(ctx, event); err != nil {
		a.ws.opts.Logger.Warn("an event was not recorded", "type", event.Type, "error", err)
	}
}

// OnHost keeps programs that are started on the host from being found in any
// workspace, as when the caller has activated one's virtualenv.
func OnHost(ctx context.Context, w record.Workspace) context.Context {
	return caller.Outside(ctx, w.Root, filepath.Dir(string(w.Dir)))
}
