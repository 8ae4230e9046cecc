// Package live is a workspace while its sandbox runs: its lease, guest, processes
// and checkpoints. A [Workspace] lasts as long as its guest, and the next use of
// one that has ended opens another.
//
// [Workspace.Step] is the one way to change the files. Whether those are the
// host's own or only in the sandbox is the business of its [Tree].
package live

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/config/managers"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/git/private"
	"github.com/berth/berth/internal/network"
	"github.com/berth/berth/internal/prepare/envtrust"
	"github.com/berth/berth/internal/prepare/readiness"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/process/permit"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/state/lease"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/state/statedir"
	"github.com/berth/berth/internal/workspace/login"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/store"
)

// Options are what a live workspace is made of.
type Options struct {
	// Isolate keeps git inside from the work of other workspaces.
	Isolate bool
	Lease   *lease.Lease
	// Worktrees are the record's, less any whose tree is gone.
	Worktrees []git.Worktree
	Provider  provider.Provider
	Place     provider.Place
	// Handover, if set, is how to reach a sandbox that runs already.
	Handover *record.Handover
	// Leaving, if set, reports whether the owner is about to hand over what it can.
	Leaving func() bool
	// Hide are berth's own directories.
	Hide     []string
	State    statedir.Dir
	Settings *config.Watcher
	Blobs    store.Blobs
	Logger   *slog.Logger
	// Reclaim is told when checkpoints are over their budget. It must not wait.
	Reclaim func()
	// Discard takes a directory away at once, and does nothing if it is not there.
	Discard func(path string) error
	Push    Pusher
	Guard   *network.Guard
}

// Workspace is a live workspace. It is safe for concurrent use.
type Workspace struct {
	// Lease is the way to write what belongs to the workspace.
	Lease *lease.Lease
	// Instance describes the sandbox, and Guest is the way into it.
	Instance provider.Instance
	Guest    *wire.Client
	Tree     Tree
	Home     *login.Home
	Network  *network.Network
	// Processes supervises the commands.
	Processes *process.Supervisor
	// Git keeps the private git directories and the host's in step.
	Git         *private.Syncer
	Checkpoints *checkpoint.Log
	Contract    *Contract
	// Inherited are the agents that ran when the sandbox was taken over.
	Inherited []InheritedAgent

	opts Options
	// opened is the operator's settings when the sandbox was started from spec.
	opened config.Config
	spec   provider.Spec
	ports  readiness.Ports
	// env is what every command starts from.
	env []string
	// movedHome is the part of env that makes an empty workspace's root its home.
	movedHome []string
	// lent are the user's logins for registries that commands can use.
	lent []managers.Login

	permits *permit.Queue
	steps   stepGate
	heads   sync.Mutex
	// racing is held, as a semaphore, by the race that is under way.
	racing  chan struct{}
	bridges bridges
	trusted trusted
	secrets secretValues
	roots   rootFiles

	belongings    belongings
	conversations conversations
}

// Open provisions a workspace whose trees exist, and takes charge of its guest.
func Open(ctx context.Context, opts Options) (_ *Workspace, err error) {
	ws := &Workspace{
		Lease: opts.Lease, opts: opts, permits: permit.New(opts.Lease.Check), racing: make(chan struct{}, 1),
	}
	ws.opened, err = opts.Settings.Current()
	if err != nil {
		return nil, err
	}
	if err := opts.Lease.Check(ctx); err != nil {
		return nil, err
	}
	ws.spec, err = ws.describe(ctx)
	if err != nil {
		return nil, err
	}
	ws.roots.operators, err = readCAFiles(ws.Record().Env, ws.opened.Network.CAFiles)
	if err != nil {
		return nil, err
	}
	var filling errgroup.Group
	filling.SetLimit(runtime.GOMAXPROCS(0) + 1)
	defer func() { _ = filling.Wait() }() // after a failure too, nothing is left running
	ws.spec.Git, err = ws.privateGit(ctx, &filling)
	if err != nil {
		return nil, err
	}
	var user envtrust.Trust
	filling.Go(func() (err error) { user, err = ws.readUserSettings(ctx); return err })
	ws.Instance, err = ws.provision(ctx)
	if err != nil {
		return nil, err
	}
	err = filling.Wait()
	if err == nil {
		err = ws.attach(ctx, user.Env)
	}
	if err == nil {
		err = ws.addToHome(ctx, user.Files)
	}
	if err != nil {
		return nil, errors.Join(err, ws.tearDown(ctx, provider.Hibernate))
	}
	return ws, nil
}

