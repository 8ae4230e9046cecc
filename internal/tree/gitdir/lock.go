package gitdir

import (
	"errors"
	"io/fs"
	"os"
	"path"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/tree/index"
)

// Lock is one of git's lock files, which already holds the new content.
//
// It is made as a second link to a file in [Scratch]. A lock that a killed
// berth left behind can thus be told from one that git holds, and is removed.
type Lock struct {
	d        *Dir
	name     string
	twin     string
	finished bool
}

func twinOf(name string) string { return Scratch + "/lock-" + digest([]byte(name))[:16] }

// unlockOwn removes the lock on a file if it is berth's own, and says so.
func (d *Dir) unlockOwn(name string) bool {
	twin, err := d.root.Lstat(twinOf(name))
	if err != nil {
		return false
	}
	held, err := d.root.Lstat(name + ".lock")
	return err == nil && os.SameFile(held, twin) && d.root.Remove(name+".lock") == nil
}

// lock fails with busy when git holds the lock.
func (d *Dir) lock(name string, content []byte) (*Lock, error) {
	l := &Lock{d: d, name: name, twin: twinOf(name)}
	d.unlockOwn(name)
	if info, err := d.root.Lstat(name + ".lock"); err == nil && !info.Mode().IsRegular() && d.Common == "" {
		_ = d.root.RemoveAll(name + ".lock") // no git made that
	}
	if err := errors.Join(d.create(l.twin, content), d.root.MkdirAll(path.Dir(name), 0o777)); err != nil {
		return nil, err
	}
	if err := d.root.Link(l.twin, name+".lock"); err != nil {
		_ = d.root.Remove(l.twin)
		if errors.Is(err, fs.ErrExist) {
			return nil, fault.New(fault.Busy, "git holds %s.lock", path.Join(d.Path, name)).
				WithHint("let that git command finish, then repeat this one")
		}
		return nil, err
	}
	return l, nil
}

// Commit puts the new content in place.
func (l *Lock) Commit() error {
	if info, err := l.d.root.Lstat(l.name); err == nil && info.IsDir() {
		_ = l.d.root.RemoveAll(l.name)
	}
	err := l.d.root.Rename(l.name+".lock", l.name)
	l.finished = err == nil
	return err
}

// Release is safe to defer as soon as the lock is held.
func (l *Lock) Release() {
	if !l.finished {
		l.finished = true
		_ = l.d.root.Remove(l.name + ".lock")
	}
	_ = l.d.root.Remove(l.twin)
}

func errMoved() error {
	return fault.New(fault.Busy, "git changed the workspace at the same moment").WithHint("repeat the command")
}

// LockIndex prepares to replace the index, provided that its content still has
// the digest. An empty digest replaces anything.
func (d *Dir) LockIndex(ix *index.Index, digest string) (*Lock, error) {
	stamp := d.IndexStamp()
	old, err := d.ReadIndex()
	if digest != "" && (err != nil || old.Digest() != digest) {
		return nil, errMoved()
	}
	if err == nil && len(old.Entries) > 0 {
		ix.Inherit(old)
	}
	return d.lockIndex(ix, stamp)
}

// lockIndex fails with busy if the index file no longer has the stamp.
func (d *Dir) lockIndex(ix *index.Index, stamp string) (*Lock, error) {
	l, err := d.lock("index", ix.Encode())
	if err != nil {
		return nil, err
	}
	if d.IndexStamp() != stamp {
		err = errMoved()
	} else if !ix.Written.IsZero() {
		err = d.root.Chtimes(l.twin, ix.Written, ix.Written)
	}
	if err != nil {
		l.Release()
		return nil, err
	}
	return l, nil
}

// commit is for a lock under which nothing else is done.
func commit(l *Lock, err error) error {
	if err != nil {
		return err
	}
	defer l.Release()
	return l.Commit()
}
