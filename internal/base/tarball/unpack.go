package tarball

import (
	"archive/tar"
	"bufio"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/berth/berth/internal/base/atomicfile"
	"github.com/berth/berth/internal/base/confined"
)

// Options say what [Unpack] may write.
type Options struct {
	// CreateOnly makes it an error to find a path taken or a parent missing.
	// Otherwise files and links are replaced, and parents are made.
	CreateOnly bool
	// Filter, if set, sees each entry first. It returns the content to write, or
	// nil to skip the entry.
	Filter func(h *tar.Header, content io.Reader) (io.Reader, error)
}

// Unpack writes an archive's files, directories and links, with their
// permissions and times, and passes over other kinds.
func Unpack(root *os.Root, archive io.Reader, o Options) error {
	u := unpacker{Options: o, root: root, buffer: make([]byte, bufferSize)}
	defer u.closeParent()
	err := Each(bufio.NewReaderSize(archive, bufferSize), func(h *tar.Header, content io.Reader) error {
		return blame(h.Name, u.add(h, content))
	})
	if err != nil {
		return err
	}
	// Last and deepest first, because a directory may be read-only.
	for _, h := range slices.Backward(u.dirs) {
		mode := h.FileInfo().Mode() & (fs.ModePerm | fs.ModeSetgid)
		err := cmp.Or(root.Chtimes(h.Name, h.ModTime, h.ModTime), root.Chmod(h.Name, mode))
		if err != nil {
			return blame(h.Name, err)
		}
	}
	return nil
}

type unpacker struct {
	Options
	root   *os.Root
	buffer []byte
	dirs   []*tar.Header
	// parent is the directory of the last file. It stays open, because walking
	// to each file takes longer than writing it.
	parent     *os.Root
	parentName string
}

func (u *unpacker) add(h *tar.Header, content io.Reader) (err error) {
	if u.Filter != nil {
		content, err = u.Filter(h, content)
		if content == nil || err != nil {
			return err
		}
	}
	h.Name = path.Clean(h.Name)
	if h.Typeflag == tar.TypeReg {
		return u.addFile(h, content)
	}
	u.closeParent() // the entry may replace a directory above it
	switch h.Typeflag {
	case tar.TypeDir:
		return u.addDir(h)
	case tar.TypeSymlink:
		return u.addLink(h, u.root.Symlink)
	case tar.TypeLink:
		return u.addLink(h, u.root.Link)
	}
	return nil
}

func (u *unpacker) addDir(h *tar.Header) error {
	if h.Name == "." {
		return nil
	}
	u.dirs = append(u.dirs, h)
	if u.CreateOnly {
		return u.root.Mkdir(h.Name, 0o700)
	}
	if old, err := u.root.Lstat(h.Name); err == nil && !old.IsDir() {
		_ = u.root.Remove(h.Name) // if this fails, so does what follows
	}
	return u.root.MkdirAll(h.Name, 0o777)
}

func (u *unpacker) addLink(h *tar.Header, link func(target, name string) error) error {
	if !u.CreateOnly {
		err := u.root.MkdirAll(path.Dir(h.Name), 0o777)
		if err != nil {
			return err
		}
		_ = u.root.Remove(h.Name) // if this fails, so does what follows
	}
	return link(h.Linkname, h.Name)
}

func (u *unpacker) addFile(h *tar.Header, content io.Reader) error {
	err := u.openParent(path.Dir(h.Name))
	if err != nil {
		return err
	}
	name, mode := path.Base(h.Name), fs.FileMode(h.Mode).Perm()
	file, err := u.parent.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) && !u.CreateOnly {
		err = atomicfile.Copy(name, content, atomicfile.Options{Root: u.parent, Perm: mode, Exact: true})
	} else if err == nil {
		_, err = io.CopyBuffer(struct{ io.Writer }{file}, content, u.buffer)
		err = cmp.Or(err, file.Chmod(mode), file.Close())
		if err != nil {
			_ = u.parent.Remove(name)
		}
	}
	if err != nil {
		return err
	}
	return u.parent.Chtimes(name, h.ModTime, h.ModTime)
}

func (u *unpacker) openParent(name string) (err error) {
	if u.parent != nil && u.parentName == name {
		return nil
	}
	u.closeParent()
	if !u.CreateOnly {
		err = u.root.MkdirAll(name, 0o777)
	}
	if err == nil {
		u.parentName = name
		u.parent, err = confined.Sub(u.root, name)
	}
	return err
}

func (u *unpacker) closeParent() {
	if u.parent != nil {
		_ = u.parent.Close()
		u.parent = nil
	}
}
