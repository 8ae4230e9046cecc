// Package diskuse measures the blocks that directories take. It follows no link.
package diskuse

import (
	"cmp"
	"context"
	"io/fs"
	"path/filepath"
	"syscall"
)

type inode struct{ device, number uint64 }

// Meter counts nothing twice: no directory that it has been given, and no file
// that has several links.
type Meter struct {
	done   map[string]bool
	linked map[inode]bool
}

// New returns a meter that has counted nothing.
func New() Meter { return Meter{done: map[string]bool{}, linked: map[inode]bool{}} }

// Take returns the bytes in some directories. It passes over what it cannot read,
// since workspaces go on changing.
func (m Meter) Take(ctx context.Context, dirs ...string) (bytes int64) {
	const blockSize = 512 // of st_blocks, whatever the file system
	for _, dir := range dirs {
		if !filepath.IsAbs(dir) {
			continue
		}
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || m.done[path] {
				return cmp.Or(ctx.Err(), fs.SkipDir)
			}
			if info, err := entry.Info(); err == nil {
				stat := info.Sys().(*syscall.Stat_t)
				id := inode{uint64(stat.Dev), stat.Ino} //nolint:unconvert // its type differs between platforms
				if !m.linked[id] {
					bytes += stat.Blocks * blockSize
				}
				if stat.Nlink > 1 && !entry.IsDir() {
					m.linked[id] = true
				}
			}
			return ctx.Err()
		})
		m.done[dir] = true
	}
	return bytes
}
