package live

import (
	"context"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/clip"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/process/permit"
	"github.com/berth/berth/internal/protocol/wire"
)

const (
	maxReserved = 64
	maxPath     = 4096
)

type patienceKey struct{}

// WithPatience makes each step under the context fail with busy once it has waited
// that long for reservations. Without it, a step waits until the context ends.
func WithPatience(ctx context.Context, patience time.Duration) context.Context {
	return context.WithValue(ctx, patienceKey{}, patience)
}

// Reserve changes spec so that its command is held to a reservation, and keeps
// other writers off those paths until the spec is released. It first waits for
// the steps and reservations in its way. The label names it to those who wait.
func (ws *Workspace) Reserve(ctx context.Context, spec *process.Spec, want api.Reservation, label string) error {
	switch {
	case want.ReadOnly && len(want.Write) > 0:
		return fault.New(fault.Invalid, "a command cannot both be read-only and reserve paths to write").
			WithHint("name only the paths: the rest of the workspace is then read-only")
	case want.ReadOnly:
		spec.Reserved, spec.Confine = api.Reservation{ReadOnly: true}, &wire.Confinement{}
		return nil
	case want.IsZero():
		return nil
	}
	paths, confine, err := ws.resolveScope(ctx, want.Write)
	if err != nil {
		return err
	}
	release, _, err := ws.acquireUnreserved(ctx, Step{Access: permit.Request{Paths: paths}})
	if err != nil {
		return err
	}
	defer release()
	what := " (" + clip.Head(strings.Join(strings.Fields(label), " "), 80) + ")"
	held, err := ws.permits.Reserve("a process that is about to start"+what, paths)
	if err != nil {
		return err
	}
	spec.OnStart(func(p api.Process) { held.SetHolder("the process " + p.Handle + what) })
	spec.Reserved, spec.Confine = api.Reservation{Write: paths}, confine
	spec.Defer(held.Release)
	return nil
}

// resolveScope returns the canonical paths of a reservation, and what holds a
// command to them. One that has the whole workspace needs no holding.
func (ws *Workspace) resolveScope(ctx context.Context, given []string) ([]string, *wire.Confinement, error) {
	if len(given) > maxReserved {
		return nil, nil, fault.New(fault.Limit, "a command can reserve at most %d paths", maxReserved).
			WithHint("name the directory that holds them")
	}
	var names []wire.Name
	for _, name := range given {
		if name == "" || len(name) > maxPath || strings.Contains(name, "\x00") {
			return nil, nil, fault.New(fault.Invalid, "%.80q is not a path to reserve", name)
		}
		names = append(names, wire.Name{Path: name})
	}
	resolved, err := wire.ToolResolve.Call(ctx, ws.Guest, names)
	if err != nil {
		return nil, nil, err
	}
	if len(resolved) != len(names) {
		return nil, nil, io.ErrUnexpectedEOF
	}
	root, confine := ws.Record().RootInside(), &wire.Confinement{}
	var paths []string
	for i, r := range resolved {
		isGit := func(name string) bool { return strings.EqualFold(name, ".git") }
		switch {
		case r.Outside || !filepath.IsLocal(r.Path):
			return nil, nil, fault.New(fault.PathEscape, "%q is outside the workspace, so nothing was run", given[i]).
				WithHint("reserve a path within %s", root)
		case slices.ContainsFunc(strings.Split(r.Path, "/"), isGit):
			return nil, nil, fault.New(fault.Denied, "%q belongs to git, so nothing was run", given[i]).
				WithHint("for git commands that write, reserve the whole workspace, as .")
		case !r.Exists && !strings.HasSuffix(given[i], "/"):
			return nil, nil, fault.New(fault.NotFound, "%q does not exist, so nothing was run", given[i]).
				WithHint("end it with a slash to have it made as a directory, or reserve the directory that holds it")
		case !r.Exists:
			confine.Make = append(confine.Make, path.Clean(r.Path))
		}
		paths, confine.Write = append(paths, path.Clean(r.Path)), append(confine.Write, path.Join(root, r.Path))
	}
	if slices.Contains(paths, ".") {
		return []string{"."}, nil, nil
	}
	slices.Sort(paths)
	return slices.Compact(paths), confine, nil
}

