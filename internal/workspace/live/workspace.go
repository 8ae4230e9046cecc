// Package owner holds one live workspace: its lease, guest, permits, processes
// and checkpoints. An owner lasts as long as its guest. The next use of a
// workspace whose owner has ended makes a new one.
package live

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/git/private"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/process/permit"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/state/lease"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/state/statedir"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/store"
)

// closeTimeout bounds each stage of closing, so that a stuck guest cannot keep
// a workspace, or a daemon that is shutting down.
const closeTimeout = time.Minute

// Options are what an owner is made of.
type Options struct {
	Lease *lease.Lease
	// Worktrees are the record's, less any whose tree is gone.
	Worktrees []git.Worktree
	Provider  provider.Provider
	Place     provider.Place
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
}

// Owner is a live workspace. It is safe for concurrent use.
type Workspace struct {
	opts   Options
	opened config.Config
	spec   provider.Spec

	instance    provider.Instance
	guest       *wire.Client
	permits     *permit.Coordinator
	processes   *process.Supervisor
	git         *private.Syncer
	checkpoints *checkpoint.Log
	network     network
	bridges     bridges
	loans       loans
	races       turns
	access      access
	secrets     secretValues
	contract    contractState
	origins     origins

	steps stepGate
	heads sync.Mutex

	// ephemeral is as the provider was when it made the place.
	ephemeral bool
	// refilled is true if the place has lost what the contract has to make again,
	// and stowed once it has nothing left to lose.
	refilled, stowed bool
	// exposed has the paths that the caller has been told are not being saved.
	exposed sync.Map
}

// Open provisions a workspace whose trees exist, and takes charge of its guest.
func Open(ctx context.Context, opts Options) (_ *Workspace, err error) {
	o := &Workspace{opts: opts, permits: permit.New(opts.Lease.Check)}
	if o.opened, err = opts.Settings.Current(); err != nil {
		return nil, err
	}
	if err := opts.Lease.Check(ctx); err != nil {
		return nil, err
	}
	if o.spec, err = o.describe(ctx); err != nil {
		return nil, err
	}
	var (
		filling errgroup.Group
		ahead   checkpoint.Ahead
	)
	filling.SetLimit(runtime.GOMAXPROCS(0))
	defer func() { _ = filling.Wait() }() // after a failure too, nothing is left at work
	if o.spec.Git, err = o.privateGit(ctx, &filling); err != nil {
		return nil, err
	}
	if w := o.Record(); w.State == api.Provisioning {
		ahead = checkpoint.ReadAhead(w.Dir, len(w.Carried)+len(w.SetUp) > 0 || w.Intent.Checkpoint != "")
	}
	if o.instance, err = opts.Provider.Provision(ctx, o.spec); err != nil {
		return nil, err
	}
	if err = filling.Wait(); err == nil {
		err = o.attach(ctx, ahead)
	}
	if err != nil {
		return nil, errors.Join(err, o.tearDown(ctx, provider.Hibernate))
	}
	return o, nil
}

// attach starts the parts that work through the guest.
func (o *Workspace) attach(ctx context.Context, ahead checkpoint.Ahead) (err error) {
	if o.guest, err = wire.NewClient(o.instance.Stream); err != nil {
		return err
	}
	go func() {
		// Processes must not go on changing a tree that may be another's by now.
		select {
		case <-o.opts.Lease.Done():
			_ = o.guest.Close()
		case <-o.guest.Done():
		}
	}()
	if err := o.openNetwork(ctx); err != nil {
		return err
	}
	if err := o.openContract(); err != nil {
		return err
	}
	o.processes = process.New(o.guest, process.Options{Env: o.Env(), Lease: o.opts.Lease})
	if err := o.processes.Recover(ctx); err != nil {
		return err
	}
	if o.git, err = private.Open(ctx, private.Config{
		Guest: o.guest, Worktrees: o.opts.Worktrees, Env: o.instance.Env, Dir: o.Record().Dir.Host(),
		SeparateFiles: o.separate(), Owns: o.opts.Lease.Check, UsersBranches: o.Record().UsersBranches(),
	}); err != nil {
		return err
	}
	discard := o.opts.Discard
	if o.separate() {
		discard = nil
	}
	o.checkpoints, err = checkpoint.Open(ctx, checkpoint.Config{
		Guest: o.guest, Lease: o.opts.Lease, Blobs: o.opts.Blobs, Git: o.git, Worktrees: o.opts.Worktrees,
		Limits: o.opened.Checkpoints, Reclaim: o.opts.Reclaim, Ahead: ahead, Opened: o.git.States(),
		Rebuildable: o.Record().Contract.Outputs(o.Record().Repos[0].Rel), Rebuild: o.rebuild, Discard: discard,
	})
	if err != nil {
		return err
	}
	return o.fill(ctx)
}

