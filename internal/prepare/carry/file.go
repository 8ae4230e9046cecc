package carry

import (
	"errors"
	"io"
	"os"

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
func copyBytes(to, from *os.File, size int64) error {
	_, err := io.Copy(to, io.LimitReader(from, size))
	return err
}
