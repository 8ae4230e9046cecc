package fileops

import (
	"context"
	"path"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/workspace/live"
)

// Remove deletes a file, a link or a directory.
func Remove(ctx context.Context, ws *live.Workspace, req api.RemoveFileRequest) error {
	name, err := Name(ws, req.Path)
	if err != nil {
		return err
	}
	var from source
	defer from.close()
	step := newStep("delete "+name, func(ctx context.Context) ([]string, error) {
		err := from.open(ctx, ws, name)
		if err != nil || req.Recursive || !from.Dir {
			return from.writes, err
		}
		inside, err := filesOf(ws).List(ctx, from.Path)
		if len(inside) > 0 {
			return nil, fault.New(fault.Exists, "%s is a directory that is not empty; nothing was deleted", name).
				WithHint("ask for a recursive deletion")
		}
		return from.writes, err
	})
	return ws.Step(ctx, step, func(ctx context.Context) error {
		if req.Recursive {
			return partway(filesOf(ws).RemoveAll(context.WithoutCancel(ctx), from.Path), "deleted")
		}
		return filesOf(ws).Remove(ctx, from.Path)
	})
}

// Move gives a file, a link or a directory another path.
func Move(ctx context.Context, ws *live.Workspace, req api.MoveFileRequest) (api.File, error) {
	name, err := Name(ws, req.From)
	if err != nil {
		return api.File{}, err
	}
	newName, err := Name(ws, req.To)
	if err != nil {
		return api.File{}, err
	}
	var (
		from  source
		to    wire.Resolved
		moved wire.FileInfo
	)
	defer from.close()
	step := newStep("move "+name+" to "+newName, func(ctx context.Context) ([]string, error) {
		err := from.open(ctx, ws, name)
		if err != nil {
			return nil, err
		}
		to, err = resolve(ctx, ws, wire.Name{Path: newName, KeepLink: true})
		switch {
		case err != nil:
			return nil, err
		case subpath.Within(from.Path, to.Path):
			return nil, fault.New(fault.Invalid, "%s cannot be moved onto or into itself", name)
		case to.Exists && (to.Dir || from.Dir):
			return nil, fault.New(fault.Exists, "%s is in the way; nothing was moved", newName).
				WithHint("give the whole new path, or delete what is there")
		case to.Exists && !req.Replace:
			return nil, fault.New(fault.Exists, "%s exists; nothing was moved", newName).WithHint("ask to replace it")
		}
		writes := from.writes
		for _, old := range from.writes {
			writes = append(writes, path.Join(to.Path, strings.TrimPrefix(old, from.Path)))
		}
		return writes, nil
	})
	err = ws.Step(ctx, step, func(ctx context.Context) error {
		err := filesOf(ws).Rename(ctx, from.Path, to.Path)
		if err == nil {
			moved, err = describe(ctx, ws, to.Path)
		}
		return err
	})
	return moved.Describe(), err
}

// source is a path that a step deletes or moves away.
type source struct {
	wire.Resolved
	// writes names it, and what beneath it checkpoints would otherwise lack.
	writes []string
	done   func()
}

func (s *source) open(ctx context.Context, ws *live.Workspace, name string) (err error) {
	s.close()
	s.Resolved, err = resolve(ctx, ws, wire.Name{Path: name, KeepLink: true})
	s.writes = []string{s.Path}
	switch {
	case err != nil:
		return err
	case !s.Exists:
		return fault.New(fault.NotFound, "%s does not exist", name)
	case !s.Dir:
		return nil
	}
	for _, worktree := range ws.Record().Worktrees {
		if s.Path == "." || subpath.Within(s.Path, worktree.Rel) {
			return fault.New(fault.Invalid, "%s has a repository or a submodule in it; nothing was changed", name).
				WithHint("use git in the workspace")
		}
	}
	_, err = ws.Capture(ctx, checkpoint.Options{})
	if err != nil {
		return err
	}
	hold, done, err := ws.Checkpoints.Vacate(ctx, s.Path)
	s.writes, s.done = append(s.writes, hold...), done
	return err
}

func (s *source) close() {
	if s.done != nil {
		s.done()
		s.done = nil
	}
}