// attach starts the parts that work through the guest.
func (ws *Workspace) attach(ctx context.Context, userEnv []string) (err error) {
	ws.Guest, err = wire.NewClient(ws.Instance.Stream)
	if err != nil {
		return err
	}
	go func() {
		// Processes must not go on changing a tree whose lease another may have by now.
		select {
		case <-ws.Lease.Done():
			_ = ws.Guest.Close()
		case <-ws.Guest.Done():
		}
	}()
	ws.Tree = newTree(ws)
	var (
		left          *parcel
		handedNetwork *network.Handed
	)
	if h := ws.opts.Handover; h != nil {
		left, err = fetchParcel(ctx, ws.Guest, h.Key)
		if err != nil {
			return err
		}
		ws.Tree, handedNetwork = left.Tree.tree(ws), &left.Network
	}
	ws.Home = login.OpenHome(ctx, ws.Guest.Files(ws.spec.Home), login.LedgerIn(ws.opts.State),
		login.Borrower{Name: ws.Record().Name, Dir: ws.Record().Dir, Remote: !ws.Tree.Shared()})
	ws.Network, err = network.Open(ctx, network.Options{
		Guest: ws.Guest, Instance: ws.Instance, Settings: ws.Config,
		Workspace: ws.Record().Name, ID: ws.Record().ID, Hosts: ws.hosts, Handed: handedNetwork,
		OnlyHosts: func() bool { return ws.Record().OnlyHosts },
		Ancestors: ws.ancestors, Roots: ws.usersRoots, Log: ws.logTraffic, Guard: ws.opts.Guard,
		HostPorts: slices.Concat(ws.opened.Sandbox.HostPorts, ws.trusted.atStart.HostPorts),
	})
	if err != nil {
		return err
	}
	w := ws.Record()
	if ws.Network.SharedLocalhost {
		ws.ports, err = readiness.LeasePorts(ws.opts.State.Join("ports"), w.Contract.Services)
		if err != nil {
			return err
		}
	}
	ws.Git, err = private.Open(ctx, private.Config{
		Guest: ws.Guest, Worktrees: ws.gitWorktrees(), Env: ws.Instance.Env, Dir: w.Dir.Host(),
		RemoteTree: !ws.Tree.Shared(), SharedView: slices.Contains(ws.Instance.Lacks, provider.OwnMounts),
		Owns: ws.Lease.Check, UsersBranches: w.UsersBranches(), Remotes: &remoteAccess{ws: ws},
	})
	if err == nil {
		err = ws.Git.Supply(ctx)
	}
	if err != nil {
		return err
	}
	ws.env = slices.Concat(userEnv, ws.environment(ctx), ws.Git.CommandEnv())
	ws.Processes = process.New(ws.Guest, process.Options{
		Env: ws.env, Lease: ws.Lease, Dir: w.Dir.Output(), Budget: int64(ws.opened.Limits.Output),
		Leaving: ws.Leaving,
	})
	ws.Contract = newContract(ws, ws.env)
	err = ws.Processes.Recover(ctx, left.handles()...)
	if err != nil {
		return err
	}
	history := checkpoint.Config{
		Guest: ws.Guest, Lease: ws.Lease, Blobs: ws.opts.Blobs, Git: ws.Git, Worktrees: ws.opts.Worktrees,
		Limits: ws.opened.Checkpoints, Reclaim: ws.opts.Reclaim, Opened: ws.Git.States(),
		Rebuildable: w.Contract.Outputs(w.First().Rel), Rebuild: ws.Contract.rebuild,
	}
	if ws.Tree.Shared() {
		history.Discard = ws.opts.Discard
	}
	ws.Checkpoints = checkpoint.NewLog(history)
	if left != nil {
		return ws.unpack(ctx, left)
	}
	if err := ws.Tree.populate(ctx); err != nil {
		return err
	}
	if err := ws.Checkpoints.RevertRewrite(ctx); err != nil {
		caller.Note(ctx, "a sync was interrupted, and could not be taken back (%v); repeat it", err)
	}
	return nil
}

// Done is closed when the guest has ended.
func (ws *Workspace) Done() <-chan struct{} { return ws.Guest.Done() }

// Ended reports whether Done is closed.
func (ws *Workspace) Ended() bool {
	select {
	case <-ws.Done():
		return true
	default:
		return false
	}
}

// Busy reports whether closing would end a process.
func (ws *Workspace) Busy() bool { return !ws.Ended() && ws.Processes.Running() > 0 }

// Config returns the operator's settings as they are now or, while the file
// cannot be read, as they were when the sandbox started. No new operation starts
// in that state.
func (ws *Workspace) Config() config.Config {
	if current, err := ws.opts.Settings.Current(); err == nil {
		return current
	}
	return ws.opened
}

// Record is the workspace's record as last written.
func (ws *Workspace) Record() record.Workspace { return ws.Lease.Record() }

// AwaitRace waits until no other race from this workspace is under way. One
// that was interrupted is, until its attempts have been saved.
func (ws *Workspace) AwaitRace(ctx context.Context) (end func(), err error) {
	if len(ws.racing) > 0 {
		caller.Status(ctx, "waiting for another race from %s", ws.Record().Name)
	}
	select {
	case ws.racing <- struct{}{}:
		return func() { <-ws.racing }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
