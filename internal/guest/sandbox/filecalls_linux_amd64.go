package sandbox

import "golang.org/x/sys/unix"

// x86 keeps the calls from before there were ones that end in "at".

func legacyMetadataCalls() fileCalls {
	const seconds, microseconds timeUnit = 0, 1000
	return fileCalls{
		unix.SYS_CHMOD:     chmod(byPath, 1),
		unix.SYS_CHOWN:     chown(byPath, 1),
		unix.SYS_LCHOWN:    chown(byLink, 1),
		unix.SYS_UTIME:     setTimes(byPath, 1, seconds),
		unix.SYS_UTIMES:    setTimes(byPath, 1, microseconds),
		unix.SYS_FUTIMESAT: setTimes(orDescriptor(byPathAt), 2, microseconds),
	}
}

func legacyNameCalls() fileCalls {
	return fileCalls{
		unix.SYS_UNLINK:   func(c *fileCall) error { return c.remove(unix.AT_FDCWD, 0, 0) },
		unix.SYS_RMDIR:    func(c *fileCall) error { return c.remove(unix.AT_FDCWD, 0, unix.AT_REMOVEDIR) },
		unix.SYS_RENAME:   func(c *fileCall) error { return c.rename(unix.AT_FDCWD, 0, unix.AT_FDCWD, 1, 0) },
		unix.SYS_RENAMEAT: func(c *fileCall) error { return c.rename(c.integer(0), 1, c.integer(2), 3, 0) },
	}
}

// openCalls gives the argument that has each one's flags.
func openCalls() map[uint32]uint32 { return map[uint32]uint32{unix.SYS_OPEN: 1, unix.SYS_OPENAT: 2} }
