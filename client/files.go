package client

import (
	"context"
	"io"

	"github.com/berth/berth/api"
)

// Capabilities says what the workspace's owner can do.
func (w *Workspace) Capabilities(ctx context.Context) (api.Capabilities, error) {
	return call[api.Capabilities](ctx, w, "GET /capabilities", none{})
}

// ListFiles lists a directory.
func (w *Workspace) ListFiles(ctx context.Context, req api.FileRequest) (api.FileList, error) {
	return call[api.FileList](ctx, w, "GET /files", req)
}

// ReadFile streams a file's content to out.
func (w *Workspace) ReadFile(ctx context.Context, req api.FileRequest, out io.Writer) (api.File, error) {
	return download[api.File](ctx, w, "GET /file", req, out)
}

// WriteFile streams content to the server, which writes it only if it has the
// declared size and digest.
func (w *Workspace) WriteFile(ctx context.Context, req api.Upload, content io.Reader) (api.File, error) {
	return upload[api.File](ctx, w, "PUT /file", req, content)
}
