package private

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/tree/gitdir"
	"github.com/berth/berth/internal/tree/index"
)

// Config says what a [Syncer] works on.
type Config struct {
	Guest *wire.Client
	// Worktrees have each been through [Init].
	Worktrees []git.Worktree
	// UsersBranches names, by Rel, the worktrees whose branch berth did not make.
	UsersBranches []string
	// Env is the environment that commands in the guest start from.
	Env []string
	// Dir is for the syncer's own files. No sandbox may be able to write it.
	Dir string
	// RemoteTree means that the sandbox has its own copy of the files. It cannot
	// borrow the host's objects then, so they are sent to it.
	RemoteTree bool
	// SharedView means that the sandbox has no mounts of its own, so the user's git
	// in a tree reads the private directory too.
	SharedView bool
	// Owns, if set, fails once the workspace is another's. It is asked between
	// hearing from the guest and changing anything on the host.
	Owns func(context.Context) error
	// Remotes, if set, lets git inside reach the user's remotes through the host.
	Remotes RemoteAccess

	// syncing is the syncer's lock.
	syncing sync.Locker
	// bounds, if set, stand in for the usual ones.
	bounds *bounds
}

// Syncer keeps a workspace's private git directories in step with the host.
// It is safe for concurrent use.
type Syncer struct {
	config    Config
	mu        sync.Mutex
	worktrees []*pair
}

// worktree is what all parts of a [pair] know of a worktree and of its syncs.
type worktree struct {
	git.Worktree
	syncState
	config *Config
	// written is the sync state as it is on disk.
	written []byte
	// unread is why the host does not have all that is inside, after a sync.
	unread error
}

// pair keeps a worktree's two git directories in step. It decides what is to
// move, and leaves the moving to its parts.
type pair struct {
	*worktree
	objects  *objectStore
	transfer *transfer
	hostSide *hostSide
	sandbox  *sandboxSide

	// refsUnread means that the host lacks some of the private refs or the stash.
	refsUnread bool
	// lockedInside means that the last look found a lock of a git that is alive.
	lockedInside bool
}

func newPair(of git.Worktree, config *Config) *pair {
	w := &worktree{Worktree: of, config: config}
	p := &pair{worktree: w, objects: &objectStore{w}}
	p.transfer = &transfer{worktree: w, objects: p.objects}
	p.hostSide = &hostSide{worktree: w, objects: p.objects}
	p.sandbox = &sandboxSide{worktree: w, objects: p.objects, transfer: p.transfer}
	return p
}

// Open picks up where the last syncer left off. It does not call the guest.
func Open(ctx context.Context, config Config) (*Syncer, error) {
	if err := os.MkdirAll(config.Dir, 0o700); err != nil {
		return nil, err
	}
	s := &Syncer{config: config}
	s.config.syncing = &s.mu
	for _, from := range config.Worktrees {
		p := newPair(from, &s.config)
		if err := p.load(ctx); err != nil {
			return nil, err
		}
		s.worktrees = append(s.worktrees, p)
	}
	return s, nil
}

// Sync moves commits and staged changes both ways, and returns each worktree's
// state inside. When nothing has changed it is one call to the guest, and starts
// no git on either side.
//
// Whatever git was made to do, inside or out, is no reason for it to fail: it
// tells the caller once why nothing moves, and returns the last state that it
// could read.
func (s *Syncer) Sync(ctx context.Context) ([]git.State, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sync(ctx)
}

// States returns each worktree's state inside as it was last read.
func (s *Syncer) States() (states []git.State) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.worktrees {
		states = append(states, p.Inside.State)
	}
	return states
}

// Flush is [Syncer.Sync] for a caller that is about to rely on having all of
// the work, as a merge does. It fails with unsaved if some could not be read.
func (s *Syncer) Flush(ctx context.Context) ([]git.State, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.flush(ctx)
}

func (s *Syncer) flush(ctx context.Context) ([]git.State, error) {
	states, err := s.sync(ctx)
	for _, p := range s.worktrees {
		if err == nil && p.unread != nil {
			return nil, fault.New(fault.Unsaved, "%sthe workspace's git data cannot be copied out: %w",
				p.MessagePrefix(), p.unread).
				WithHint("repair it in berth shell, or go back with berth undo")
		}
	}
	return states, err
}

func (s *Syncer) sync(ctx context.Context) ([]git.State, error) {
	all := make([]*worktree, len(s.worktrees))
	for i, p := range s.worktrees {
		all[i] = p.worktree
	}
	looks, err := lookInside(ctx, s.config.Guest, all...)
	if err != nil {
		return nil, err
	}
	states := make([]git.State, len(s.worktrees))
	for i, p := range s.worktrees {
		failure := p.sync(ctx, looks[i])
		if err := p.owns(ctx); err != nil {
			return nil, err
		}
		if err := errors.Join(failure, p.save()); err != nil {
			return nil, err
		}
		states[i] = p.Inside.State
	}
	return states, nil
}

// each takes a step for each worktree, until it fails for one.
func (s *Syncer) each(step func(*pair) error) error {
	for _, p := range s.worktrees {
		if err := step(p); err != nil {
			return err
		}
	}
	return nil
}

