package index

import (
	"encoding/hex"
	"fmt"
	"iter"
	"strings"
	"sync"
)

// Extra is what a tree cannot hold of an index: whole entries for conflicts
// and intent-to-add, and entries without an id that only put flags on a path,
// or on everything in a directory.
type Extra []Entry

// ExtraFile is the name of an encoded [Extra] in the tree that stores one.
const ExtraFile = "entries"

// parents yields the directories of a path from the top, each with its slash.
func parents(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := range len(path) {
			if path[i] == '/' && !yield(path[:i+1]) {
				return
			}
		}
	}
}

// Extra is the same for a sparse index as for its expanded form, and its size
// does not grow with what a sparse checkout leaves out.
func (ix *Index) Extra() (extra Extra) {
	present := sync.OnceValue(ix.presentDirectories)
	for _, e := range ix.Entries {
		if e.Flags == 0 {
			continue
		}
		mark := Entry{Path: e.Path, Flags: e.Flags}
		if !e.inTree() {
			mark.ID, mark.Mode = e.ID, e.Mode
		} else if e.Flags == SkipWorktree {
			for dir := range parents(e.Path) {
				if !present()[dir] {
					mark.Path = dir
					break
				}
			}
		}
		if len(extra) == 0 || extra[len(extra)-1] != mark {
			extra = append(extra, mark)
		}
	}
	return extra
}

// presentDirectories are those that are not wholly skipped.
func (ix *Index) presentDirectories() map[string]bool {
	present := map[string]bool{}
	for _, e := range ix.Entries {
		if e.Flags != SkipWorktree {
			for dir := range parents(e.Path) {
				present[dir] = true
			}
		}
	}
	return present
}

// Encode returns the stored form: "mode xid flags<TAB>path<NUL>" for each entry.
func (x Extra) Encode() (out []byte) {
	for _, e := range x {
		out = fmt.Appendf(out, "%o x%x %x\t%s\x00", e.Mode, e.ID, uint32(e.Flags), e.Path)
	}
	return out
}

// ParseExtra reads what [Extra.Encode] wrote. It does not judge paths: git
// does, when [Extra.IndexInfo] is fed to it.
func ParseExtra(data []byte, format Format) (Extra, error) {
	var extra Extra
	for record := range strings.SplitSeq(string(data), "\x00") {
		if record == "" {
			continue
		}
		var e Entry
		var id string
		fields, path, _ := strings.Cut(record, "\t")
		if _, err := fmt.Sscanf(fields, "%o %s %x", &e.Mode, &id, &e.Flags); err != nil {
			return nil, errCorrupt
		}
		id = strings.TrimPrefix(id, "x")
		if path == "" || e.Flags&^content != 0 || e.inTree() != (id == "") ||
			id != "" && (!format.ValidID(id) || !validMode(e.Mode)) {
			return nil, errCorrupt
		}
		raw, _ := hex.DecodeString(id)
		e.Path, e.ID = path, string(raw)
		extra = append(extra, e)
	}
	return extra, nil
}

func validMode(mode uint32) bool {
	return mode == 0o100644 || mode == 0o100755 || mode == 0o120000 || mode == modeGitlink
}

// Blobs are the ids of the conflicting versions.
func (x Extra) Blobs() (ids []string) {
	for _, e := range x {
		if e.Stage() != 0 && e.Mode != modeGitlink {
			ids = append(ids, hex.EncodeToString([]byte(e.ID)))
		}
	}
	return ids
}

// IndexInfo is the input with which git update-index -z --index-info adds the
// entries that are not in the tree.
func (x Extra) IndexInfo() (out []byte) {
	for _, e := range x {
		if e.ID != "" {
			out = fmt.Appendf(out, "%o %x %d\t%s\x00", e.Mode, e.ID, e.Stage(), e.Path)
		}
	}
	return out
}

// Mark puts the flags on the entries that the index has.
func (ix *Index) Mark(x Extra) {
	if len(x) == 0 {
		return
	}
	flags := map[string]Flags{}
	for _, e := range x {
		flags[e.Path] = e.Flags &^ stageMask
	}
	for i, e := range ix.Entries {
		ix.Entries[i].Flags |= flags[e.Path]
		for dir := range parents(e.Path) {
			ix.Entries[i].Flags |= flags[dir]
		}
	}
	ix.dropHiding()
}
