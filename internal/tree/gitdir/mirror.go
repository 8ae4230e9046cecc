package gitdir

import (
	"errors"
	"maps"
	"os"
	"strings"
)

const (
	// Alternates is the file that names the borrowed object directories.
	Alternates = "objects/info/alternates"
	// mirrorBase has the value that each ref, and the digest that each file,
	// was last given by the host. What differs from it was changed inside.
	mirrorBase = Scratch + "/mirrored"
)

// Mirror is what a private directory copies from the host and keeps fresh.
type Mirror struct {
	Refs Refs
	// Files are by their names in the git directory. Empty content means none.
	Files map[string][]byte
}

// Mirror brings in what has changed on the host, except over what was changed
// inside. It does not move the branch that HEAD is on, and reports whether it
// had to leave that behind.
func (d *Dir) Mirror(m Mirror) (behind bool, err error) {
	base, inside := d.readRefs(mirrorBase), d.readRefs("packed-refs")
	maps.Copy(inside, d.looseRefs(func(string) bool { return true }))
	next, changes := Refs{}, Refs{}
	maps.Copy(next, m.Refs)
	busy := d.branchesInUse()
	for _, refs := range []Refs{base, m.Refs} {
		for name := range refs {
			was, now, here := base[name], m.Refs[name], inside[name]
			ours := here != "" && here != was && !strings.HasPrefix(name, "refs/remotes/")
			switch {
			case was == now, here == now, ours, !ValidRef(name):
			case !busy[name]:
				changes[name] = now
			case now != "" && was != "":
				next[name], behind = was, true
			}
		}
	}
	if err := d.updateRefs(changes); err != nil {
		return false, err
	}
	for name, content := range m.Files {
		here, _ := read(d.root, name)
		next[name] = digest(content)
		if digest(here) == next[name] || len(here) > 0 && digest(here) != base[name] || next[name] == base[name] {
			continue
		}
		if len(content) == 0 {
			err = errors.Join(err, d.root.RemoveAll(name))
		} else {
			err = errors.Join(err, d.write(name, content))
		}
	}
	return behind, errors.Join(err, d.write(mirrorBase, next.Encode()))
}

// branchesInUse are the one that HEAD is on and the one being rebased.
func (d *Dir) branchesInUse() map[string]bool {
	head, _, _ := d.head()
	busy := map[string]bool{head: true}
	for _, file := range []string{"rebase-merge/head-name", "rebase-apply/head-name"} {
		name, _ := read(d.root, file)
		busy[strings.TrimSpace(string(name))] = true
	}
	return busy
}

// updateRefs sets many refs with one write. An empty value deletes.
func (d *Dir) updateRefs(changes Refs) error {
	stamp := d.stamp("packed-refs")
	if len(changes) == 0 && stamp != "" {
		return nil
	}
	packed, loose := d.readRefs("packed-refs"), d.looseRefs(func(string) bool { return true })
	for name, value := range changes {
		packed[name] = value
		if value == "" || strings.HasPrefix(value, Symbolic) {
			delete(packed, name)
		}
	}
	l, err := d.lock("packed-refs", append([]byte("# pack-refs with: sorted \n"), packed.Encode()...))
	if err != nil {
		return err
	}
	defer l.Release()
	if d.stamp("packed-refs") != stamp {
		return errMoved()
	}
	if err := l.Commit(); err != nil {
		return err
	}
	for name, value := range changes {
		if strings.HasPrefix(value, Symbolic) {
			// It only abbreviates a name, and a ref made inside may be in its way.
			_ = d.write(name, []byte(value+"\n"))
		} else if _, ok := loose[name]; ok {
			err = errors.Join(err, d.root.Remove(name))
		}
	}
	return err
}

// Repair makes a private directory, or those parts of one that are missing or of
// the wrong kind. Files are by their names in it.
func Repair(at Location, damage Damage, files map[string][]byte) error {
	if err := os.MkdirAll(at.Path, 0o777); err != nil {
		return err
	}
	_ = os.Chmod(at.Path, 0o755) // a mount that is not ours is still usable
	_, err := With(at, func(d *Dir) (_ struct{}, err error) {
		for _, dir := range []string{
			Scratch, "objects", "objects/info", "objects/pack", "refs", "refs/heads", "refs/tags", "info", "hooks",
		} {
			if info, missing := d.root.Lstat(dir); missing != nil || !info.IsDir() {
				err = errors.Join(err, d.root.RemoveAll(dir), d.root.Mkdir(dir, 0o777))
			} else if info.Mode()&0o700 != 0o700 && dir != "hooks" { // a sandbox may keep that one read-only
				err = errors.Join(err, d.root.Chmod(dir, 0o755))
			}
		}
		for name, content := range files {
			if _, unreadable := read(d.root, name); unreadable != nil {
				err = errors.Join(err, d.write(name, content))
			}
		}
		if damage&DamagedRefs != 0 {
			err = errors.Join(err, d.root.RemoveAll(mirrorBase))
			if _, unreadable := read(d.root, "packed-refs"); unreadable != nil {
				err = errors.Join(err, d.root.RemoveAll("packed-refs"))
			}
		}
		return struct{}{}, err
	})
	return err
}
