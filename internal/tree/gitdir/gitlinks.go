package gitdir

import "github.com/berth/berth/internal/tree/index"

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
