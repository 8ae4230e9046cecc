// Package stamp tells from stat data whether a file may have changed, without
// reading it. Stamps are stored, so their values must never change.
//
// A file's times move in ticks. One that was written within the last tick is
// young: it can be written again and keep its stamp, which then proves nothing.
package stamp

import (
	"encoding/binary"
	"fmt"
	"io/fs"
	"syscall"
	"time"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sys/unix"
)

// Tick is safely more than the kernel's file clock lags, which is 10 ms at worst.
const Tick = 25 * time.Millisecond

// Of is the stamp of a file in a tree, and is always odd. It covers the inode's
// change time, which the kernel moves at every write, rename, link and change of
// mode, owner or attributes, and which no process can set.
func Of(st *unix.Stat_t) uint64 {
	fields := [...]uint64{uint64(st.Ctim.Nano()), uint64(st.Mtim.Nano()), st.Ino, uint64(st.Size), uint64(st.Mode)}
	var data [40]byte
	for i, field := range fields {
		binary.LittleEndian.PutUint64(data[8*i:], field)
	}
	return xxhash.Sum64(data[:]) | 1
}

// Settled is [Of], or zero if the file was young at a given time.
func Settled(st *unix.Stat_t, at time.Time) uint64 {
	changed := time.Unix(st.Ctim.Unix())
	if at.Sub(changed) < tickOf(changed) {
		return 0
	}
	return Of(st)
}

// Text is a file's inode, size and modification time. Unlike [Of] it survives a
// rename or a hard link, which is how git's files are put in place.
func Text(info fs.FileInfo) string {
	return fmt.Sprint(info.Sys().(*syscall.Stat_t).Ino, info.Size(), info.ModTime().UnixNano())
}

// Young reports whether a file's [Text] proves nothing from a given time on. A
// modification time that was set far in the future is as good as an old one.
func Young(info fs.FileInfo, since time.Time) bool {
	modified := info.ModTime()
	tick := tickOf(modified)
	return since.Sub(modified) < tick && time.Until(modified) < tick
}

func tickOf(t time.Time) time.Duration {
	if t.Nanosecond() == 0 { // the file system may count whole seconds, or pairs of them
		return 2*time.Second + Tick
	}
	return Tick
}
