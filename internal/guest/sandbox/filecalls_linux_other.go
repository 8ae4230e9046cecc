//go:build linux && !amd64

package sandbox

import "golang.org/x/sys/unix"

func legacyMetadataCalls() fileCalls { return nil }

func legacyNameCalls() fileCalls {
	const renameat = 38 // arm64 has it, and riscv64 leaves the number unused
	return fileCalls{renameat: func(c *fileCall) error { return c.rename(c.integer(0), 1, c.integer(2), 3, 0) }}
}

// openCalls gives the argument that has each one's flags.
func openCalls() map[uint32]uint32 { return map[uint32]uint32{unix.SYS_OPENAT: 2} }
