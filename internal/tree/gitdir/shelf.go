package gitdir

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	stashRef = "refs/stash"
	stashLog = "logs/refs/stash"
)

// Shelf is the work that only a private directory has, besides HEAD and the
// index: refs that were made, moved or deleted inside, and the stash.
type Shelf struct {
	// Own is the commit of the workspace's branch while HEAD is not on it. It
	// goes by no name, so that a fork can take it for its own.
	Own string
	// Refs has an empty value for a copy of the host's that was deleted.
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
	if own := shelf.Refs[d.Branch]; head != d.Branch && d.Format.ValidID(own) {
		shelf.Own = own
	}
	for name, id := range mirrored {
		if shelf.Refs[name] == "" && d.Format.ValidID(id) {
			shelf.Refs[name] = ""
		}
	}
	maps.DeleteFunc(shelf.Refs, func(name, id string) bool {
		return name == stashRef || name == d.Branch || !shelvable(name) || mirrored[name] == id ||
			!ValidRef(name) || id != "" && !d.Format.ValidID(id)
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
	changes := Refs{}
	for name, id := range shelf.Refs {
		if present.Refs[name] == "" {
			changes[name] = id
		}
	}
	if shelf.Own != "" && d.Branch != "" {
		changes[d.Branch] = shelf.Own
	}
	delete(changes, head)
	newer := slices.DeleteFunc(present.Stash, func(entry Stashed) bool {
		return slices.ContainsFunc(shelf.Stash, func(old Stashed) bool { return old.Commit == entry.Commit })
	})
	return d.setRefs(changes, slices.Concat(shelf.Stash, newer))
}

// setShelf makes the private work exactly that of a shelf, except for the branch
// that HEAD is about to be put on. A ref that the shelf does not name becomes a
// copy of the host's again, or goes.
func (d *Dir) setShelf(shelf Shelf, head, commit string) error {
	present, err := d.Shelf()
	if err != nil {
		return err
	}
	mirrored, changes := d.readRefs(mirrorBase), Refs{}
	for name := range present.Refs {
		changes[name] = mirrored[name]
	}
	maps.Copy(changes, shelf.Refs)
	delete(changes, d.Branch)
	if shelf.Own != "" && d.Branch != "" {
		changes[d.Branch] = shelf.Own
	}
	delete(changes, head)
	if err := d.setRefs(changes, shelf.Stash); err != nil {
		return err
	}
	// HEAD was on a copy of the host's branch, which has moved on since. It counts
	// as behind, not as moved inside, and so catches up once HEAD has left it.
	if _, moved := shelf.Refs[head]; !moved && commit != "" && mirrored[head] != "" && mirrored[head] != commit {
		mirrored[head] = commit
		return d.write(mirrorBase, mirrored.Encode())
	}
	return nil
}

// setRefs changes refs, where an empty value deletes, and replaces the stash.
func (d *Dir) setRefs(changes Refs, stash []Stashed) error {
	var log []byte
	changes[stashRef] = ""
	for _, entry := range stash {
		log = fmt.Appendf(log, "%s %s %s\n", cmp.Or(changes[stashRef], d.Format.Zero()), entry.Commit, entry.Log)
		changes[stashRef] = entry.Commit
	}
	if len(log) > 0 {
		if err := d.write(stashLog, log); err != nil {
			return err
		}
	}
	if err := d.updateRefs(changes); err != nil {
		return err
	}
	for name, id := range changes {
		if id == "" {
			_ = d.root.Remove("logs/" + name) // it could only be in another name's way
		}
	}
	return nil
}

// LargeFiles lists the objects in Git LFS's store, by their paths.
func (d *Dir) LargeFiles() (paths []string, err error) {
	d.walk("lfs/objects", func(name string) { paths = append(paths, name) })
	return paths, nil
}
