package index

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
)

// errCorrupt is the cause of every failure to parse.
var errCorrupt = errors.New("the git index is corrupt")

// maxPath bounds a path, or prefix compression could make a small file
// expand without limit.
const maxPath = 16 << 10

// cursor reads from a buffer. Past the end it yields zeros and remembers.
type cursor struct {
	rest  []byte
	short bool
}

func (c *cursor) take(n int) []byte {
	if n < 0 || n > len(c.rest) {
		c.short, c.rest = true, nil
		return make([]byte, min(max(n, 0), statSize))
	}
	taken := c.rest[:n]
	c.rest = c.rest[n:]
	return taken
}

func (c *cursor) uint32() uint32 { return binary.BigEndian.Uint32(c.take(4)) }

func (c *cursor) uint16() uint16 { return binary.BigEndian.Uint16(c.take(2)) }

// offset reads the variable-length number of version 4.
func (c *cursor) offset() int {
	b := c.take(1)[0]
	n := int(b & 0x7f)
	for b&0x80 != 0 && n <= maxPath {
		b = c.take(1)[0]
		n = (n+1)<<7 | int(b&0x7f)
	}
	return n
}

// Parse reads an index of version 2, 3 or 4. For a split index it asks sibling
// for the file that holds the shared part; a nil sibling refuses one.
func Parse(data []byte, format Format, sibling func(name string) ([]byte, error)) (*Index, error) {
	ix, err := parse(data, format, sibling)
	if err == nil {
		ix.Exposed = ix.dropHiding()
	}
	return ix, err
}

func parse(data []byte, format Format, sibling func(name string) ([]byte, error)) (*Index, error) {
	c := &cursor{rest: data[:max(0, len(data)-format.Size())]}
	magic, version, count := string(c.take(4)), c.uint32(), int(c.uint32())
	if magic != "DIRC" || version < 2 || version > 4 || count > len(data)/statSize {
		return nil, errCorrupt
	}
	ix := &Index{Format: format, Entries: make([]Entry, count)}
	previous, text := "", string(c.rest)
	for i := range ix.Entries {
		c.entry(&ix.Entries[i], format, version, previous, text)
		if c.short {
			return nil, errCorrupt
		}
		previous = ix.Entries[i].Path
	}
	for len(c.rest) > 0 {
		name := string(c.take(4))
		body := c.take(int(c.uint32()))
		switch {
		case name == "TREE":
			ix.trees = body
		case name == "link" && sibling != nil:
			if err := ix.join(&cursor{rest: body}, sibling); err != nil {
				return nil, err
			}
		case name != "sdir" && (name[0] < 'A' || name[0] > 'Z'):
			return nil, fmt.Errorf("%w: it needs the extension %q", errCorrupt, name)
		}
	}
	if c.short {
		return nil, errCorrupt
	}
	return ix, nil
}

// entry reads one. Its strings are parts of text, a copy of the buffer, so that
// they need no memory of their own.
func (c *cursor) entry(e *Entry, format Format, version uint32, previous, text string) {
	before := len(c.rest)
	share := func(taken []byte) string {
		if c.short {
			return ""
		}
		end := len(text) - len(c.rest)
		return text[end-len(taken) : end]
	}
	copy(e.stat[:], c.take(statSize))
	e.Mode = binary.BigEndian.Uint32(e.stat[modeAt:])
	e.ID = share(c.take(format.Size()))
	first := c.uint16()
	e.Flags = Flags(first) << 16
	if first&extended != 0 {
		e.Flags |= Flags(c.uint16())
	}
	e.Flags &= content
	kept := 0
	if version == 4 {
		kept = len(previous) - c.offset()
	}
	name := share(c.take(bytes.IndexByte(c.rest, 0)))
	if kept < 0 || kept+len(name) > maxPath {
		c.short = true
		return
	}
	e.Path = previous[:kept] + name
	if version == 4 {
		c.take(1)
	} else {
		c.take(8 - (before-len(c.rest))%8)
	}
}

// join turns the entries of a split index, which are changes to a shared one,
// into the whole.
func (ix *Index) join(link *cursor, sibling func(string) ([]byte, error)) error {
	id := hex.EncodeToString(link.take(ix.Format.Size()))
	if id == ix.Format.Zero() {
		return nil
	}
	data, err := sibling("sharedindex." + id)
	if err != nil {
		return fmt.Errorf("%w: %s", errCorrupt, err.Error())
	}
	shared, err := parse(data, ix.Format, nil)
	if err != nil {
		return err
	}
	deleted, replaced := link.bitmap(len(shared.Entries)), link.bitmap(len(shared.Entries))
	var whole []Entry
	changes := ix.Entries
	for i, e := range shared.Entries {
		if replaced[i] {
			if len(changes) == 0 {
				return errCorrupt
			}
			changes[0].Path = e.Path
			e, changes = changes[0], changes[1:]
		}
		if !deleted[i] {
			whole = append(whole, e)
		}
	}
	if link.short || slices.ContainsFunc(changes, func(e Entry) bool { return e.Path == "" }) {
		return errCorrupt
	}
	whole = slices.Concat(changes, whole)
	slices.SortStableFunc(whole, compare)
	ix.Entries = slices.CompactFunc(whole, func(a, b Entry) bool { return compare(a, b) == 0 })
	return nil
}

// bitmap reads the first n bits of an EWAH bitmap: markers that each give a
// run of equal words and a number of literal words after it.
func (c *cursor) bitmap(n int) []bool {
	bits := make([]bool, n)
	if len(c.rest) == 0 {
		return bits
	}
	c.uint32()
	words := &cursor{rest: c.take(8 * int(c.uint32()))}
	c.uint32()
	for at := 0; len(words.rest) > 0 && at < n; {
		marker := binary.BigEndian.Uint64(words.take(8))
		for end := min(n, at+64*int(uint32(marker>>1))); at < end; at++ {
			bits[at] = marker&1 != 0
		}
		for literals := marker >> 33; literals > 0 && at < n; literals-- {
			word := binary.BigEndian.Uint64(words.take(8))
			for end := min(n, at+64); at < end; at, word = at+1, word>>1 {
				bits[at] = word&1 != 0
			}
		}
	}
	c.short = c.short || words.short
	return bits
}
