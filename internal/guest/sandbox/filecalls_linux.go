package sandbox

import (
	"encoding/binary"
	"maps"
	"slices"

	"golang.org/x/sys/unix"
)

// fileCalls says how the broker makes each system call that it takes over.
// Landlock does not guard a file's metadata, and cannot spare one name in a
// directory from being removed.
type fileCalls map[uint32]func(*fileCall) error

func (p *Policy) fileCalls() fileCalls {
	if p.guard == nil {
		return nil
	}
	calls := fileCalls{
		unix.SYS_FCHMOD:       chmod(byDescriptor, 1),
		unix.SYS_FCHMODAT:     chmod(byPathAt, 2),
		unix.SYS_FCHMODAT2:    chmod(byPathAtWith(3), 2),
		unix.SYS_FCHOWN:       chown(byDescriptor, 1),
		unix.SYS_FCHOWNAT:     chown(byPathAtWith(4), 2),
		unix.SYS_UTIMENSAT:    setTimes(orDescriptor(byPathAtWith(3)), 2, nanoseconds),
		unix.SYS_SETXATTR:     setAttribute(byPath),
		unix.SYS_LSETXATTR:    setAttribute(byLink),
		unix.SYS_FSETXATTR:    setAttribute(byDescriptor),
		unix.SYS_REMOVEXATTR:  removeAttribute(byPath),
		unix.SYS_LREMOVEXATTR: removeAttribute(byLink),
		unix.SYS_FREMOVEXATTR: removeAttribute(byDescriptor),
	}
	maps.Copy(calls, legacyMetadataCalls())
	if landlockABI() < abiTruncate {
		calls[unix.SYS_TRUNCATE] = truncate
	}
	if len(p.Guarded) > 0 {
		calls[unix.SYS_UNLINKAT] = func(c *fileCall) error { return c.remove(c.integer(0), 1, c.integer(2)) }
		calls[unix.SYS_RENAMEAT2] = func(c *fileCall) error {
			return c.rename(c.integer(0), 1, c.integer(2), 3, c.integer(4))
		}
		maps.Copy(calls, legacyNameCalls())
	}
	return calls
}

// rules send the calls to the broker, and refuse other ways to the same ends.
func (calls fileCalls) rules() (rules []syscallRule) {
	for _, number := range slices.Sorted(maps.Keys(calls)) {
		rules = append(rules, syscallRule{number: number, action: unix.SECCOMP_RET_USER_NOTIF})
	}
	if calls[unix.SYS_UNLINKAT] != nil {
		// The broker is outside any Landlock domain that a command makes, and would
		// delete files that the domain protects. So commands cannot make one.
		rules = append(rules, refuse(unix.ENOSYS, unix.SYS_LANDLOCK_CREATE_RULESET))
	}
	// These change a file through a descriptor that is only open for reading.
	for _, request := range []uint32{
		0x6602, 0x5820, 0x7211, // its flags: FS_IOC_SETFLAGS, FS_IOC_FSSETXATTR, FAT_IOCTL_SET_ATTRIBUTES
		0x7602, 0x6604, // its generation: FS_IOC_SETVERSION, EXT4_IOC_SETVERSION
		0x6685, 0x6613, // FS_IOC_ENABLE_VERITY, FS_IOC_SET_ENCRYPTION_POLICY
		0x9401, 0x940e, 0x940f, 0x9417, 0x9418, 0x941a, 0x943f, // Btrfs's subvolumes and snapshots
	} {
		const typeAndNumber = 0xffff
		rules = append(rules, refuse(unix.EOPNOTSUPP, unix.SYS_IOCTL, condition{1, typeAndNumber, request}))
	}
	if landlockABI() < abiTruncate {
		// Opening a file empties it even if it is not opened for writing, and
		// a filter cannot see the flags of openat2.
		for number, flags := range openCalls() {
			for _, mode := range []uint32{unix.O_RDONLY, unix.O_ACCMODE} {
				truncates := condition{flags, unix.O_ACCMODE | unix.O_TRUNC, mode | unix.O_TRUNC}
				rules = append(rules, refuse(unix.EACCES, number, truncates))
			}
		}
		rules = append(rules, refuse(unix.ENOSYS, unix.SYS_OPENAT2), refuse(unix.EACCES, unix.SYS_TRUNCATE))
	}
	// A detached mount would give a file another path. Of the calls since Linux
	// 6.13 several set attributes, and later ones may.
	newer := refuse(unix.ENOSYS, unix.SYS_SETXATTRAT)
	newer.andAbove = true
	return append(rules, refuse(unix.EPERM, unix.SYS_OPEN_TREE), newer)
}

