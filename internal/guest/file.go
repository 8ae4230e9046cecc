package guest

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"syscall"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/atomicfile"
	"github.com/berth/berth/internal/base/confined"
	"github.com/berth/berth/internal/protocol/wire"
)

func registerFiles(s *wire.Server, o Options) {
	wire.FileLstat.Handle(s, func(_ context.Context, r wire.LstatRequest) ([]wire.FileInfo, error) {
		return beneath(o, wire.Location{Root: r.Root}, func(root *os.Root, _ string) ([]wire.FileInfo, error) {
			return lstatAll(root, r)
		})
	})
	wire.FileList.Handle(s, func(_ context.Context, at wire.Location) ([]wire.FileInfo, error) {
		return beneath(o, at, listDir)
	})
	wire.FileRemove.Handle(s, func(_ context.Context, r wire.RemoveRequest) (wire.None, error) {
		return beneath(o, r.Location, func(root *os.Root, name string) (wire.None, error) {
			if r.All {
				return wire.None{}, root.RemoveAll(name)
			}
			return wire.None{}, root.Remove(name)
		})
	})
	wire.FileMkdir.Handle(s, func(_ context.Context, at wire.Location) (wire.None, error) {
		return beneath(o, at, func(root *os.Root, name string) (wire.None, error) {
			return wire.None{}, root.MkdirAll(name, 0o777)
		})
	})
	wire.FileRename.Handle(s, func(_ context.Context, r wire.RenameRequest) (wire.None, error) {
		return beneath(o, r.Location, func(root *os.Root, name string) (wire.None, error) {
			to, err := relativeName(wire.Location{Root: r.Root, Path: r.To})
			if err == nil {
				err = root.MkdirAll(filepath.Dir(to), 0o777)
			}
			if err == nil {
				err = root.Rename(name, to)
			}
			return wire.None{}, err
		})
	})
	wire.FileRead.HandleDownload(s, func(r wire.ReadRequest) (wire.FileInfo, wire.Content, error) {
		var file *os.File
		info, err := beneath(o, r.Location, func(root *os.Root, name string) (wire.FileInfo, error) {
			opened, info, err := confined.Open(root, name)
			if err != nil {
				return wire.FileInfo{}, err
			}
			file = opened
			return describeFile(root, name, r.Path, info), nil
		})
		return info, contentOf(file, r.Offset), err
	})
	wire.HandleUpload(s, wire.FileWrite, func(r wire.WriteRequest, content io.Reader) (wire.FileInfo, error) {
		return beneath(o, r.Location, func(root *os.Root, name string) (wire.FileInfo, error) {
			err := replaceFile(root, name, r.Mode, content)
			if err != nil {
				return wire.FileInfo{}, err
			}
			info, err := root.Lstat(name)
			if err != nil {
				return wire.FileInfo{}, err
			}
			return describeFile(root, name, r.Path, info), nil
		})
	})
	registerTar(s, o)
}

// contentOf sends a file from an offset, and closes it.
func contentOf(file *os.File, offset int64) wire.Content {
	return func(w io.Writer) error {
		defer file.Close()
		_, err := io.Copy(w, io.NewSectionReader(file, offset, math.MaxInt64))
		return err
	}
}

// beneath runs a file operation inside a location's root, and classifies its error.
func beneath[T any](o Options, at wire.Location, do func(root *os.Root, name string) (T, error)) (T, error) {
	var zero T
	name, err := relativeName(at)
	if err != nil {
		return zero, err
	}
	root, err := o.openRoot(at.Root)
	if err != nil {
		return zero, fileFault(at.Root, err)
	}
	defer root.Close()
	result, err := do(root, name)
	return result, fileFault(at.Path, err)
}

