package wire

import (
	"context"
	"io"
	"io/fs"
	"time"

	"github.com/berth/berth/api"
)

// The file methods. Callers use them through [Files].
const (
	FileLstat  Method[LstatRequest, []FileInfo] = "file.lstat"
	FileRead   Method[ReadRequest, FileInfo]    = "file.read"
	FileWrite  Method[WriteRequest, None]       = "file.write"
	FileRemove Method[RemoveRequest, None]      = "file.remove"
	FileMkdir  Method[Location, None]           = "file.mkdir"
	FileRename Method[RenameRequest, None]      = "file.rename"
	FileList   Method[Location, []FileInfo]     = "file.list"
	FileTar    Method[TarRequest, None]         = "file.tar"
	FileUntar  Method[Location, None]           = "file.untar"
)

// CopyProgram has the guest put a copy of its own program at a path, where
// commands can run it. They cannot reach the original.
const CopyProgram Method[Location, None] = "program.copy"

// Location is a path that must stay beneath a root.
type Location struct{ Root, Path string }

// FileInfo describes a file.
type FileInfo struct {
	// Name is the path as it was asked for or, in a listing, the base name.
	Name    string
	Exists  bool
	Mode    fs.FileMode
	Size    int64
	ModTime time.Time
	// Target is where a symbolic link points.
	Target string
}

// Describe returns what callers see.
func (i FileInfo) Describe() api.File {
	kind := "other"
	switch i.Mode.Type() {
	case 0:
		kind = "file"
	case fs.ModeDir:
		kind = "directory"
	case fs.ModeSymlink:
		kind = "symlink"
	}
	return api.File{
		Name: i.Name, Kind: kind, Mode: uint32(i.Mode.Perm()), Size: i.Size, Modified: i.ModTime, Target: i.Target,
	}
}

// LstatRequest is the request of [Files.Lstat].
type LstatRequest struct {
	Root  string
	Paths []string
}

// ReadRequest is the request of [Files.Open].
type ReadRequest struct {
	Location
	Offset int64
}

// WriteRequest is the request of [Files.Write].
type WriteRequest struct {
	Location
	Mode fs.FileMode
}

// RemoveRequest is the request of [Files.Remove] and [Files.RemoveAll].
type RemoveRequest struct {
	Location
	All bool
}

// RenameRequest is the request of [Files.Rename].
type RenameRequest struct {
	Location
	To string
}

// TarRequest is the request of [Files.Tar].
type TarRequest struct {
	Location
	Names []string
}

// Files reaches the guest's files beneath one directory. A path is relative to
// it, or absolute and inside it. One that leaves it, by ".." or by a symbolic
// link, fails with path_escape; so does any link with an absolute target. What
// is missing fails with not_found, which matches [fs.ErrNotExist].
type Files struct {
	c    *Client
	root string
}

// Files confines file operations beneath an absolute directory.
func (c *Client) Files(root string) Files { return Files{c: c, root: root} }

func (f Files) at(path string) Location { return Location{Root: f.root, Path: path} }

// Lstat describes each path, in order, without following a last link. One that
// is missing is no error: its Exists is false.
func (f Files) Lstat(ctx context.Context, paths ...string) ([]FileInfo, error) {
	infos, err := FileLstat.Call(ctx, f.c, LstatRequest{Root: f.root, Paths: paths})
	if err == nil && len(infos) != len(paths) {
		return nil, lost(io.ErrUnexpectedEOF)
	}
	return infos, err
}

// Open streams a regular file from an offset. Anything else is invalid.
func (f Files) Open(ctx context.Context, path string, offset int64) (FileInfo, io.ReadCloser, error) {
	return FileRead.Download(ctx, f.c, ReadRequest{Location: f.at(path), Offset: offset})
}

// Write replaces a file atomically, and makes its missing parents. A link at
// the path is replaced, not followed. A zero mode keeps the file's own, and
// gives a new one the default.
func (f Files) Write(ctx context.Context, path string, mode fs.FileMode, content io.Reader) (FileInfo, error) {
	return Upload[FileInfo](ctx, f.c, FileWrite, WriteRequest{Location: f.at(path), Mode: mode}, content)
}

// Remove deletes a file, a link or an empty directory.
func (f Files) Remove(ctx context.Context, path string) error {
	_, err := FileRemove.Call(ctx, f.c, RemoveRequest{Location: f.at(path)})
	return err
}

// RemoveAll deletes a path and all beneath it. A missing one is no error.
func (f Files) RemoveAll(ctx context.Context, path string) error {
	_, err := FileRemove.Call(ctx, f.c, RemoveRequest{Location: f.at(path), All: true})
	return err
}

// Mkdir makes a directory and its missing parents. One that exists is no error.
func (f Files) Mkdir(ctx context.Context, path string) error {
	_, err := FileMkdir.Call(ctx, f.c, f.at(path))
	return err
}

// Rename makes the missing parents of a new path, and moves a path there.
func (f Files) Rename(ctx context.Context, from, to string) error {
	_, err := FileRename.Call(ctx, f.c, RenameRequest{Location: f.at(from), To: to})
	return err
}

// List describes a directory's entries, sorted by name.
func (f Files) List(ctx context.Context, dir string) ([]FileInfo, error) {
	return FileList.Call(ctx, f.c, f.at(dir))
}

// Tar streams an archive of the named paths, which are relative to dir, with
// all beneath them; or with no names, of everything in dir. It holds files,
// directories and symbolic links, and leaves out any other kind.
func (f Files) Tar(ctx context.Context, dir string, names ...string) (io.ReadCloser, error) {
	_, archive, err := FileTar.Download(ctx, f.c, TarRequest{Location: f.at(dir), Names: names})
	return archive, err
}

// Untar unpacks an archive into dir, which it makes if need be, over whatever
// files are there. No entry can leave dir.
func (f Files) Untar(ctx context.Context, dir string, archive io.Reader) error {
	_, err := Upload[None](ctx, f.c, FileUntar, f.at(dir), archive)
	return err
}
