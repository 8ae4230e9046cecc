package fileops

import (
	"cmp"
	"context"
	"iter"
	"path"
	"slices"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/provider"
)

// Watch follows a directory of the workspace, or of its sandbox's temporary directory.
func Watch(ctx context.Context, ws *live.Workspace, req api.WatchRequest) iter.Seq2[api.FileEvent, error] {
	root, dir := ws.Record().Root, path.Clean(cmp.Or(ws.Record().Relative(req.Path), "."))
	roots := []string{root, caller.Environ(ws.Instance.Env).Get("TMPDIR")}
	if !slices.Contains(ws.Instance.Lacks, provider.OwnMounts) {
		roots = append(roots, "/tmp")
	}
	holds := func(root string) bool { return root != "" && subpath.Within(root, dir) }
	if i := slices.IndexFunc(roots, holds); i >= 0 {
		root = roots[i]
	}
	return ws.Guest.Files(root).Watch(ctx, dir, req.Recursive)
}
