package gitdir

import (
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/berth/berth/internal/base/stamp"
)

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
func lockedAlone() []string {
	return []string{"refs", "rebase-merge", "rebase-apply", "sequencer", "modules", "worktrees"}
}

// LockFiles lists the locks in a private directory, with those of the
// submodules and worktrees that were made inside.
func (d *Dir) LockFiles() (locks []LockFile) {
	for _, name := range d.lockNames(d.top(), append(lockedAlone(), "logs", "info", "objects")...) {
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
