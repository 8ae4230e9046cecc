package look

import (
	"cmp"
	"context"
	"io"
	"math"
	"syscall"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/wire"
)

// fileSource is a guest's files or a checkpoint's.
type fileSource interface {
	List(ctx context.Context, dir string) ([]wire.FileInfo, error)
	Lstat(ctx context.Context, paths ...string) ([]wire.FileInfo, error)
	Open(ctx context.Context, path string, offset int64) (wire.FileInfo, io.ReadCloser, error)
}

// name lets an empty workspace's paths start with the home that its commands see.
func (v *View) name(given string) string {
	if v.Record.Empty() {
		given = v.Record.Relative(given)
	}
	return cmp.Or(given, ".")
}

func (v *View) files(ctx context.Context) (fileSource, error) {
	if v.Away() {
		return v.m.Archive(v.Record.Key).LatestFiles(ctx, v.Record)
	}
	g, err := v.Guest()
	if err != nil {
		return nil, err
	}
	return g.Files(v.Record.Root), nil
}

// ListFiles lists a directory.
func (v *View) ListFiles(ctx context.Context, dir string) (api.FileList, error) {
	files, err := v.files(ctx)
	if err != nil {
		return api.FileList{}, err
	}
	entries, err := files.List(ctx, v.name(dir))
	list := api.FileList{Files: make([]api.File, len(entries))}
	for i, entry := range entries {
		list.Files[i] = entry.Describe()
	}
	return list, err
}

// StatFile describes a path, and does not follow a link there.
func (v *View) StatFile(ctx context.Context, name string) (api.File, error) {
	files, err := v.files(ctx)
	if err != nil {
		return api.File{}, err
	}
	infos, err := files.Lstat(ctx, v.name(name))
	if err != nil {
		return api.File{}, err
	}
	if !infos[0].Exists {
		return api.File{}, fault.New(fault.NotFound, "%s: %w", name, syscall.ENOENT)
	}
	return infos[0].Describe(), nil
}

// ReadFile streams a file, or a part of it.
func (v *View) ReadFile(ctx context.Context, req api.FileRequest, out io.Writer) (api.File, error) {
	if req.Offset < 0 || req.Length < 0 {
		return api.File{}, fault.New(fault.Invalid, "an offset or a length cannot be negative").
			WithHint("to read the end of a file, ask for its size first")
	}
	files, err := v.files(ctx)
	if err != nil {
		return api.File{}, err
	}
	info, content, err := files.Open(ctx, v.name(req.Path), req.Offset)
	if err != nil {
		return api.File{}, err
	}
	defer content.Close()
	read, err := io.Copy(out, io.LimitReader(content, cmp.Or(req.Length, math.MaxInt64)))
	if req.Offset == 0 && req.Length == 0 {
		info.Size = read // it may have grown
	}
	return info.Describe(), err
}
