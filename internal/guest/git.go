package guest

import (
	"context"
	"io"
	"sync"

	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/tree/gitdir"
	"github.com/berth/berth/internal/tree/index"
)

func registerGit(s *wire.Server, locks lockSweeper) {
	wire.GitLook.Handle(s, (&gitLooks{locks: locks, memos: map[gitdir.Location]*gitdir.Memo{}}).look)
	wire.GitSnapshot.Handle(s, inGitDir((*gitdir.Dir).Snapshot))
	wire.GitSavedRefs.Handle(s, inGitDir(func(d *gitdir.Dir) (gitdir.SavedRefs, error) { return d.SavedRefs(), nil }))
	wire.GitLargeFiles.Handle(s, inGitDir(func(d *gitdir.Dir) ([]string, error) { return d.LargeFiles(), nil }))
	wire.GitReown.Handle(s, inGitDir(func(d *gitdir.Dir) (wire.None, error) { return wire.None{}, d.Reown() }))
	wire.GitMirror.Handle(s, func(_ context.Context, r wire.GitRequest[gitdir.Mirror]) (bool, error) {
		return gitdir.With(r.Dir, func(d *gitdir.Dir) (bool, error) { return d.Mirror(r.Arg) })
	})
	wire.GitHooks.Handle(s, func(_ context.Context, r wire.GitRequest[gitdir.Hooks]) (wire.None, error) {
		return gitdir.With(r.Dir, func(d *gitdir.Dir) (wire.None, error) { return wire.None{}, d.SetHooks(r.Arg) })
	})
	wire.GitAddSavedRefs.Handle(s, func(_ context.Context, r wire.GitRequest[gitdir.SavedRefs]) (wire.None, error) {
		return gitdir.With(r.Dir, func(d *gitdir.Dir) (wire.None, error) { return wire.None{}, d.AddSavedRefs(r.Arg) })
	})
	wire.GitRepair.Handle(s, func(_ context.Context, r wire.GitRequest[wire.GitParts]) (wire.None, error) {
		return wire.None{}, gitdir.Repair(r.Dir, r.Arg.Damage, r.Arg.Files)
	})
	wire.HandleUpload(s, wire.GitMove, moveGit)
}

func inGitDir[T any](method func(*gitdir.Dir) (T, error)) func(context.Context, gitdir.Location) (T, error) {
	return func(_ context.Context, at gitdir.Location) (T, error) { return gitdir.With(at, method) }
}

// gitLooks remembers the last look at each worktree.
type gitLooks struct {
	locks lockSweeper
	mu    sync.Mutex
	memos map[gitdir.Location]*gitdir.Memo
}

func (g *gitLooks) look(_ context.Context, requests []wire.GitRequest[gitdir.Look]) ([]gitdir.Look, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	looks := make([]gitdir.Look, len(requests))
	for i, r := range requests {
		if g.memos[r.Dir] == nil {
			g.memos[r.Dir] = &gitdir.Memo{}
		}
		look, err := g.memos[r.Dir].Look(r.Dir, r.Arg)
		if err == nil && look.AnyLock {
			look, err = gitdir.With(r.Dir, func(d *gitdir.Dir) (gitdir.Look, error) {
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
		ix, err = index.Parse(data, r.Dir.Format, nil)
	}
	if err != nil {
		return gitdir.Look{}, err
	}
	return gitdir.With(r.Dir, func(d *gitdir.Dir) (gitdir.Look, error) {
		err := d.Move(r.Arg, ix)
		return d.Look(gitdir.Look{}), err
	})
}
