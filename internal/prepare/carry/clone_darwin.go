package carry

import (
	"os"

	"golang.org/x/sys/unix"
)

// duplicate shares the source's blocks until either file is written, on APFS,
// and copies them elsewhere.
func (c *copier) duplicate(source, dir *os.File, name string, st *unix.Stat_t) error {
	if !c.cannotClone.Load() && unix.Fclonefileat(fd(source), fd(dir), name, unix.CLONE_NOOWNERCOPY) == nil {
		return nil
	}
	c.cannotClone.Store(true)
	return create(dir, name, permissions(st), func(file *os.File) error { return copyBytes(file, source, st.Size) })
}
