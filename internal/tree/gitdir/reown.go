package gitdir

import (
	"bytes"
	"syscall"
)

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
