package workfile

import (
	"cmp"
	"io/fs"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/base/atomicfile"
	"github.com/berth/berth/internal/base/confined"
)

// transaction writes every new file under another name before it touches any
// real one, and keeps the old ones until the last rename has succeeded.
type transaction struct {
	tree      Tree
	steps     []*step
	made      []string
	committed bool
}

type step struct {
	path string
	dir  Tree
	// fresh is the new file's temporary name, empty for a removal, and kept is
	// the old file's.
	fresh, kept string
	replaces    bool
	done        bool
}

func (tx *transaction) remove(rel string) error {
	dir, err := tx.tree.Sub(path.Dir(rel))
	if err == nil {
		tx.steps = append(tx.steps, &step{path: rel, dir: dir})
	}
	return err
}

// write stages a file, with the mode of like unless that is nil.
func (tx *transaction) write(rel, content string, like fs.FileInfo, replaces bool) error {
	dir, err := tx.tree.descend(path.Dir(rel), &tx.made)
	if err != nil {
		return err
	}
	s := &step{path: rel, dir: dir, fresh: atomicfile.TempName(), replaces: replaces}
	tx.steps = append(tx.steps, s)
	fd, err := confined.OpenAt(dir.FD(), s.fresh, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), rel)
	if like != nil {
		err = file.Chmod(like.Mode())
	}
	if err == nil {
		_, err = file.WriteString(content)
	}
	return cmp.Or(err, file.Close())
}

func (tx *transaction) commit() error {
	for i, s := range tx.steps {
		if err := s.apply(i < len(tx.steps)-1); err != nil {
			return unchanged(s.path, err)
		}
	}
	tx.committed = true
	return nil
}

func (s *step) apply(undoable bool) (err error) {
	dir, name := s.dir.FD(), path.Base(s.path)
	if s.fresh == "" {
		s.kept = atomicfile.TempName()
		err = unix.Renameat(dir, name, dir, s.kept)
	} else {
		if s.replaces && undoable {
			s.kept = atomicfile.TempName()
			err = unix.Linkat(dir, name, dir, s.kept, 0)
		}
		if err == nil {
			err = unix.Renameat(dir, s.fresh, dir, name)
		}
	}
	s.done = err == nil
	return err
}

// finish undoes what was not committed, and clears away the temporary names.
func (tx *transaction) finish() {
	for _, s := range slices.Backward(tx.steps) {
		dir, name := s.dir.FD(), path.Base(s.path)
		switch undo := s.done && !tx.committed; {
		case undo && s.kept != "":
			_ = unix.Renameat(dir, s.kept, dir, name) // if this fails, the old content must stay
		case undo:
			_ = unix.Unlinkat(dir, name, 0)
		case s.kept != "":
			_ = unix.Unlinkat(dir, s.kept, 0)
		}
		if !s.done && s.fresh != "" {
			_ = unix.Unlinkat(dir, s.fresh, 0)
		}
		_ = s.dir.Close()
	}
	if tx.committed {
		return
	}
	for _, made := range slices.Backward(tx.made) {
		if parent, err := tx.tree.Sub(path.Dir(made)); err == nil {
			_ = unix.Unlinkat(parent.FD(), path.Base(made), unix.AT_REMOVEDIR)
			_ = parent.Close()
		}
	}
}
