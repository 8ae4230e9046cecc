package carry

import (
	"errors"
	"os"
	"path"
	"time"
)

// backdate moves the times of carried files back, all by as much, until none is
// after latest. Some may be output that was built from other sources than the
// tree's, and so must not look newer than those.
func (c *copier) backdate(names []string, latest time.Time) error {
	if len(names) == 0 || latest.IsZero() {
		return nil
	}
	tree, err := os.OpenRoot(c.to)
	if err != nil {
		return err
	}
	defer tree.Close()
	var excess time.Duration
	files, dirs := map[string]time.Time{}, map[string]bool{}
	for _, name := range names {
		info, err := tree.Lstat(name)
		if err != nil || !info.Mode().IsRegular() || c.tracked[name] {
			continue
		}
		files[name], excess = info.ModTime(), max(excess, info.ModTime().Sub(latest))
		for dir := path.Dir(name); dir != "." && !c.tracked[dir]; dir = path.Dir(dir) {
			dirs[dir] = true // which may be a rule's target too
		}
	}
	for name, modified := range files {
		if excess > 0 {
			err = errors.Join(err, tree.Chtimes(name, time.Time{}, modified.Add(-excess)))
		}
	}
	for dir := range dirs {
		err = errors.Join(err, tree.Chtimes(dir, time.Time{}, latest))
	}
	return err
}

// touch makes lock files newer than the dependencies that do not match them, so
// that a rule which installs those runs. A failure leaves the note that says so.
func touch(root string, names []string) {
	if len(names) == 0 {
		return
	}
	tree, err := os.OpenRoot(root)
	if err != nil {
		return
	}
	defer tree.Close()
	for _, name := range names {
		_ = tree.Chtimes(name, time.Time{}, time.Now())
	}
}
