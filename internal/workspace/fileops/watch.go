package fileops

import (
	"cmp"
	"context"
	"iter"
	"path"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/workspace/live"
)

// Watch follows a directory of the workspace, or of its sandbox's temporary directory.
func Watch(ctx context.Context, ws *live.Workspace, req api.WatchRequest) iter.Seq2[api.FileEvent, error] {
	root, dir := ws.Record().Root, path.Clean(cmp.Or(ws.Record().Relative(req.Path), "."))
	temp := caller.Environ(ws.Instance.Env).Get("TMPDIR")
	if path.IsAbs(dir) && temp != "" && subpath.Within(temp, dir) && !subpath.Within(root, dir) {
		root = temp
	}
	return ws.Guest.Files(root).Watch(ctx, dir, req.Recursive)
}