// lookInside asks the guest about some private directories in one call.
func lookInside(ctx context.Context, guest *wire.Client, worktrees ...*worktree) ([]gitdir.Look, error) {
	if len(worktrees) == 0 {
		return nil, nil
	}
	requests := make([]wire.GitRequest[gitdir.Look], len(worktrees))
	for i, w := range worktrees {
		requests[i] = request(w, w.Inside.Look)
	}
	looks, err := wire.GitLook.Call(ctx, guest, requests)
	if err == nil && len(looks) != len(worktrees) {
		err = errBadAnswer
	}
	return looks, err
}

func request[T any](w *worktree, arg T) wire.GitRequest[T] {
	return wire.GitRequest[T]{Dir: w.privateDir(), Arg: arg}
}

// sync tries twice before it reports something new, since it may only have run
// into a git that was at work on either side.
func (p *pair) sync(ctx context.Context, first gitdir.Look) error {
	p.refreshSources(ctx)
	defer p.hostSide.holdIndex(ctx)
	p.sandbox.reown(ctx, first)
	obstacle, err := p.attempt(ctx, first)
	if obstacle != "" && obstacle != p.Obstacle {
		var looks []gitdir.Look
		looks, err = lookInside(ctx, p.config.Guest, p.worktree)
		if err == nil {
			obstacle, err = p.attempt(ctx, looks[0])
		}
	}
	if err != nil {
		return err
	}
	if obstacle != "" && obstacle != p.Obstacle {
		caller.Note(ctx, "%s", obstacle)
	}
	p.Obstacle = obstacle
	return nil
}

// attempt goes as far as it can, and says what stopped it. It fails only for
// what is not git's doing.
func (p *pair) attempt(ctx context.Context, look gitdir.Look) (obstacle string, err error) {
	var readErr, refsErr error
	p.lockedInside = look.AnyLock
	look.Damage |= p.Repairing
	if look.Damage != 0 {
		look, readErr = p.sandbox.repair(ctx, look.Damage)
	}
	if readErr == nil {
		readErr = p.sandbox.borrow(ctx)
	}
	if readErr == nil {
		readErr = p.sandbox.refresh(ctx, look)
	}
	// Before the mirror, which may drop a ref that private work was built on.
	if look.Damage == 0 {
		refsErr = p.sandbox.saveRefs(ctx, look.Refs)
	}
	before := p.Mirror
	mirrorErr := p.sandbox.refreshMirror(ctx, look)
	// A new mirror changes which refs count as private. Saving them now keeps that
	// change out of the next step.
	if look.Damage == 0 && refsErr == nil && (p.Mirror.Digest != before.Digest || p.Mirror.Behind != before.Behind) {
		refsErr = p.sandbox.saveRefs(ctx, "")
	}
	p.refsUnread = look.Damage != 0 || refsErr != nil
	if look.Damage == 0 {
		mirrorErr = errors.Join(mirrorErr, p.sandbox.serveObjects(ctx, false), p.sandbox.serveFilters(ctx),
			p.sandbox.serveRemotes(ctx), p.sandbox.refreshHooks(ctx, false))
	}
	moveErr := p.hostSide.refresh(ctx)
	if moveErr == nil {
		moveErr = p.hostSide.markOutside(ctx)
	}
	if moveErr == nil && readErr == nil {
		moveErr = p.reconcile(ctx)
	}
	p.unread = errors.Join(readErr, refsErr)

	for _, step := range []struct {
		err  error
		text string
	}{
		{mirrorErr, "the sandbox's view of the repository could not be refreshed"},
		{refsErr, "branches and stashes made inside the sandbox could not be copied out"},
		{moveErr, "commits and staged changes stay where they are for now"},
		{readErr, "commits and staged changes could not be copied out of the sandbox"},
	} {
		switch {
		case step.err == nil:
		case ctx.Err() != nil:
			return "", ctx.Err()
		case fault.Is(step.err, fault.OutcomeUnknown), fault.Is(step.err, fault.Limit):
			return "", step.err
		default:
			obstacle = fmt.Sprintf("%s%s: %s", p.MessagePrefix(), step.text, git.Quote(step.err.Error()))
		}
	}
	return obstacle, nil
}

func (w *worktree) owns(ctx context.Context) error {
	if w.config.Owns == nil {
		return nil
	}
	return w.config.Owns(ctx)
}

// note tells the caller something about the worktree.
func (w *worktree) note(ctx context.Context, format string, args ...any) {
	caller.Note(ctx, "%s%s", w.MessagePrefix(), fmt.Sprintf(format, args...))
}

func (w *worktree) format() index.Format { return index.Format(w.Repo.Format) }

func (w *worktree) privateDir() gitdir.Location {
	return gitdir.Location{Path: w.Private, Format: w.format(), Branch: w.BranchRef()}
}

// git runs on the repository's objects and refs. Its work tree is never the
// sandbox's, so no file there can make it run a filter.
func (w *worktree) git() git.Runner { return w.Repo.Shared().Offline() }
