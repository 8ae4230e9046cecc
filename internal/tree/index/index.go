// Package index reads and writes git's index file, as gitformat-index(5)
// describes it. That lets berth tell a change of content from a mere refresh
// without starting git, and replace an index without touching the work tree or
// needing git in the sandbox. Trees are always left to git.
package index

import (
	"bytes"
	"cmp"
	"crypto"
	_ "crypto/sha1" // for crypto.SHA1
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strings"
	"time"
)

// Format is an object format: sha1 or sha256.
type Format string

func (f Format) hash() crypto.Hash {
	if f == "sha256" {
		return crypto.SHA256
	}
	return crypto.SHA1
}

// Size is the length of an object id in bytes.
func (f Format) Size() int { return f.hash().Size() }

// Zero is the id that stands for no object.
func (f Format) Zero() string { return strings.Repeat("0", 2*f.Size()) }

// ValidID reports whether id is a full object id, and so safe to hand to git.
func (f Format) ValidID(id string) bool {
	return len(id) == 2*f.Size() && strings.Trim(id, "0123456789abcdef") == "" && id != f.Zero()
}

// Flags are an entry's two flag words, the first in the high half.
type Flags uint32

// The flags that are part of an index's content.
const (
	AssumeUnchanged Flags = 0x8000 << 16
	SkipWorktree    Flags = 0x4000
	IntentToAdd     Flags = 0x2000

	stageShift       = 28
	stageMask  Flags = 3 << stageShift
	content          = AssumeUnchanged | SkipWorktree | IntentToAdd | stageMask

	extended = 0x4000
	nameMask = 0xfff
	statSize = 40
	modeAt   = 24
	uidAt    = 28
	gidAt    = 32

	modeDirectory = 0o040000
	modeGitlink   = 0o160000
)

// Entry is one path at one stage. In a sparse index a path that ends in a
// slash stands for a whole directory.
type Entry struct {
	Path string
	// ID is raw, not hexadecimal.
	ID    string
	Mode  uint32
	Flags Flags

	stat   [statSize]byte
	hidden bool
}

// Stage is zero except in a conflict.
func (e Entry) Stage() int { return int(e.Flags & stageMask >> stageShift) }

// InStage returns the flags of one side of a conflict.
func InStage(stage int) Flags { return Flags(stage) << stageShift }

func (e Entry) inTree() bool { return e.Flags&(stageMask|IntentToAdd) == 0 }

func (e Entry) same(other Entry) bool {
	return e.Path == other.Path && e.ID == other.ID && e.Mode == other.Mode && e.Flags == other.Flags
}

func compare(a, b Entry) int {
	return cmp.Or(strings.Compare(a.Path, b.Path), a.Stage()-b.Stage())
}

// Index is the content of an index, with git's caches of it.
type Index struct {
	Format  Format
	Entries []Entry
	// Written is the file's modification time. Git distrusts the cached stat
	// data of entries that are as new as that, so a copy must keep it.
	Written time.Time

	// Exposed means that the file had a gitlink which git would enter.
	Exposed bool

	trees []byte
}

