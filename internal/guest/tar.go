package guest

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/wire"
)

func registerTar(s *wire.Server, o Options) {
	wire.FileTar.HandleStream(s, func(_ context.Context, r wire.TarRequest) (wire.None, func(net.Conn), error) {
		dir, err := beneath(o, r.Place, openSubRoot)
		return wire.None{}, func(stream net.Conn) {
			defer dir.Close()
			wire.Produce(stream, func(w io.Writer) error { return packTar(w, dir, r.Names) })
		}, err
	})
	wire.FileUntar.HandleStream(s, func(_ context.Context, at wire.Place) (wire.None, func(net.Conn), error) {
		dir, err := beneath(o, at, func(root *os.Root, name string) (*os.Root, error) {
			if err := root.MkdirAll(name, 0o777); err != nil {
				return nil, err
			}
			return openSubRoot(root, name)
		})
		return wire.None{}, func(stream net.Conn) {
			defer dir.Close()
			wire.Consume(stream, func(r io.Reader) (wire.None, error) { return wire.None{}, unpackTar(dir, r) })
		}, err
	})
}

func openSubRoot(root *os.Root, name string) (*os.Root, error) { return root.OpenRoot(name + "/.") }

func packTar(w io.Writer, dir *os.Root, names []string) (err error) {
	if len(names) == 0 {
		if names, err = sortedNames(dir, "."); err != nil {
			return fileFault(".", err)
		}
	}
	buffered := bufio.NewWriterSize(w, 64<<10)
	archive := tar.NewWriter(buffered)
	for _, name := range names {
		if err := packEntry(archive, dir, filepath.Clean(name)); err != nil {
			return fileFault(name, err)
		}
	}
	return cmp.Or(archive.Close(), buffered.Flush())
}

func packEntry(archive *tar.Writer, dir *os.Root, name string) error {
	info, err := dir.Lstat(name)
	if err != nil {
		return err
	}
	header := &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime(), Format: tar.FormatPAX}
	switch info.Mode().Type() {
	case fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = dir.Readlink(name); err != nil {
			return err
		}
		return archive.WriteHeader(header)
	case fs.ModeDir:
		header.Typeflag, header.Name = tar.TypeDir, name+"/"
		children, err := sortedNames(dir, name)
		if err = cmp.Or(err, archive.WriteHeader(header)); err != nil {
			return err
		}
		for _, child := range children {
			child = filepath.Join(name, child)
			if err := packEntry(archive, dir, child); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return fileFault(child, err)
			}
		}
	case 0:
		file, info, err := openRegularFile(dir, name)
		if err != nil {
			return err
		}
		defer file.Close()
		header.Typeflag, header.Size = tar.TypeReg, info.Size()
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err = io.CopyN(archive, file, header.Size); errors.Is(err, io.EOF) {
			return fault.New(fault.StaleRead, "%s shrank while it was being read", name)
		}
		return err
	}
	return nil
}

func unpackTar(dir *os.Root, r io.Reader) error {
	archive := tar.NewReader(bufio.NewReaderSize(r, 64<<10))
	var dirs []*tar.Header
	files := filler{top: dir, buffer: make([]byte, 64<<10)}
	defer files.leave()
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return fault.New(fault.Invalid, "the archive cannot be read: %w", err)
		}
		header.Name = filepath.Clean(header.Name)
		if header.Typeflag == tar.TypeReg {
			err = files.add(header, archive)
		} else {
			files.leave() // the entry may replace a part of the way
			err = unpackEntry(dir, header)
		}
		if err != nil {
			return fileFault(header.Name, err)
		}
		if header.Typeflag == tar.TypeDir && header.Name != "." {
			dirs = append(dirs, header)
		}
	}
	// Last and deepest first, because a directory may be read-only.
	for _, header := range slices.Backward(dirs) {
		if err := cmp.Or(dir.Chtimes(header.Name, header.ModTime, header.ModTime), dir.Chmod(header.Name, header.FileInfo().Mode()&(fs.ModePerm|fs.ModeSetgid))); err != nil {
			return fileFault(header.Name, err)
		}
	}
	return nil
}

// filler writes an archive's files. It keeps the directory of the last one open,
// because walking to each file takes longer than writing it.
type filler struct {
	top, dir *os.Root
	name     string
	buffer   []byte
}

func (f *filler) leave() {
	if f.dir != nil {
		_ = f.dir.Close()
		f.dir = nil
	}
}

func (f *filler) add(header *tar.Header, content io.Reader) (err error) {
	name, mode := filepath.Base(header.Name), fs.FileMode(header.Mode).Perm()
	if parent := filepath.Dir(header.Name); f.dir == nil || f.name != parent {
		f.leave()
		if err := f.top.MkdirAll(parent, 0o777); err != nil {
			return err
		}
		if f.dir, err = f.top.OpenRoot(parent); err != nil {
			return err
		}
		f.name = parent
	}
	file, err := f.dir.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		err = replaceFile(f.dir, name, mode, content)
	} else if err == nil {
		_, err = io.CopyBuffer(struct{ io.Writer }{file}, content, f.buffer)
		if err = cmp.Or(err, file.Chmod(mode), file.Close()); err != nil {
			_ = f.dir.Remove(name)
		}
	}
	if err != nil {
		return err
	}
	return f.dir.Chtimes(name, header.ModTime, header.ModTime)
}

func unpackEntry(dir *os.Root, header *tar.Header) error {
	name := header.Name
	var link func(target, name string) error
	switch header.Typeflag {
	case tar.TypeDir:
		if old, err := dir.Lstat(name); err == nil && !old.IsDir() {
			_ = dir.Remove(name)
		}
		return dir.MkdirAll(name, 0o777)
	case tar.TypeSymlink:
		link = dir.Symlink
	case tar.TypeLink:
		link = dir.Link
	default:
		return nil
	}
	if err := dir.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return err
	}
	_ = dir.Remove(name)
	return link(header.Linkname, name)
}
