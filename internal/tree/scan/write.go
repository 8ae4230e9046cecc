package scan

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sys/unix"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/confined"
)

// stagingDir holds a rewrite's new files until all have arrived. It is in the
// root because nothing else is sure to be on the same mount. Scans pass over it.
// Its name follows from the tree's path, so that no project has it by chance.
func stagingDir(root string) string { return fmt.Sprintf(".berth-%016x", xxhash.Sum64String(root)) }

// Edit turns what is at a path into something else.
type Edit struct {
	Path     string
	From, To Entry
}

// NeedsBytes reports whether the edit writes a file's content.
func (e Edit) NeedsBytes() bool {
	return e.To.HasBytes() && (!e.From.HasBytes() || e.From.Content != e.To.Content)
}

// inPlace reports whether at most the mode changes.
func (e Edit) inPlace() bool { return e.From.Kind == e.To.Kind && e.From.Content == e.To.Content }

// EncodeEdits encodes edits.
func EncodeEdits(edits []Edit) (b []byte) {
	for _, e := range edits {
		b = AppendEntry(AppendEntry(AppendString(b, e.Path), e.From), e.To)
	}
	return b
}

// DecodeEdits reverses EncodeEdits.
func DecodeEdits(data string) (edits []Edit, _ error) {
	d := NewDecoder(data)
	for d.More() {
		edits = append(edits, Edit{Path: d.Path(), From: d.Entry(), To: d.Entry()})
	}
	return edits, d.Err()
}

// Rewrite is a set of edits in the making. All that takes space happens before
// Commit, so a full disk leaves the tree as it was.
type Rewrite struct {
	scanner       *Scanner
	edits         []Edit
	root, staging folder
}

// Sweep removes what an interrupted rewrite has left in root.
func Sweep(root string) error { return os.RemoveAll(filepath.Join(root, stagingDir(root))) }

// Rewrite starts on edits that are sorted by path. The caller must Close it.
func (s *Scanner) Rewrite(edits []Edit) (_ *Rewrite, err error) {
	r := &Rewrite{scanner: s, edits: edits, staging: folder{fd: -1}}
	r.root, err = openRoot(s.options.Root)
	if err != nil {
		return nil, err
	}
	err = Sweep(s.options.Root)
	if err == nil {
		err = unix.Mkdirat(r.root.fd, s.staging, 0o700)
	}
	if err == nil {
		var staging folder
		staging, err = r.root.enter(s.staging, mayAlter)
		if err == nil {
			r.staging = staging
		}
	}
	for i := 0; err == nil && i < len(edits); i++ {
		if e := edits[i]; e.To.Kind == Dir && !e.inPlace() {
			err = unix.Mkdirat(r.staging.fd, strconv.Itoa(i), 0o700)
		} else if e.To.Kind == Link {
			err = unix.Symlinkat(e.To.Content, r.staging.fd, strconv.Itoa(i))
		}
	}
	if err != nil {
		r.Close()
		return nil, &os.PathError{Op: "write in", Path: s.options.Root, Err: err}
	}
	return r, nil
}

// Close removes whatever is still staged.
func (r *Rewrite) Close() {
	r.staging.close()
	r.root.close()
	_ = Sweep(r.scanner.options.Root) // the next rewrite or guest tries again
}

// Stage reads the bytes for the edit at an index.
func (r *Rewrite) Stage(index int, content io.Reader) error {
	if index < 0 || index >= len(r.edits) {
		return fault.New(fault.Invalid, "there is no edit %d", index)
	}
	e := r.edits[index]
	fd, err := confined.OpenAt(r.staging.fd, strconv.Itoa(index), unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o600)
	if err != nil {
		return &os.PathError{Op: "write", Path: e.Path, Err: err}
	}
	file := os.NewFile(uintptr(fd), e.Path)
	_, err = io.CopyN(file, content, e.To.Size)
	if err == nil {
		err = unix.Fchmod(fd, uint32(e.To.Mode))
	} else if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return errors.Join(err, file.Close())
}

// Check fails with stale_read unless each path is still what its edit starts
// from, so that nothing is overwritten that its caller has not saved.
func (r *Rewrite) Check() error {
	s := r.scanner
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range r.edits {
		var now Record
		err := r.root.at(e.Path, mayList, func(dir folder, name string) (err error) {
			now, err = dir.stat(name)
			if err != nil || now.Kind != File {
				return err
			}
			if n := s.find(e.Path); n != nil && n.stamp != 0 && n.stamp == now.Stamp {
				now.Entry = n.Entry
			} else if parent := s.find(Parent(e.Path)); parent != nil && parent.dir != nil {
				now.Entry, err = s.describe(dir, e.Path, now.Entry, parent.dir.format)
			}
			return err
		})
		if err != nil && !gone(err) {
			return &os.PathError{Op: "check", Path: e.Path, Err: err}
		}
		if now.Entry != e.From && (now.Kind != Dir || e.From.Kind != Dir) {
			if n := s.find(e.Path); n != nil {
				n.stamp = 0
			}
			return fault.New(fault.StaleRead, "%q changed just now", e.Path)
		}
	}
	return nil
}

// Commit makes the edits. It never removes what it was not told to: it returns
// the paths that it had to leave because something else is in the way.
func (r *Rewrite) Commit() (left []string, err error) {
	step := func(e Edit, need uint32, do func(dir folder, name string) error) {
		if err != nil {
			return
		}
		switch failure := r.root.at(e.Path, need, do); {
		case failure == nil:
		case gone(failure) || errors.Is(failure, os.ErrExist) || errors.Is(failure, unix.EISDIR):
			if e.To.Kind != Absent {
				left = append(left, e.Path)
			}
		default:
			err = &os.PathError{Op: "restore", Path: e.Path, Err: failure}
		}
	}
	for _, e := range slices.Backward(r.edits) {
		if e.From.Kind == Dir && e.To.Kind != Dir {
			step(e, mayAlter, func(dir folder, name string) error {
				return unix.Unlinkat(dir.fd, name, unix.AT_REMOVEDIR)
			})
		} else if e.From.Kind != Absent && e.From.Kind != Dir && (e.To.Kind == Absent || e.To.Kind == Dir) {
			step(e, mayAlter, func(dir folder, name string) error { return unix.Unlinkat(dir.fd, name, 0) })
		}
	}
	for i, e := range r.edits {
		if e.To.Kind != Absent && !e.inPlace() {
			step(e, mayAlter, func(dir folder, name string) error {
				return unix.Renameat(r.staging.fd, strconv.Itoa(i), dir.fd, name)
			})
		}
	}
	for _, e := range slices.Backward(r.edits) {
		if e.To.Kind == Dir || e.To.Kind == File && e.inPlace() {
			step(e, mayList, func(dir folder, name string) error {
				if st, err := dir.lstat(name); err != nil || outline(&st).Kind != e.To.Kind {
					return unix.ENOENT
				}
				return unix.Fchmodat(dir.fd, name, uint32(e.To.Mode), 0)
			})
		}
	}
	slices.Sort(left)
	return slices.Compact(left), err
}
