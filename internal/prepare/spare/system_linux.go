package spare

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/tree/scan"
)

// Recyclable reports whether a manifest can tell what has changed in a directory.
func Recyclable(dir string) bool { return scan.KeepsTimes(dir) }

// attributes describes what a directory can be given besides entries, a mode and
// times: its owner, its flags (see chattr(1)) and its extended attributes, which
// include access control lists.
func attributes(fd int, st *unix.Stat_t) (string, error) {
	// The file system sets these by itself, as the directory grows.
	const layout = 0x1000 | 0x80000 | 0x10000000 // FS_INDEX_FL, FS_EXTENT_FL, FS_INLINE_DATA_FL
	flags, err := unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS)
	if err != nil && !errors.Is(err, unix.ENOTTY) && !errors.Is(err, unix.EOPNOTSUPP) {
		return "", err
	}
	text, buffer := fmt.Sprint(st.Dev, st.Uid, st.Gid, flags&^layout), make([]byte, 1024)
	n, err := unix.Flistxattr(fd, buffer)
	if errors.Is(err, unix.EOPNOTSUPP) {
		return text, nil
	} else if err != nil {
		return "", err
	}
	for _, name := range slices.Sorted(strings.FieldsFuncSeq(string(buffer[:n]), func(r rune) bool { return r == 0 })) {
		n, err = unix.Fgetxattr(fd, name, buffer)
		if err != nil {
			return "", err
		}
		text += fmt.Sprintf(" %q=%q", name, buffer[:n])
	}
	return text, nil
}

// yield lowers the priority of this thread and of the programs that it starts,
// for good. A system that refuses merely runs them sooner.
func yield() {
	const (
		niceness   = 15
		whoProcess = 1
		lowestIO   = 2<<13 | 7 // the last level of the best-effort class: ioprio_set(2)
	)
	_ = unix.Setpriority(unix.PRIO_PROCESS, unix.Gettid(), niceness)
	_, _, _ = unix.Syscall(unix.SYS_IOPRIO_SET, whoProcess, 0, lowestIO)
}
