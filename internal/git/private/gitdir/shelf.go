package gitdir

import (
	"cmp"
	"fmt"
	"maps"
	"strings"
)

const (
	stashRef = "refs/stash"
	stashLog = "logs/refs/stash"
)

// Shelf is the work that only a private directory has, besides HEAD and the
// index: refs that were made or moved inside, and the stash.
type Shelf struct {
	Refs Refs
	// Stash has the oldest entry first.
	Stash []Stashed
}

// Stashed is one entry of the stash.
type Stashed struct {
	Commit string
	// Log is the rest of its line in the reflog: who, when and the message.
	Log string
}

// Shelf lists the private work.
func (d *Dir) Shelf() (Shelf, error) {
	head, _, _ := d.head()
	shelvable, mirrored := d.shelvable(head), d.readRefs(mirrorBase)
	shelf := Shelf{Refs: d.readRefs("packed-refs")}
	maps.Copy(shelf.Refs, d.looseRefs(shelvable))
	top := shelf.Refs[stashRef]
	maps.DeleteFunc(shelf.Refs, func(name, id string) bool {
		return name == stashRef || !shelvable(name) || mirrored[name] == id || !ValidRef(name) || !d.Format.ValidID(id)
	})
	if !d.Format.ValidID(top) {
		return shelf, nil
	}
	log, _ := read(d.root, stashLog)
	for line := range strings.Lines(string(log)) {
		if fields := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 3); len(fields) == 3 && d.Format.ValidID(fields[1]) {
			shelf.Stash = append(shelf.Stash, Stashed{Commit: fields[1], Log: fields[2]})
		}
	}
	if n := len(shelf.Stash); n == 0 || shelf.Stash[n-1].Commit != top {
		shelf.Stash = append(shelf.Stash, Stashed{Commit: top, Log: logEntry("stash")})
	}
	return shelf, nil
}

// Unshelve brings private work back. What has been made inside meanwhile stays:
// the branch that HEAD is on, refs of the same name, and newer stash entries.
func (d *Dir) Unshelve(shelf Shelf) error {
	present, err := d.Shelf()
	if err != nil {
		return err
	}
	head, _, _ := d.head()
	for name, id := range shelf.Refs {
		if name == head || present.Refs[name] != "" && name != d.Branch {
			continue
		}
		if err := d.write(name, []byte(id+"\n")); err != nil {
			return err
		}
	}
	var (
		log  []byte
		top  string
		seen = map[string]bool{}
	)
	for _, entry := range append(shelf.Stash, present.Stash...) {
		if !seen[entry.Commit] {
			log = fmt.Appendf(log, "%s %s %s\n", cmp.Or(top, d.Format.Zero()), entry.Commit, entry.Log)
			top, seen[entry.Commit] = entry.Commit, true
		}
	}
	if top == "" {
		return nil
	}
	if err := d.write(stashLog, log); err != nil {
		return err
	}
	return d.write(stashRef, []byte(top+"\n"))
}

// LargeFiles lists the objects in Git LFS's store, by their paths.
func (d *Dir) LargeFiles() (paths []string, err error) {
	d.walk("lfs/objects", func(name string) { paths = append(paths, name) })
	return paths, nil
}
