package guest

import (
	"cmp"
	"context"
	"os"

	"github.com/berth/berth/internal/guest/search"
	"github.com/berth/berth/internal/guest/workfile"
	"github.com/berth/berth/internal/protocol/wire"
)

func registerTools(s *wire.Server, o Options) {
	wire.ToolResolve.Handle(s, func(_ context.Context, names []wire.Name) ([]wire.Resolved, error) {
		return inTree(o, ".", func(tree workfile.Tree) (all []wire.Resolved, err error) {
			all = make([]wire.Resolved, len(names))
			for i, name := range names {
				all[i], err = tree.Resolve(cmp.Or(o.inside, o.Root), name.Path, name.KeepLink)
				if err != nil {
					return nil, fileFault(name.Path, err)
				}
			}
			return all, nil
		})
	})
	wire.ToolView.Handle(s, func(ctx context.Context, r wire.ViewRequest) (wire.View, error) {
		return inTree(o, r.Path, func(tree workfile.Tree) (wire.View, error) { return tree.View(ctx, r) })
	})
	wire.ToolOpen.HandleDownload(s, func(path string) (wire.None, wire.Content, error) {
		file, err := inTree(o, path, func(tree workfile.Tree) (*os.File, error) {
			file, _, err := tree.Open(path)
			return file, err
		})
		return wire.None{}, contentOf(file, 0), err
	})
	wire.ToolChange.Handle(s, func(_ context.Context, changes []wire.Change) ([]wire.Changed, error) {
		return inTree(o, ".", func(tree workfile.Tree) ([]wire.Changed, error) { return tree.Apply(changes) })
	})
	wire.ToolFind.Handle(s, func(ctx context.Context, q wire.Query) (wire.Found, error) {
		return inTree(o, q.Dir, func(tree workfile.Tree) (wire.Found, error) { return search.Find(ctx, tree, q) })
	})
	wire.ToolLines.Handle(s, func(ctx context.Context, r wire.LinesRequest) (wire.Page, error) {
		return inTree(o, ".", func(tree workfile.Tree) (wire.Page, error) { return search.Lines(ctx, tree, r) })
	})
}

// inTree runs an operation on the workspace, and blames a path for its error.
func inTree[T any](o Options, path string, do func(workfile.Tree) (T, error)) (T, error) {
	return beneath(o, wire.Location{Root: o.Root, Path: path}, func(root *os.Root, _ string) (result T, err error) {
		dir, err := root.Open(".")
		if err != nil {
			return result, err
		}
		defer dir.Close()
		return do(workfile.NewTree(dir))
	})
}
