package index

import (
	"slices"
	"strings"
)

// Merge combines, path by path, what two sides have staged since base. Where
// both changed a path differently ours stays, and clean is false.
func Merge(base, ours, theirs *Index) (merged *Index, clean bool) {
	was, mine, other := base.byPath(), ours.byPath(), theirs.byPath()
	same := func(a, b []Entry) bool { return slices.EqualFunc(a, b, Entry.same) }
	clean = true
	for path := range was {
		if other[path] == nil {
			other[path] = nil // so that the next loop sees their deletion
		}
	}
	for path, entries := range other {
		switch {
		case same(entries, was[path]), same(entries, mine[path]):
		case same(mine[path], was[path]):
			mine[path] = entries
		default:
			clean = false
		}
	}
	merged = &Index{Format: ours.Format}
	for path, entries := range mine {
		for dir := range parents(path) {
			// One side has a file where the other has a directory.
			if file := mine[strings.TrimSuffix(dir, "/")]; len(entries) > 0 && len(file) > 0 && file[0].Stage() == 0 {
				return ours, false
			}
		}
		merged.Entries = append(merged.Entries, entries...)
	}
	slices.SortFunc(merged.Entries, compare)
	return merged, clean
}

func (ix *Index) byPath() map[string][]Entry {
	paths := make(map[string][]Entry, len(ix.Entries))
	for _, e := range ix.Entries {
		paths[e.Path] = append(paths[e.Path], e)
	}
	return paths
}