// Digest identifies the content, whatever the cached stat data says.
func (ix *Index) Digest() string {
	sum := sha256.New()
	var entry []byte
	for _, e := range ix.Entries {
		entry = binary.BigEndian.AppendUint64(entry[:0], uint64(e.Mode)<<32|uint64(e.Flags))
		entry = append(append(append(entry, e.ID...), e.Path...), 0)
		sum.Write(entry)
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// Tree is the tree that git has cached for the whole index, or "".
func (ix *Index) Tree() string {
	if slices.ContainsFunc(ix.Entries, func(e Entry) bool { return !e.inTree() }) {
		return ""
	}
	header, id, _ := strings.Cut(string(ix.trees[:min(len(ix.trees), 128)]), "\n")
	if !strings.HasPrefix(header, "\x00") || strings.HasPrefix(header, "\x00-") || len(id) < ix.Format.Size() {
		return ""
	}
	return hex.EncodeToString([]byte(id[:ix.Format.Size()]))
}

// Merged is the part that git write-tree accepts. It has no stat data, so git
// has no reason to look at the work tree for it.
func (ix *Index) Merged() *Index {
	merged := &Index{Format: ix.Format, Entries: make([]Entry, 0, len(ix.Entries))}
	for _, e := range ix.Entries {
		if e.inTree() {
			bare := Entry{Path: e.Path, ID: e.ID, Mode: e.Mode, Flags: e.Flags & SkipWorktree}
			merged.Entries = append(merged.Entries, bare)
		}
	}
	if len(merged.Entries) == len(ix.Entries) {
		merged.trees = ix.trees
	}
	return merged
}

// Inherit takes over the stat data of the entries that have not changed since
// old, which saves git from reading every file again.
func (ix *Index) Inherit(old *Index) {
	ix.Written = old.Written
	for i, e := range ix.Entries {
		if at, found := slices.BinarySearchFunc(old.Entries, e, compare); found && old.Entries[at].same(e) {
			ix.Entries[i].stat = old.Entries[at].stat
		}
	}
}

// Reown gives the cached stat data of root's files another owner.
func (ix *Index) Reown(uid, gid uint32) {
	for i := range ix.Entries {
		if stat := ix.Entries[i].stat[:]; binary.BigEndian.Uint32(stat[uidAt:]) == 0 {
			binary.BigEndian.PutUint32(stat[uidAt:], uid)
			binary.BigEndian.PutUint32(stat[gidAt:], gid)
		}
	}
}

// Encode returns an index file that needs no other file.
func (ix *Index) Encode() []byte {
	out := append(make([]byte, 0, 128*len(ix.Entries)+len(ix.trees)+64), "DIRC\x00\x00\x00\x02"...)
	out = binary.BigEndian.AppendUint32(out, uint32(len(ix.Entries)))
	sparse := false
	for _, e := range ix.Entries {
		start := len(out)
		binary.BigEndian.PutUint32(e.stat[modeAt:], e.Mode)
		out = append(append(out, e.stat[:]...), e.ID...)
		if e.hidden {
			e.Flags |= AssumeUnchanged
		}
		first := uint16(e.Flags>>16) | uint16(min(len(e.Path), nameMask))
		if second := uint16(e.Flags); second == 0 {
			out = binary.BigEndian.AppendUint16(out, first)
		} else {
			out[7] = 3
			out = binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(out, first|extended), second)
		}
		out = append(out, e.Path...)
		out = append(out, make([]byte, 8-(len(out)-start)%8)...)
		sparse = sparse || e.Mode == modeDirectory
	}
	if len(ix.trees) > 0 {
		out = append(binary.BigEndian.AppendUint32(append(out, "TREE"...), uint32(len(ix.trees))), ix.trees...)
	}
	if sparse {
		out = append(out, "sdir\x00\x00\x00\x00"...)
	}
	sum := ix.Format.hash().New()
	sum.Write(out)
	return sum.Sum(out)
}

// HideGitlinks has [Index.Encode] mark as assume-unchanged the gitlinks that the
// function picks. Git status, diff and add do not enter such a folder, where
// they would obey the configuration of whatever repository is in it.
//
// That mark belongs to one file and is no part of the content: no entry that is
// read has that flag on a gitlink.
func (ix *Index) HideGitlinks(pick func(path string) bool) {
	for i, e := range ix.Entries {
		ix.Entries[i].hidden = e.Mode == modeGitlink && pick(e.Path)
	}
}

// All picks every gitlink.
func All(string) bool { return true }

// dropHiding reports whether some gitlink was not hidden.
func (ix *Index) dropHiding() (exposed bool) {
	for i := range ix.Entries {
		if e := &ix.Entries[i]; e.Mode == modeGitlink {
			exposed = exposed || e.Flags&AssumeUnchanged == 0
			e.Flags &^= AssumeUnchanged
		}
	}
	return exposed
}

// MayHaveGitlinks is a quick test of an index file that errs only towards yes:
// it looks for a gitlink's mode, and for the extension of a split index.
func MayHaveGitlinks(data []byte) bool {
	return bytes.Contains(data, []byte("\x00\x00\xe0\x00")) || bytes.Contains(data, []byte("link\x00"))
}