// change is a call that alters its target, unless that is one of the devices
// that commands share with the host.
func change(t target, apply func(c *fileCall, path string, kind uint32) error) func(*fileCall) error {
	return func(c *fileCall) error {
		path, kind, err := c.changeable(t)
		if err != nil {
			return err
		}
		if kind == unix.S_IFCHR || kind == unix.S_IFBLK {
			return unix.EPERM
		}
		return apply(c, path, kind)
	}
}

func chmod(t target, mode int) func(*fileCall) error {
	return change(t, func(c *fileCall, path string, kind uint32) error {
		if kind == unix.S_IFLNK {
			return unix.EOPNOTSUPP
		}
		return unix.Chmod(path, uint32(c.arguments[mode]))
	})
}

func chown(t target, owner int) func(*fileCall) error {
	return change(t, func(c *fileCall, path string, _ uint32) error {
		return unix.Chown(path, c.integer(owner), c.integer(owner+1))
	})
}

func setAttribute(t target) func(*fileCall) error {
	return change(t, func(c *fileCall, path string, _ uint32) error {
		const most = 64 << 10 // XATTR_SIZE_MAX
		name, err := c.text(1)
		if err != nil {
			return err
		}
		if c.arguments[3] > most {
			return unix.E2BIG
		}
		value, err := c.memory(c.arguments[2], int(c.arguments[3]))
		if err != nil {
			return err
		}
		return unix.Setxattr(path, name, value, c.integer(4))
	})
}

func removeAttribute(t target) func(*fileCall) error {
	return change(t, func(c *fileCall, path string, _ uint32) error {
		name, err := c.text(1)
		if err != nil {
			return err
		}
		return unix.Removexattr(path, name)
	})
}

func truncate(c *fileCall) error {
	path, _, err := c.changeable(byPath)
	if err != nil {
		return err
	}
	return unix.Truncate(path, int64(c.arguments[1]))
}

// timeUnit is the nanoseconds in the fraction that follows a time's seconds, or
// zero if none does.
type timeUnit int64

const nanoseconds timeUnit = 1

func setTimes(t target, argument int, unit timeUnit) func(*fileCall) error {
	return func(c *fileCall) error {
		times, err := c.times(argument, unit)
		if err != nil {
			return err
		}
		path, _, err := c.changeable(t)
		if err != nil {
			return err
		}
		return unix.UtimesNanoAt(unix.AT_FDCWD, path, times, 0)
	}
}

// times returns an argument that is a pair of times, or nil for the present.
func (c *fileCall) times(argument int, unit timeUnit) ([]unix.Timespec, error) {
	if c.arguments[argument] == 0 {
		return nil, nil
	}
	size := 16
	if unit == 0 {
		size = 8
	}
	data, err := c.memory(c.arguments[argument], 2*size)
	if err != nil {
		return nil, err
	}
	// A missing fraction reads as zero.
	pair := make([]byte, 32)
	copy(pair, data[:size])
	copy(pair[16:], data[size:])
	times := make([]unix.Timespec, 2)
	_, err = binary.Decode(pair, binary.NativeEndian, times)
	for i := range times {
		scale(&times[i].Nsec, unit)
	}
	return times, err
}

func scale[T int32 | int64](fraction *T, unit timeUnit) { *fraction *= T(unit) }

func (c *fileCall) remove(dir, path, flags int) error {
	e, err := c.entry(dir, path)
	if err != nil {
		return err
	}
	if err := c.removable(e); err != nil {
		return err
	}
	return unix.Unlinkat(e.dir, e.name, flags)
}

func (c *fileCall) rename(fromDir, fromPath, toDir, toPath, flags int) error {
	from, err := c.entry(fromDir, fromPath)
	if err != nil {
		return err
	}
	to, err := c.entry(toDir, toPath)
	if err != nil {
		return err
	}
	if err := c.removable(from); err != nil {
		return err
	}
	if flags == 0 && c.policy.guard.isGitConfig(to.path) && c.policy.writable(to.path) {
		return replaceGitConfig(from.reference(), to.reference())
	}
	if err := c.movable(to); err != nil {
		return err
	}
	return unix.Renameat2(from.dir, from.name, to.dir, to.name, uint(flags))
}
