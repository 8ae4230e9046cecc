package client

import (
	"context"
	"io"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/protocol/ops"
)

// ListFiles lists a directory.
func (w *Workspace) ListFiles(ctx context.Context, req api.FileRequest) (api.FileList, error) {
	return ops.ListFiles.Call(ctx, w.target, req)
}

// ReadFile streams a file's content to out.
func (w *Workspace) ReadFile(ctx context.Context, req api.FileRequest, out io.Writer) (api.File, error) {
	return ops.ReadFile.Call(ctx, w.target, req, out)
}

// WriteFile streams content to the server, which writes it once all of it has
// arrived, with the size and the digest if they were declared.
func (w *Workspace) WriteFile(ctx context.Context, req api.Upload, content io.Reader) (api.File, error) {
	return ops.WriteFile.Call(ctx, w.target, req, content)
}

// StatFile describes a path, and does not follow a link there.
func (w *Workspace) StatFile(ctx context.Context, req api.FileRequest) (api.File, error) {
	return ops.StatFile.Call(ctx, w.target, req)
}

// WriteDir unpacks a tar archive into a directory, once all of it has arrived.
func (w *Workspace) WriteDir(ctx context.Context, req api.DirRequest, archive io.Reader) (api.File, error) {
	return ops.WriteDir.Call(ctx, w.target, req, archive)
}

// MakeDir makes a directory and its missing parents.
func (w *Workspace) MakeDir(ctx context.Context, req api.DirRequest) (api.File, error) {
	return ops.MakeDir.Call(ctx, w.target, req)
}

// MoveFile moves a file, a link or a directory.
func (w *Workspace) MoveFile(ctx context.Context, req api.MoveFileRequest) (api.File, error) {
	return ops.MoveFile.Call(ctx, w.target, req)
}

// RemoveFile deletes a file, a link or a directory.
func (w *Workspace) RemoveFile(ctx context.Context, req api.RemoveFileRequest) error {
	_, err := ops.RemoveFile.Call(ctx, w.target, req)
	return err
}

// ListFiles is [Workspace.ListFiles].
func (a *Assignment) ListFiles(ctx context.Context, req api.FileRequest) (api.FileList, error) {
	return ops.ListExecutionFiles.Call(ctx, a.target, req)
}

// ReadFile is [Workspace.ReadFile].
func (a *Assignment) ReadFile(ctx context.Context, req api.FileRequest, out io.Writer) (api.File, error) {
	return ops.ReadExecutionFile.Call(ctx, a.target, req, out)
}

// WriteFile is [Workspace.WriteFile].
func (a *Assignment) WriteFile(ctx context.Context, req api.Upload, content io.Reader) (api.File, error) {
	return ops.WriteExecutionFile.Call(ctx, a.target, req, content)
}

// StatFile is [Workspace.StatFile].
func (a *Assignment) StatFile(ctx context.Context, req api.FileRequest) (api.File, error) {
	return ops.StatExecutionFile.Call(ctx, a.target, req)
}

// WriteDir is [Workspace.WriteDir].
func (a *Assignment) WriteDir(ctx context.Context, req api.DirRequest, archive io.Reader) (api.File, error) {
	return ops.WriteExecutionDir.Call(ctx, a.target, req, archive)
}

// MakeDir is [Workspace.MakeDir].
func (a *Assignment) MakeDir(ctx context.Context, req api.DirRequest) (api.File, error) {
	return ops.MakeExecutionDir.Call(ctx, a.target, req)
}

// MoveFile is [Workspace.MoveFile].
func (a *Assignment) MoveFile(ctx context.Context, req api.MoveFileRequest) (api.File, error) {
	return ops.MoveExecutionFile.Call(ctx, a.target, req)
}

// RemoveFile is [Workspace.RemoveFile].
func (a *Assignment) RemoveFile(ctx context.Context, req api.RemoveFileRequest) error {
	_, err := ops.RemoveExecutionFile.Call(ctx, a.target, req)
	return err
}
