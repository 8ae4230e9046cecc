package index

import (
	"bytes"
	"encoding/binary"
)

// Plain is what there is to know of an index file that a fresh checkout usually
// has: of version 2, with no flags, and with no extension but its tree's id.
// Such a file means the same in any git directory.
type Plain struct {
	// Digest is [Index.Digest], and Tree [Index.Tree].
	Digest, Tree string
}

// ReadPlain takes a fraction of the time of [Parse]. It reports false for any
// other file, which is left to that.
func ReadPlain(data []byte, format Format) (_ Plain, ok bool) {
	c := &cursor{rest: data[:max(0, len(data)-format.Size())]}
	if string(c.take(4)) != "DIRC" || c.uint32() != 2 {
		return Plain{}, false
	}
	sum, pathAt := newDigester(), statSize+format.Size()+2
	for count := c.uint32(); count > 0; count-- {
		if len(c.rest) < pathAt {
			return Plain{}, false
		}
		// Without flags, their word is the length of the path.
		length := int(binary.BigEndian.Uint16(c.rest[pathAt-2:]))
		entry := c.take((pathAt + length + 8) &^ 7)
		if c.short || length >= nameMask || bytes.IndexByte(entry[pathAt:], 0) != length {
			return Plain{}, false
		}
		add(sum, binary.BigEndian.Uint32(entry[modeAt:]), 0, entry[statSize:pathAt-2], entry[pathAt:pathAt+length])
	}
	if string(c.take(4)) != "TREE" {
		return Plain{}, false
	}
	tree := (&Index{Format: format, trees: c.take(int(c.uint32()))}).Tree()
	return Plain{Digest: sum.digest(), Tree: tree}, tree != "" && !c.short && len(c.rest) == 0
}
