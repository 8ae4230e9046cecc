// Package scan finds what has changed in a tree, and reads and writes its
// files for checkpoints. It runs wherever the tree is, which is usually in the
// guest. It needs no git, and never follows a symbolic link.
//
// A [Scanner] remembers each path's [Entry] and a stamp of its stat data, and
// reads a file only when the stamp has changed. Walking the whole tree is the
// truth. A watcher, where there is one, only narrows the walk.
package scan

import (
	"crypto/sha1"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/base/stamp"
)

// Kind is the type of what is at a path. The values are stored.
type Kind uint8

// The kinds.
const (
	Absent Kind = iota
	File
	Link
	Dir
	Other
)

// Skip says why a path's content is not held. The values are stored.
type Skip uint8

// The reasons.
const (
	Held        Skip = iota
	Rebuildable      // a git-ignored directory that is proven to be a cache
	TooLarge
	Unreadable
	Special    // a socket, FIFO or device
	Repository // a nested repository's .git
	OverBudget // never the scanner's verdict, but its caller's
)

// Entry is what is at a path. Entries compare with ==. One that is skipped has
// only its kind and reason, so that it stays equal while its content changes.
type Entry struct {
	Kind Kind
	Skip Skip
	// Mode holds the twelve permission bits of a file or directory.
	Mode uint16
	Size int64
	// Content is a link's target, or the raw id of the git blob that would
	// hold a file's bytes as they are.
	Content string
}

// HasBytes reports whether the entry is a file whose content is held.
func (e Entry) HasBytes() bool { return e.Kind == File && e.Skip == Held }

// Record is a path's entry with the stamp of the stat data that it was seen
// with. A stamp of zero proves nothing.
type Record struct {
	Path string
	Entry
	Stamp uint64
}

// Sort orders records by path, which puts a directory before what is in it.
func Sort(records []Record) {
	slices.SortFunc(records, func(a, b Record) int { return strings.Compare(a.Path, b.Path) })
}

// Find looks a path up in sorted records. One that is not there is absent.
func Find(records []Record, path string) Record {
	i, ok := slices.BinarySearchFunc(records, path, func(r Record, path string) int {
		return strings.Compare(r.Path, path)
	})
	if !ok {
		return Record{Path: path}
	}
	return records[i]
}

// Parent returns the directory that holds a path, which is "" for the root.
func Parent(path string) string { return path[:max(0, strings.LastIndexByte(path, '/'))] }

func baseName(path string) string { return path[strings.LastIndexByte(path, '/')+1:] }

func join(dir, name string) string {
	if dir == "" {
		return name
	}
	return dir + "/" + name
}

// NewHash starts the id of a git blob of the given size, in a repository's
// object format.
func NewHash(format string, size int64) hash.Hash {
	h := sha1.New()
	if format == "sha256" {
		h = sha256.New()
	}
	fmt.Fprintf(h, "blob %d\x00", size)
	return h
}

// Stamp is a number that changes with what is at an absolute path, which may be
// nothing. It is zero for a link, and for what was still young at a given time.
func Stamp(path string, then time.Time) uint64 {
	const absent = 2 // any other stamp is odd
	var st unix.Stat_t
	switch err := unix.Lstat(path, &st); {
	case errors.Is(err, unix.ENOENT):
		return absent
	case err != nil || outline(&st).Kind == Link:
		return 0
	}
	return stamp.Settled(&st, then)
}

// outline returns all of an entry that stat data tells.
func outline(st *unix.Stat_t) Entry {
	mode := uint32(st.Mode) //nolint:unconvert // it has 16 bits on macOS
	switch mode & unix.S_IFMT {
	case unix.S_IFREG:
		return Entry{Kind: File, Mode: uint16(mode & 0o7777), Size: st.Size}
	case unix.S_IFDIR:
		return Entry{Kind: Dir, Mode: uint16(mode & 0o7777)}
	case unix.S_IFLNK:
		return Entry{Kind: Link}
	default:
		return Entry{Kind: Other, Skip: Special}
	}
}
