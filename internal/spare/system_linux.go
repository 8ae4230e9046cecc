package spare

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(id)
}

// Recyclable reports whether the file system of a directory moves a file's
// change time at every write. tmpfs misses some through a mapping, and a remote
// one answers from a cache.
func Recyclable(dir string) bool {
	const zfs = 0x2fc12fc1
	var fs unix.Statfs_t
	return unix.Statfs(dir, &fs) == nil && slices.Contains([]uint32{
		unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, zfs,
	}, uint32(fs.Type))
}

// traits describes what a directory can be given besides entries, a mode and
// times: its owner, its flags (see chattr(1)) and its extended attributes, which
// include access control lists.
func traits(fd int, st *unix.Stat_t) (string, error) {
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
		if n, err = unix.Fgetxattr(fd, name, buffer); err != nil {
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
