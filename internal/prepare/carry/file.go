package carry

import (
	"errors"
	"io"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/base/confined"
)

func fd(f *os.File) int { return int(f.Fd()) }

// permissions leaves out the set-id and sticky bits.
func permissions(st *unix.Stat_t) uint32 { return uint32(st.Mode & 0o777) } //nolint:unconvert // 16 bits on macOS

// openAt opens an entry of a directory, unless it is a link.
func openAt(dir *os.File, name string, flags int, mode uint32) (*os.File, error) {
	opened, err := confined.OpenAt(fd(dir), name, flags, mode)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(opened), name), nil
}

// create makes a file that has exactly this mode, whatever the umask.
func create(dir *os.File, name string, mode uint32, write func(*os.File) error) error {
	file, err := openAt(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, mode)
	if err != nil {
		return err
	}
	return errors.Join(write(file), unix.Fchmod(fd(file), mode), file.Close())
}

// copyBytes stops at the size that was seen, for the source may be growing.
func copyBytes(to io.Writer, from *os.File, size int64) error {
	_, err := io.Copy(to, io.LimitReader(from, size))
	return err
}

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
	if excess > 0 {
		for name, modified := range files {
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
	tree, err := os.OpenRoot(root)
	if err != nil {
		return
	}
	defer tree.Close()
	for _, name := range names {
		_ = tree.Chtimes(name, time.Time{}, time.Now())
	}
}
