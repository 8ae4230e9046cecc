package gitdir

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/stamp"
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

// LockFile is one of git's lock files, as it was when it was listed.
type LockFile struct {
	Name string
	Info fs.FileInfo
}

// lockNames finds lock files at the top and beneath some of its folders.
func (d *Dir) lockNames(top listing, folders ...string) (names []string) {
	var search func(dir string)
	search = func(dir string) {
		for _, entry := range d.list(dir) {
			name := dir + "/" + entry.Name()
			switch {
			case entry.Type().IsRegular() && strings.HasSuffix(name, ".lock"):
				names = append(names, name)
			case !entry.IsDir():
			case entry.Name() == "objects" && d.stamp(path.Join(name, "info")) != "": // a submodule's
			default:
				search(name)
			}
		}
	}
	for name := range top {
		if top.file(name) && strings.HasSuffix(name, ".lock") {
			names = append(names, name)
		}
	}
	for _, name := range folders {
		if top.dir(name) {
			search(name)
		}
	}
	return names
}

// lockedAlone are the folders in which git may hold a lock and no other.
var lockedAlone = []string{"refs", "rebase-merge", "rebase-apply", "sequencer", "modules", "worktrees"}

// LockFiles lists the locks in a private directory, with those of the
// submodules and worktrees that were made inside.
func (d *Dir) LockFiles() (locks []LockFile) {
	for _, name := range d.lockNames(d.top(), append([]string{"logs", "info", "objects"}, lockedAlone...)...) {
		if info, err := d.root.Lstat(name); err == nil {
			locks = append(locks, LockFile{Name: name, Info: info})
		}
	}
	return locks
}

// RemoveLocks removes those of the locks that have not changed since they were
// listed. The caller has made sure since then that their holders are gone, so
// nothing can release them, and nothing can take them anew.
func (d *Dir) RemoveLocks(locks []LockFile) {
	for _, lock := range locks {
		now, err := d.root.Lstat(lock.Name)
		if err == nil && os.SameFile(now, lock.Info) && stamp.Text(now) == stamp.Text(lock.Info) {
			_ = d.root.Remove(lock.Name) // one that stays is reported by the next look
		}
	}
}
