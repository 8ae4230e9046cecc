package gitdir

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"syscall"

	"github.com/berth/berth/internal/base/confined"
	"github.com/berth/berth/internal/tree/index"
)

// ReadIndex reads the index. A missing one is empty, as it is to git.
func (d *Dir) ReadIndex() (*index.Index, error) {
	data, info, err := confined.ReadFile(d.root, "index", maxFile)
	if errors.Is(err, fs.ErrNotExist) {
		return &index.Index{Format: d.Format}, nil
	}
	if err != nil {
		return nil, err
	}
	ix, err := index.Parse(data, d.Format, func(name string) ([]byte, error) { return read(d.root, name) })
	if err == nil {
		ix.Written = info.ModTime()
	}
	return ix, err
}

// CreateIndex is for a directory that no git has yet, and so takes no lock.
func (d *Dir) CreateIndex(ix *index.Index) error {
	return cmp.Or(d.create("index", ix.Encode()), d.root.Chtimes("index", ix.Written, ix.Written))
}

// withGitlinks returns the index, unless it is plain that it has none.
func (d *Dir) withGitlinks() (*index.Index, error) {
	data, err := read(d.root, "index")
	if absent(err) || err == nil && !index.MayHaveGitlinks(data) {
		return nil, nil
	}
	return d.ReadIndex()
}

// GitlinksHidden reports whether [Dir.HideGitlinks] has nothing to do.
func (d *Dir) GitlinksHidden() (bool, error) {
	ix, err := d.withGitlinks()
	return ix == nil || !ix.Exposed, err
}

// HideGitlinks keeps git out of the folders of all gitlinks: see [index.Index.HideGitlinks].
func (d *Dir) HideGitlinks() error {
	ix, err := d.withGitlinks()
	if ix == nil || !ix.Exposed {
		return err
	}
	ix.HideGitlinks(index.All)
	return commit(d.LockIndex(ix, ix.Digest()))
}

// HideOnly leaves hidden only the gitlinks that the function picks.
func (d *Dir) HideOnly(pick func(path string) bool) error {
	ix, err := d.withGitlinks()
	if ix == nil {
		return err
	}
	ix.HideGitlinks(pick)
	return commit(d.LockIndex(ix, ix.Digest()))
}

// HoldIndex keeps git from writing the index until the next [Dir.Look] or
// [Dir.LockIndex].
func (d *Dir) HoldIndex() error {
	_, err := d.lock("index", []byte("berth holds this so that git status runs no hook that a sandbox wrote\n"))
	return err
}

// FreeIndex ends [Dir.HoldIndex].
func (d *Dir) FreeIndex() { d.unlockOwn("index") }

// Reown is for a guest that sees root's files under another owner. It writes
// that owner into the index that root made, where git would otherwise take every
// file for changed, and read it.
func (d *Dir) Reown() error {
	if err := d.checkWholeStat(); err != nil {
		return err
	}
	info, err := d.root.Lstat("index")
	if err != nil {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	if owner.Uid == 0 {
		return nil
	}
	stamp := d.IndexStamp()
	ix, err := d.ReadIndex()
	if err != nil {
		return err
	}
	// LockIndex would have it inherit the old owner again.
	ix.Reown(owner.Uid, owner.Gid)
	return commit(d.lockIndex(ix, stamp))
}

// checkWholeStat drops the setting with which version 0.1 hid the owner from
// git. It hid a file's identity too, and so a rename over one of the same size.
func (d *Dir) checkWholeStat() error {
	config, err := read(d.root, "config")
	before, after, found := bytes.Cut(config, []byte("\tcheckstat = \"minimal\"\n"))
	if err != nil || !found {
		return err
	}
	return commit(d.lock("config", append(before, after...)))
}