// openRoot opens a directory for confined file operations. A guest that is not
// confined itself must not follow a link that a command has put in the
// directory's place, so it descends from the outermost directory that commands
// can write, which they cannot replace.
func (o Options) openRoot(dir string) (*os.Root, error) {
	if !filepath.IsAbs(dir) {
		return nil, fault.New(fault.Invalid, "%q is not an absolute path", dir)
	}
	top, rest := dir, "."
	for _, writable := range o.Base.Write {
		rel, err := filepath.Rel(writable, dir)
		if err == nil && filepath.IsLocal(rel) && len(writable) < len(top) {
			top, rest = writable, rel
		}
	}
	// The last element keeps a FIFO in the directory's place from blocking.
	root, err := os.OpenRoot(top + "/.")
	if err != nil || rest == "." {
		return root, err
	}
	defer root.Close()
	return confined.Sub(root, rest)
}

func relativeName(at wire.Location) (string, error) {
	name := filepath.Clean(at.Path)
	if filepath.IsAbs(name) {
		name, _ = filepath.Rel(at.Root, name)
	}
	if !filepath.IsLocal(name) {
		return "", fault.New(fault.PathEscape, "%s is outside %s", at.Path, at.Root)
	}
	return name, nil
}

// fileFault gives a file operation's error its code.
func fileFault(path string, err error) error {
	if _, known := errors.AsType[*fault.Error](err); err == nil || known {
		return err
	}
	switch errno, _ := errors.AsType[syscall.Errno](err); errno {
	case syscall.ENOENT:
		return fault.New(fault.NotFound, "%s: %w", path, errno)
	case syscall.EEXIST, syscall.ENOTEMPTY:
		return fault.New(fault.Exists, "%s: %w", path, errno)
	case syscall.EACCES, syscall.EPERM, syscall.EROFS:
		return fault.New(fault.Denied, "%s: %w", path, errno)
	case syscall.ENOTDIR, syscall.EISDIR, syscall.ELOOP, syscall.ENAMETOOLONG, syscall.EINVAL:
		return fault.New(fault.Invalid, "%s: %w", path, errno)
	case 0:
		// An escape is the only failure of an open os.Root that is not an errno.
		if errors.As(err, new(*fs.PathError)) || errors.As(err, new(*os.LinkError)) {
			return fault.New(fault.PathEscape,
				"%s leads outside its directory, or through a link with an absolute target", path)
		}
	}
	return err
}

func describeFile(root *os.Root, name, as string, info fs.FileInfo) wire.FileInfo {
	described := wire.FileInfo{Name: as, Exists: true, Mode: info.Mode(), Size: info.Size(), ModTime: info.ModTime()}
	if info.Mode()&fs.ModeSymlink != 0 {
		described.Target, _ = root.Readlink(name)
	}
	return described
}

func lstatAll(root *os.Root, r wire.LstatRequest) ([]wire.FileInfo, error) {
	infos := make([]wire.FileInfo, len(r.Paths))
	for i, path := range r.Paths {
		name, err := relativeName(wire.Location{Root: r.Root, Path: path})
		if err != nil {
			return nil, err
		}
		switch info, err := root.Lstat(name); {
		case err == nil:
			infos[i] = describeFile(root, name, path, info)
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
			infos[i].Name = path
		default:
			return nil, fileFault(path, err)
		}
	}
	return infos, nil
}

func listDir(root *os.Root, dir string) ([]wire.FileInfo, error) {
	names, err := confined.Names(root, dir)
	if err != nil {
		return nil, err
	}
	infos := make([]wire.FileInfo, 0, len(names))
	for _, base := range names {
		name := filepath.Join(dir, base)
		switch info, err := root.Lstat(name); {
		case err == nil:
			infos = append(infos, describeFile(root, name, base, info))
		case !errors.Is(err, fs.ErrNotExist):
			return nil, err
		}
	}
	return infos, nil
}

// replaceFile is the guest's half of [wire.Files.Write].
func replaceFile(root *os.Root, name string, mode fs.FileMode, content io.Reader) error {
	err := root.MkdirAll(filepath.Dir(name), 0o777)
	if err != nil {
		return err
	}
	options := atomicfile.Options{Root: root, Perm: cmp.Or(mode, 0o666), Exact: mode != 0, KeepPerm: mode == 0}
	return atomicfile.Copy(name, content, options)
}
