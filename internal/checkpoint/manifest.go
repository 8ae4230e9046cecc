package checkpoint

import (
	"encoding/binary"
	"encoding/hex"
	"maps"
	"slices"
	"strings"

	"github.com/berth/berth/internal/tree/scan"
	"github.com/berth/berth/store"
)

// storage says how a file's bytes are kept. The values are stored.
type storage uint8

const (
	inBase   storage = iota // the worktree's base commit
	inCommit                // another commit, which is pinned for that
	inBlob                  // a blob of its own
	inPack                  // a blob that several small files share
	nowhere                 // a very large file that git converted on checkout, and can again
	inChunks                // the blobs that a blob lists
)

// origin is where a file's bytes are.
type origin struct {
	storage storage
	// name is a commit or a blob's digest.
	name string
	// offset is where the bytes start in a pack. For chunks it is how much they
	// take up in the store.
	offset int64
}

// blob returns the blob that has the bytes, or that lists their chunks.
func (o origin) blob() (store.Digest, bool) {
	return store.Digest(o.name), o.storage == inBlob || o.storage == inPack || o.storage == inChunks
}

// version is an entry, and where its bytes are.
type version struct {
	scan.Entry
	origin
}

// objectID is that of the git blob with a file's bytes.
func (v version) objectID() string { return hex.EncodeToString([]byte(v.Content)) }

// change is one path's part in a step. It has both sides, so that going back
// takes only the steps in between.
type change struct {
	path          string
	before, after version
}

// restorable reports whether going back over the change would write anything.
// The deletion of what was skipped counts even where it cannot be taken back, or
// undo would take back the step before.
func (c change) restorable() bool {
	if c.after.Kind == scan.Absent {
		return c.before.Skip != scan.Special
	}
	return c.after.Skip == scan.Held && (c.before.Skip == scan.Held || c.after.Kind != c.before.Kind)
}

func encodeChanges(changes []change) (b []byte) {
	for _, c := range changes {
		b = scan.AppendString(b, c.path)
		for _, v := range [...]version{c.before, c.after} {
			b = append(scan.AppendEntry(b, v.Entry), byte(v.storage))
			b = binary.AppendUvarint(scan.AppendString(b, v.name), uint64(v.offset))
		}
	}
	return b
}

func decodeChanges(data string) (changes []change, _ error) {
	d := scan.NewDecoder(data)
	next := func() version {
		return version{d.Entry(), origin{storage: storage(d.Uint()), name: d.Text(), offset: int64(d.Uint())}}
	}
	for d.More() {
		changes = append(changes, change{path: d.Path(), before: next(), after: next()})
	}
	return changes, d.Err()
}

func sortChanges(changes []change) {
	slices.SortFunc(changes, func(a, b change) int { return strings.Compare(a.path, b.path) })
}

// compose returns the one step that has the effect of several.
func compose(steps [][]change) []change {
	net := map[string]change{}
	for _, step := range steps {
		for _, c := range step {
			if first, ok := net[c.path]; ok {
				c.before = first.before
			}
			net[c.path] = c
		}
	}
	changes := slices.DeleteFunc(slices.Collect(maps.Values(net)), func(c change) bool { return c.before == c.after })
	sortChanges(changes)
	return changes
}

// manifest is a whole tree: the baseline, and the paths that differ from it.
type manifest struct {
	base    *baseline
	differs map[string]version
}

func (m manifest) at(path string) version { return overlay(m.differs, m.base.at)(path) }

func (m manifest) apply(changes []change) {
	for _, c := range changes {
		if c.after.Entry == m.base.at(c.path).Entry {
			delete(m.differs, c.path)
		} else {
			m.differs[c.path] = c.after
		}
	}
}

// pathsWhere returns, in order, the paths whose values pass a test.
func pathsWhere[V any](all map[string]V, test func(V) bool) (paths []string) {
	for path, v := range all {
		if test(v) {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}

// overlay looks a path up in top, and then in what is under it.
func overlay(top map[string]version, under func(path string) version) func(path string) version {
	return func(path string) version {
		if v, ok := top[path]; ok {
			return v
		}
		return under(path)
	}
}

// changes lists the manifest as one step from its baseline.
func (m manifest) changes() []change {
	changes := make([]change, 0, len(m.differs))
	for path, v := range m.differs {
		changes = append(changes, change{path: path, after: v})
	}
	sortChanges(changes)
	return changes
}