// AwaitReservations is for a command that has no reservation and takes no permit.
// It may change anything, so it waits until no process has reserved a part of the workspace.
func (ws *Workspace) AwaitReservations(ctx context.Context) error {
	return ws.awaitEach(ctx, func(*permit.Reservation) bool { return true })
}

// AwaitWhole is [Workspace.AwaitReservations] for the operator's command, which a
// model's watcher must not lock out. It waits only for a reservation of the whole workspace.
func (ws *Workspace) AwaitWhole(ctx context.Context) error { return ws.awaitEach(ctx, isWhole) }

// NoteReservations tells the caller of those that its command goes past.
func (ws *Workspace) NoteReservations(ctx context.Context) {
	for _, held := range ws.permits.Reservations() {
		caller.Note(ctx, "%s; this command does not wait for it", describeReservation(held))
	}
}

func (ws *Workspace) awaitEach(ctx context.Context, inTheWay func(*permit.Reservation) bool) error {
	for began := time.Now(); ; {
		all := ws.permits.Reservations()
		i := slices.IndexFunc(all, inTheWay)
		if i < 0 {
			return nil
		}
		if err := awaitRelease(ctx, all[i], began); err != nil {
			return err
		}
	}
}

// acquireUnreserved takes a step's permit once no reservation is in its way, and
// returns the files that berth itself writes in it. It does not wait for a
// reservation in the queue of permits, where it would hold up everyone behind it.
func (ws *Workspace) acquireUnreserved(ctx context.Context, step Step) (release func(), writes []string, err error) {
	if step.Reserved {
		release, err = ws.acquire(ctx, step.Access)
		return release, nil, err
	}
	var held *permit.Reservation
	if step.Writes == nil {
		// Its holder may have a permit too, behind which nobody would be told of it.
		held, err = ws.permits.Reserved(step.Access)
	}
	for began := time.Now(); err == nil; {
		if held != nil {
			if err := awaitRelease(ctx, held, began); err != nil {
				return nil, nil, err
			}
		}
		release, err = ws.acquire(ctx, step.Access)
		if err != nil {
			break
		}
		writes, held, err = ws.inTheWay(ctx, step)
		if held == nil && err == nil {
			return release, writes, nil
		}
		if step.Yield != nil {
			step.Yield()
		}
		release()
	}
	return nil, nil, err
}

// inTheWay is called under the step's permit.
func (ws *Workspace) inTheWay(ctx context.Context, step Step) (writes []string, _ *permit.Reservation, err error) {
	changes := step.Access
	writes = changes.Paths
	if step.Writes != nil {
		writes, err = step.Writes(ctx)
		if err != nil {
			return nil, nil, err
		}
		changes = permit.Request{Paths: writes, Exclusive: changes.Exclusive && len(writes) == 0}
	}
	held, err := ws.permits.Reserved(changes)
	return writes, held, err
}

func isWhole(held *permit.Reservation) bool { return held.Paths()[0] == "." }

func describeReservation(held *permit.Reservation) string {
	if isWhole(held) {
		return held.Holder() + " has reserved the whole workspace"
	}
	return held.Holder() + " has reserved " + git.Few(held.Paths())
}

func awaitRelease(ctx context.Context, held *permit.Reservation, began time.Time) error {
	caller.Note(ctx, "waiting: %s", describeReservation(held))
	var due <-chan time.Time
	if patience, bounded := ctx.Value(patienceKey{}).(time.Duration); bounded {
		due = time.After(patience - time.Since(began))
	}
	select {
	case <-held.Released():
		return nil
	case <-ctx.Done():
		return fault.New(fault.Canceled, "%s, and nothing was done: %w", describeReservation(held), ctx.Err())
	case <-due:
		return fault.New(fault.Busy, "%s, so nothing was done", describeReservation(held)).
			WithHint(
				"wait for its end or stop it; a command can run beside it if it is read-only or reserves other paths")
	}
}
