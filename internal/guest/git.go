package guest

import (
	"context"
	"io"
	"net"
	"sync"

	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/tree/gitdir"
	"github.com/berth/berth/internal/tree/index"
)

func registerGit(s *wire.Server, locks lockSweeper) {
	wire.GitLook.Handle(s, (&gitLooks{locks: locks, memos: map[gitdir.Place]*gitdir.Memo{}}).look)
	wire.GitSnapshot.Handle(s, inGitDir((*gitdir.Dir).Snapshot))
	wire.GitShelf.Handle(s, inGitDir((*gitdir.Dir).Shelf))
	wire.GitLargeFiles.Handle(s, inGitDir((*gitdir.Dir).LargeFiles))
	wire.GitReown.Handle(s, inGitDir(func(d *gitdir.Dir) (wire.None, error) { return wire.None{}, d.Reown() }))
	wire.GitMirror.Handle(s, func(_ context.Context, r wire.GitRequest[gitdir.Mirror]) (bool, error) {
		return gitdir.With(r.Place, func(d *gitdir.Dir) (bool, error) { return d.Mirror(r.Arg) })
	})
	wire.GitUnshelve.Handle(s, func(_ context.Context, r wire.GitRequest[gitdir.Shelf]) (wire.None, error) {
		return gitdir.With(r.Place, func(d *gitdir.Dir) (wire.None, error) { return wire.None{}, d.Unshelve(r.Arg) })
	})
	wire.GitMend.Handle(s, func(_ context.Context, r wire.GitRequest[wire.GitParts]) (wire.None, error) {
		return wire.None{}, gitdir.Mend(r.Place, r.Arg.Damage, r.Arg.Files)
	})
	wire.GitMove.HandleStream(s, func(_ context.Context, r wire.GitRequest[gitdir.Move]) (wire.None, func(net.Conn), error) {
		return wire.None{}, func(stream net.Conn) {
			wire.Consume(stream, func(content io.Reader) (gitdir.Look, error) { return moveGit(r, content) })
		}, nil
	})
}

func inGitDir[T any](method func(*gitdir.Dir) (T, error)) func(context.Context, gitdir.Place) (T, error) {
	return func(_ context.Context, place gitdir.Place) (T, error) { return gitdir.With(place, method) }
}

// gitLooks remembers the last look at each worktree.
type gitLooks struct {
	locks lockSweeper
	mu    sync.Mutex
	memos map[gitdir.Place]*gitdir.Memo
}

func (g *gitLooks) look(_ context.Context, requests []wire.GitRequest[gitdir.Look]) ([]gitdir.Look, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	looks := make([]gitdir.Look, len(requests))
	for i, r := range requests {
		if g.memos[r.Place] == nil {
			g.memos[r.Place] = &gitdir.Memo{}
		}
		look, err := g.memos[r.Place].Look(r.Place, r.Arg)
		if err == nil && look.AnyLock {
			look, err = gitdir.With(r.Place, func(d *gitdir.Dir) (gitdir.Look, error) {
				g.locks.sweep(d)
				return d.Look(look), nil
			})
		}
		if err != nil {
			look.Damage = gitdir.DamagedWhole
		}
		looks[i] = look
	}
	return looks, nil
}

func moveGit(r wire.GitRequest[gitdir.Move], content io.Reader) (gitdir.Look, error) {
	var ix *index.Index
	data, err := io.ReadAll(content)
	if err == nil && len(data) > 0 {
		ix, err = index.Parse(data, r.Place.Format, nil)
	}
	if err != nil {
		return gitdir.Look{}, err
	}
	return gitdir.With(r.Place, func(d *gitdir.Dir) (gitdir.Look, error) {
		err := d.Move(r.Arg, ix)
		return d.Look(gitdir.Look{}), err
	})
}
