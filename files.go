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

// ListFiles lists a directory, and like StatFile and ReadFile starts no sandbox. Here and
// below, a path that leaves the workspace, also through a link, fails with
// path_escape. These are a program's operations: the rules for an agent's tools
// do not apply.
func (w *Workspace) ListFiles(ctx context.Context, req api.FileRequest) (api.FileList, error) {
	return withView(ctx, w, func(v *look.View) (api.FileList, error) { return v.ListFiles(ctx, req.Path) })
}

// StatFile describes a path, and does not follow a link there.
func (w *Workspace) StatFile(ctx context.Context, req api.FileRequest) (api.File, error) {
	return withView(ctx, w, func(v *look.View) (api.File, error) { return v.StatFile(ctx, req.Path) })
}

// ReadFile streams a regular file, or the requested part of it, to out. The
// result describes the whole file.
func (w *Workspace) ReadFile(ctx context.Context, req api.FileRequest, out io.Writer) (api.File, error) {
	return withView(ctx, w, func(v *look.View) (api.File, error) { return v.ReadFile(ctx, req, out) })
}

// WriteFile replaces a file once all of the content has arrived, with the size and
// the digest if they were declared. Otherwise it fails with invalid and has changed
// nothing. Like each change to files, it is one step that can be undone, and fails
// with unsaved if what it would replace cannot be kept.
func (w *Workspace) WriteFile(ctx context.Context, req api.Upload, content io.Reader) (api.File, error) {
	content, err := w.rt.manager.WithinQuota(ctx, w.key.Tenant, req.Size, content)
	if err != nil {
		return api.File{}, err
	}
	return use(ctx, w, func(ws *live.Workspace) (api.File, error) { return fileops.Receive(ctx, ws, req, content) })
}

// WriteDir unpacks a tar archive into a directory, once all of it has arrived. It
// replaces the files that the archive has, and leaves the others.
func (w *Workspace) WriteDir(ctx context.Context, req api.DirRequest, archive io.Reader) (api.File, error) {
	archive, err := w.rt.manager.WithinQuota(ctx, w.key.Tenant, 0, archive)
	if err != nil {
		return api.File{}, err
	}
	return use(ctx, w, func(ws *live.Workspace) (api.File, error) { return fileops.ReceiveDir(ctx, ws, req, archive) })
}

// MakeDir makes a directory and its missing parents. One that exists is no error.
func (w *Workspace) MakeDir(ctx context.Context, req api.DirRequest) (api.File, error) {
	return use(ctx, w, func(ws *live.Workspace) (api.File, error) { return fileops.MakeDir(ctx, ws, req) })
}

// MoveFile moves a file, a link or a directory, and makes the missing parents of
// its new path.
func (w *Workspace) MoveFile(ctx context.Context, req api.MoveFileRequest) (api.File, error) {
	return use(ctx, w, func(ws *live.Workspace) (api.File, error) { return fileops.Move(ctx, ws, req) })
}

// RemoveFile deletes a file, a link or a directory.
func (w *Workspace) RemoveFile(ctx context.Context, req api.RemoveFileRequest) error {
	_, err := use(ctx, w, func(ws *live.Workspace) (struct{}, error) {
		return struct{}{}, fileops.Remove(ctx, ws, req)
	})
	return err
}

// ListFiles is [Workspace.ListFiles].
func (e *Execution) ListFiles(ctx context.Context, req api.FileRequest) (api.FileList, error) {
	if !e.Info().Capabilities.Read {
		return api.FileList{}, lacks("list files")
	}
	return e.workspace.ListFiles(ctx, req)
}

// ReadFile is [Workspace.ReadFile].
func (e *Execution) ReadFile(ctx context.Context, req api.FileRequest, out io.Writer) (api.File, error) {
	if !e.Info().Capabilities.Read {
		return api.File{}, lacks("read files")
	}
	return e.workspace.ReadFile(ctx, req, out)
}

// WriteFile is [Workspace.WriteFile].
func (e *Execution) WriteFile(ctx context.Context, req api.Upload, content io.Reader) (api.File, error) {
	if !e.Info().Capabilities.Write {
		return api.File{}, lacks("write files")
	}
	return e.workspace.WriteFile(ctx, req, content)
}

// StatFile is [Workspace.StatFile].
func (e *Execution) StatFile(ctx context.Context, req api.FileRequest) (api.File, error) {
	if !e.Info().Capabilities.Read {
		return api.File{}, lacks("read files")
	}
	return e.workspace.StatFile(ctx, req)
}

// WriteDir is [Workspace.WriteDir].
func (e *Execution) WriteDir(ctx context.Context, req api.DirRequest, archive io.Reader) (api.File, error) {
	if !e.Info().Capabilities.Write {
		return api.File{}, lacks("write files")
	}
	return e.workspace.WriteDir(ctx, req, archive)
}

// MakeDir is [Workspace.MakeDir].
func (e *Execution) MakeDir(ctx context.Context, req api.DirRequest) (api.File, error) {
	if !e.Info().Capabilities.Write {
		return api.File{}, lacks("write files")
	}
	return e.workspace.MakeDir(ctx, req)
}

// MoveFile is [Workspace.MoveFile].
func (e *Execution) MoveFile(ctx context.Context, req api.MoveFileRequest) (api.File, error) {
	if !e.Info().Capabilities.Write {
		return api.File{}, lacks("write files")
	}
	return e.workspace.MoveFile(ctx, req)
}

// RemoveFile is [Workspace.RemoveFile].
func (e *Execution) RemoveFile(ctx context.Context, req api.RemoveFileRequest) error {
	if !e.Info().Capabilities.Write {
		return lacks("write files")
	}
	return e.workspace.RemoveFile(ctx, req)
}
