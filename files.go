package berth

import (
	"context"
	"io"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/workspace/fileops"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/internal/workspace/look"
)

// Capabilities says what can be done with the workspace, which depends on its provider.
func (w *Workspace) Capabilities(ctx context.Context) (api.Capabilities, error) {
	return withView(ctx, w, func(v *look.View) (api.Capabilities, error) { return v.Capabilities(), nil })
}

// ListFiles lists a directory, and like ReadFile starts no sandbox. Here and
// below, a path that leaves the workspace, also through a link, fails with
// path_escape. These are a program's operations: the rules for an agent's tools
// do not apply.
func (w *Workspace) ListFiles(ctx context.Context, req api.FileRequest) (api.FileList, error) {
	return withView(ctx, w, func(v *look.View) (api.FileList, error) { return v.ListFiles(ctx, req.Path) })
}

// ReadFile streams a regular file to out.
func (w *Workspace) ReadFile(ctx context.Context, req api.FileRequest, out io.Writer) (api.File, error) {
	return withView(ctx, w, func(v *look.View) (api.File, error) { return v.ReadFile(ctx, req.Path, out) })
}

// WriteFile replaces a file in one step that can be undone, once all of the
// content has arrived with the declared size and digest. Otherwise it fails with
// invalid and has changed nothing.
func (w *Workspace) WriteFile(ctx context.Context, req api.Upload, content io.Reader) (api.File, error) {
	return use(ctx, w, func(ws *live.Workspace) (api.File, error) { return fileops.Receive(ctx, ws, req, content) })
}
