package carry

import (
	"os"

	"golang.org/x/sys/unix"
)

// duplicate shares the source's blocks until either file is written, on btrfs
// and XFS, and copies them elsewhere.
func (c *copier) duplicate(source, dir *os.File, name string, st *unix.Stat_t) error {
	return create(dir, name, permissions(st), func(file *os.File) error {
		if !c.cannotClone.Load() && unix.IoctlFileClone(fd(file), fd(source)) == nil {
			return nil
		}
		c.cannotClone.Store(true)
		return copyBytes(file, source, st.Size)
	})
}
