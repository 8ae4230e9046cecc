// Package fileops changes a live workspace's files for a program, each time as a step.
package fileops

import (
	"context"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/process/permit"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/workspace/live"
)

// Name returns the name, relative to the workspace, of a path that may be changed.
func Name(ws *live.Workspace, given string) (string, error) {
	name, err := dirName(ws, given)
	if name == "." {
		return "", fault.New(fault.Invalid, "%q is the whole workspace; nothing was changed", given).
			WithHint("name a path inside it")
	}
	return name, err
}

// dirName is [Name], but allows the top of the workspace.
func dirName(ws *live.Workspace, given string) (string, error) {
	name := path.Clean(ws.Record().Relative(given))
	switch {
	case !filepath.IsLocal(name):
		return "", fault.New(fault.PathEscape, "%q is outside the workspace; nothing was changed", given).
			WithHint("give a path relative to %s", ws.Record().RootInside())
	case !ws.Record().Empty() && strings.Contains("/"+strings.ToLower(name)+"/", "/.git/"):
		return "", fault.New(fault.Invalid, "%q belongs to git; nothing was changed", given).
			WithHint("name a path outside .git")
	}
	return name, nil
}

// resolve returns the path that a name stands for, without links on the way.
func resolve(ctx context.Context, ws *live.Workspace, name wire.Name) (wire.Resolved, error) {
	resolved, err := wire.ToolResolve.Call(ctx, ws.Guest, []wire.Name{name})
	switch {
	case err != nil:
		return wire.Resolved{}, err
	case len(resolved) != 1:
		return wire.Resolved{}, io.ErrUnexpectedEOF
	case resolved[0].Outside:
		return wire.Resolved{}, fault.New(fault.PathEscape, "%q leads outside the workspace; nothing was changed",
			name.Path).
			WithHint("give a path that stays within %s", ws.Record().RootInside())
	}
	at := resolved[0]
	at.Path, err = dirName(ws, at.Path)
	return at, err
}

// newStep has an exclusive permit, because a link on the way could lead to any path.
func newStep(label string, writes func(context.Context) ([]string, error)) live.Step {
	return live.Step{Label: label, Access: permit.Request{Exclusive: true}, Writes: writes}
}

// partway words the failure of a change to many files, which does not take back those before.
func partway(err error, done string) error {
	if err == nil {
		return nil
	}
	return fault.From(fmt.Errorf("%w; some files may have been %s", err, done)).
		WithHint("berth log shows whether any were, and berth undo takes that step back")
}

func filesOf(ws *live.Workspace) wire.Files { return ws.Guest.Files(ws.Record().Root) }

func describe(ctx context.Context, ws *live.Workspace, name string) (wire.FileInfo, error) {
	infos, err := filesOf(ws).Lstat(ctx, name)
	if err != nil {
		return wire.FileInfo{}, err
	}
	return infos[0], nil
}
