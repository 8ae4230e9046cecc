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

// SavedRefs is the work that only a private directory has, besides HEAD and the
// index: refs that were made, moved or deleted inside, and the stash.
type SavedRefs struct {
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

// SavedRefs lists the private work.
func (d *Dir) SavedRefs() SavedRefs {
	head, _, _ := d.head()
	isWork, mirrored := d.isWork(head), d.readRefs(mirrorBase)
	saved := SavedRefs{Refs: d.readRefs("packed-refs")}
	maps.Copy(saved.Refs, d.looseRefs(isWork))
	top := saved.Refs[stashRef]
	if own := saved.Refs[d.Branch]; head != d.Branch && d.Format.ValidID(own) {
		saved.Own = own
	}
	for name, id := range mirrored {
		if saved.Refs[name] == "" && d.Format.ValidID(id) {
			saved.Refs[name] = ""
		}
	}
	maps.DeleteFunc(saved.Refs, func(name, id string) bool {
		return name == stashRef || name == d.Branch || !isWork(name) || mirrored[name] == id ||
			!ValidRef(name) || id != "" && !d.Format.ValidID(id)
	})
	if !d.Format.ValidID(top) {
		return saved
	}
	log, _ := read(d.root, stashLog)
	for line := range strings.Lines(string(log)) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 3)
		if len(fields) == 3 && d.Format.ValidID(fields[1]) {
			saved.Stash = append(saved.Stash, Stashed{Commit: fields[1], Log: fields[2]})
		}
	}
	if n := len(saved.Stash); n == 0 || saved.Stash[n-1].Commit != top {
		saved.Stash = append(saved.Stash, Stashed{Commit: top, Log: logEntry("stash")})
	}
	return saved
}

// AddSavedRefs brings private work back. What has been made inside meanwhile stays:
// the branch that HEAD is on, refs of the same name, and newer stash entries.
func (d *Dir) AddSavedRefs(saved SavedRefs) error {
	present := d.SavedRefs()
	head, _, _ := d.head()
	changes := Refs{}
	for name, id := range saved.Refs {
		if present.Refs[name] == "" {
			changes[name] = id
		}
	}
	newer := slices.DeleteFunc(present.Stash, func(entry Stashed) bool {
		return slices.ContainsFunc(saved.Stash, func(old Stashed) bool { return old.Commit == entry.Commit })
	})
	return d.setRefs(SavedRefs{Own: saved.Own, Refs: changes, Stash: slices.Concat(saved.Stash, newer)}, head)
}

// setSavedRefs makes the private work exactly what was saved, except for the branch
// that HEAD is about to be put on. A ref that was not saved becomes a
// copy of the host's again, or goes.
func (d *Dir) setSavedRefs(saved SavedRefs, head, commit string) error {
	present := d.SavedRefs()
	mirrored, changes := d.readRefs(mirrorBase), Refs{}
	for name := range present.Refs {
		changes[name] = mirrored[name]
	}
	maps.Copy(changes, saved.Refs)
	delete(changes, d.Branch)
	if err := d.setRefs(SavedRefs{Own: saved.Own, Refs: changes, Stash: saved.Stash}, head); err != nil {
		return err
	}
	// HEAD was on a copy of the host's branch, which has moved on since. It counts
	// as behind, not as moved inside, and so catches up once HEAD has left it.
	if _, moved := saved.Refs[head]; !moved && commit != "" && mirrored[head] != "" && mirrored[head] != commit {
		mirrored[head] = commit
		return d.write(mirrorBase, mirrored.Encode())
	}
	return nil
}

// setRefs changes refs, where an empty value deletes, and replaces the stash. It leaves head alone.
func (d *Dir) setRefs(to SavedRefs, head string) error {
	changes := to.Refs
	if to.Own != "" && d.Branch != "" {
		changes[d.Branch] = to.Own
	}
	delete(changes, head)
	var log []byte
	changes[stashRef] = ""
	for _, entry := range to.Stash {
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
func (d *Dir) LargeFiles() (paths []string) {
	d.walk("lfs/objects", func(name string) { paths = append(paths, name) })
	return paths
}
