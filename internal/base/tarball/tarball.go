// Package tarball packs, reads and unpacks tar archives. Files are reached
// through an [os.Root], so no entry and no link leads out of the directory.
package tarball

import (
	"archive/tar"
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/confined"
)

const bufferSize = 256 << 10

// EntryError says which entry could not be packed or unpacked.
type EntryError struct {
	Name string
	Err  error
}

func (e *EntryError) Error() string { return e.Name + ": " + e.Err.Error() }
func (e *EntryError) Unwrap() error { return e.Err }

// blame names an entry in an error, unless one beneath it is named already.
func blame(name string, err error) error {
	if _, named := errors.AsType[*EntryError](err); named || err == nil {
		return err
	}
	return &EntryError{name, err}
}

// Each calls visit for every entry, and stops at the first error.
func Each(archive io.Reader, visit func(h *tar.Header, content io.Reader) error) error {
	entries := tar.NewReader(archive)
	for {
		h, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%w: %w", ErrUnreadable, err)
		}
		err = visit(h, entries)
		if err != nil {
			return err
		}
	}
}

// ErrUnreadable is matched by the failure to read an entry's header.
var ErrUnreadable = errors.New("the archive cannot be read")

// An Edit may change an entry's mode, time or format before it is packed. It
// returns false to leave the entry out, with all that is beneath it.
type Edit func(h *tar.Header, info fs.FileInfo) (keep bool)

// Pack writes the named paths with all that is beneath them or, with no names,
// everything in the root. It takes files, directories and links, in order, and
// passes over other kinds and over what vanishes meanwhile. Edit may be nil.
func Pack(w io.Writer, root *os.Root, names []string, edit Edit) (err error) {
	if len(names) == 0 {
		names, err = confined.Names(root, ".")
		if err != nil {
			return blame(".", err)
		}
	}
	buffered := bufio.NewWriterSize(w, bufferSize)
	p := packer{archive: tar.NewWriter(buffered), edit: edit, buffer: make([]byte, bufferSize)}
	for _, name := range names {
		name = path.Clean(name)
		err = p.add(root, name, name)
		if err != nil {
			return blame(name, err)
		}
	}
	return cmp.Or(p.archive.Close(), buffered.Flush())
}

type packer struct {
	archive *tar.Writer
	edit    Edit
	buffer  []byte
}

// add packs what is at rel in a directory, under a name.
func (p packer) add(dir *os.Root, rel, name string) error {
	info, err := dir.Lstat(rel)
	if err != nil {
		return err
	}
	h := &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime(), Format: tar.FormatPAX}
	if p.edit != nil && !p.edit(h, info) {
		return nil
	}
	switch info.Mode().Type() {
	case 0:
		return p.addFile(dir, rel, h)
	case fs.ModeDir:
		return p.addDir(dir, rel, h)
	case fs.ModeSymlink:
		h.Typeflag = tar.TypeSymlink
		h.Linkname, err = dir.Readlink(rel)
		if err != nil {
			return err
		}
		return p.archive.WriteHeader(h)
	}
	return nil
}

func (p packer) addDir(parent *os.Root, rel string, h *tar.Header) error {
	h.Typeflag, h.Name = tar.TypeDir, h.Name+"/"
	children, err := confined.Names(parent, rel)
	if err == nil {
		err = p.archive.WriteHeader(h)
	}
	// An empty directory is not entered, so it needs no permission to search.
	if err != nil || len(children) == 0 {
		return err
	}
	dir, err := confined.Sub(parent, rel)
	if err != nil {
		return err
	}
	defer dir.Close()
	for _, child := range children {
		name := path.Join(h.Name, child)
		err := p.add(dir, child, name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return blame(name, err)
		}
	}
	return nil
}

func (p packer) addFile(dir *os.Root, rel string, h *tar.Header) error {
	file, info, err := confined.Open(dir, rel)
	if err != nil {
		return err
	}
	defer file.Close()
	h.Typeflag, h.Size = tar.TypeReg, info.Size()
	err = p.archive.WriteHeader(h)
	if err != nil {
		return err
	}
	copied, err := io.CopyBuffer(p.archive, io.LimitReader(file, h.Size), p.buffer)
	if err == nil && copied < h.Size {
		return fault.New(fault.StaleRead, "%s shrank while it was being read", h.Name)
	}
	return err
}