// Close ends the processes and the guest. To hibernate, it first saves what
// they leave; a place that keeps no files is left as it is if that fails. A caller
// that can take no for an answer asks [Workspace.Stow] first. The lease is the
// caller's to release.
func (o *Workspace) Close(ctx context.Context, mode provider.Mode) error {
	if mode == provider.Keep || o.Ended() || o.stowed {
		return o.tearDown(ctx, mode)
	}
	saving, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	if mode == provider.Hibernate && o.ephemeral {
		if err := o.refuseToLose(o.stow(saving)); err != nil {
			return errors.Join(err, o.tearDown(ctx, provider.Keep))
		}
		return o.tearDown(ctx, mode)
	}
	err := o.quiesce(saving)
	if err == nil && mode == provider.Hibernate {
		_, err = o.Capture(saving, checkpoint.Options{})
	}
	if err != nil {
		// The files outlast a hibernation, so the next owner can save them.
		o.opts.Logger.Warn("could not save before closing", "workspace", o.Record().ID, "error", err)
	}
	return o.tearDown(ctx, mode)
}

func (o *Workspace) tearDown(ctx context.Context, mode provider.Mode) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	defer o.contract.ports.Release()
	if o.guest != nil {
		_ = o.guest.Close()
	} else {
		_ = o.instance.Stream.Close()
	}
	return o.opts.Provider.Teardown(ctx, o.opts.Place, mode)
}

// Done is closed when the guest has ended.
func (o *Workspace) Done() <-chan struct{} { return o.guest.Done() }

// Ended reports whether Done is closed.
func (o *Workspace) Ended() bool {
	select {
	case <-o.Done():
		return true
	default:
		return false
	}
}

// Busy reports whether closing would end a process.
func (o *Workspace) Busy() bool { return !o.Ended() && o.processes.Running() > 0 }

// Config returns the operator's settings as they are now or, while the file
// cannot be read, as they were when the owner opened. No new operation starts
// in that state.
func (o *Workspace) Config() config.Config {
	if current, err := o.opts.Settings.Current(); err == nil {
		return current
	}
	return o.opened
}

// Lease is the way to write what belongs to the workspace.
func (o *Workspace) Lease() *lease.Lease { return o.opts.Lease }

// Record is the workspace's record as last written.
func (o *Workspace) Record() record.Workspace { return o.opts.Lease.Record() }

// Instance describes the sandbox.
func (o *Workspace) Instance() provider.Instance { return o.instance }

// Guest is the way into the sandbox.
func (o *Workspace) Guest() *wire.Client { return o.guest }

// Permits decides who may change the tree.
func (o *Workspace) Permits() *permit.Coordinator { return o.permits }

// Processes supervises the commands.
func (o *Workspace) Processes() *process.Supervisor { return o.processes }

// Git keeps the private git directories and the host's in step.
func (o *Workspace) Git() *private.Syncer { return o.git }

// Checkpoints is the workspace's history.
func (o *Workspace) Checkpoints() *checkpoint.Log { return o.checkpoints }
