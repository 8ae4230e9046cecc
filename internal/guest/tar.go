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
	"github.com/berth/berth/internal/wire"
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
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return fault.New(fault.Invalid, "the archive cannot be read: %w", err)
		}
		header.Name = filepath.Clean(header.Name)
		if err := unpackEntry(dir, header, archive); err != nil {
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

func unpackEntry(dir *os.Root, header *tar.Header, content io.Reader) error {
	name := header.Name
	var link func(target, name string) error
	switch header.Typeflag {
	case tar.TypeDir:
		if old, err := dir.Lstat(name); err == nil && !old.IsDir() {
			_ = dir.Remove(name)
		}
		return dir.MkdirAll(name, 0o777)
	case tar.TypeReg:
		if _, err := replaceFile(dir, name, fs.FileMode(header.Mode).Perm(), content); err != nil {
			return err
		}
		return dir.Chtimes(name, header.ModTime, header.ModTime)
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
