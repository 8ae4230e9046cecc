package spare

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/store"
)

// about is the content of an entry.
type about struct {
	// Ready is false while the tree is being written or claimed.
	Ready bool `json:"ready,omitempty"`
	// Repo is the repository's common directory, and Base the tree's commit.
	Repo string `json:"repo,omitempty"`
	Base string `json:"base,omitempty"`
	Size int64  `json:"size,omitempty"`
	// Mode is what a file made with 0777 got, which tells the umask.
	Mode fs.FileMode `json:"mode,omitempty"`
	// Movable says that nothing in the tree names its path.
	Movable bool `json:"movable,omitempty"`
	// Claimant is the workspace whose record may have come to name the tree.
	Claimant store.Key `json:"claimant,omitzero"`
	// Renamed is where the claim takes the tree.
	Renamed record.Dir `json:"renamed,omitempty"`
}

// An entry is the file spares/POOL/ID, which says that a site's trees/ID is the
// pool's. Whoever works on the tree holds a lock on the file, so an entry that is
// neither locked nor ready is what a crash has left.
type entry struct {
	about
	path     string
	dir      record.Dir
	modified time.Time
	file     *os.File
}

// entries reads a pool's entries, newest first, without locking them. The pool may be a glob.
func (p *Pool) entries(pool string) (all []*entry) {
	names, _ := fs.Glob(os.DirFS(p.State.Join("spares")), pool+"/*") // the pattern is well formed
	for _, name := range names {
		e := &entry{path: p.State.Join("spares", name), dir: p.locate(filepath.Base(name))}
		if file, err := os.Open(e.path); err == nil {
			e.read(file)
			_ = file.Close()
			all = append(all, e)
		}
	}
	slices.SortStableFunc(all, func(a, b *entry) int { return b.modified.Compare(a.modified) })
	return all
}

// Dirs returns the directories of every repository's spares.
func (p *Pool) Dirs() (dirs []string) {
	for _, e := range p.entries("*") {
		dirs = append(dirs, string(e.dir))
	}
	return dirs
}

// Count says how many spares can be claimed, of every repository, and how many are being written.
func (p *Pool) Count() (ready, preparing int) {
	for _, e := range p.entries("*") {
		if e.Ready {
			ready++
		} else if e.Claimant.ID == "" {
			preparing++
		}
	}
	return ready, preparing
}

// locate returns the directory of an entry's tree. One that is still to be made
// is in the site for new trees.
func (p *Pool) locate(id string) record.Dir {
	for _, site := range p.State.Sites() {
		if dir := filepath.Join(site.Trees(), id); exists(dir) {
			return record.Dir(dir)
		}
	}
	return record.Dir(filepath.Join(p.Site().Trees(), id))
}

// read takes a torn entry for one that is not ready.
func (e *entry) read(file *os.File) {
	data, _ := io.ReadAll(file)
	e.about = about{}
	if json.Unmarshal(data, &e.about) != nil {
		e.about = about{}
	}
	if info, err := file.Stat(); err == nil {
		e.modified = info.ModTime()
	}
	if exists(string(e.Renamed)) {
		e.dir = e.Renamed
	}
}

// lock reports whether the entry is still there and is now the caller's.
func (e *entry) lock() bool {
	file, err := os.OpenFile(e.path, os.O_RDWR, 0)
	if err != nil {
		return false
	}
	var st syscall.Stat_t
	if syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil ||
		syscall.Fstat(int(file.Fd()), &st) != nil || st.Nlink == 0 {
		_ = file.Close()
		return false
	}
	e.file = file
	e.read(file)
	return true
}

// unlock is explicit, for a child that is being forked has the descriptor too.
func (e *entry) unlock() {
	_ = syscall.Flock(int(e.file.Fd()), syscall.LOCK_UN)
	_ = e.file.Close()
}

func (e *entry) write(a about) error {
	data, err := json.Marshal(a)
	if err != nil {
		return err
	}
	e.about = a
	// In this order the file keeps its block, which ext4 is slow to give back.
	if _, err := e.file.WriteAt(data, 0); err != nil {
		return err
	}
	return e.file.Truncate(int64(len(data)))
}

// remove ends the pool's claim to the tree.
func (e *entry) remove() error {
	defer e.unlock()
	return os.Remove(e.path)
}

// newEntry returns a locked entry for a tree that is still to be made.
func (p *Pool) newEntry(pool string) (*entry, error) {
	for {
		e := &entry{dir: p.Site().NewTree("")}
		e.path = p.State.Join("spares", pool, filepath.Base(string(e.dir)))
		if err := os.MkdirAll(filepath.Dir(e.path), 0o700); err != nil {
			return nil, err
		}
		// A sweep may take the directory, or the file before it is locked.
		if err := os.WriteFile(e.path, nil, 0o600); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if e.lock() {
			return e, nil
		}
		if exists(e.path) {
			return nil, errors.Join(errors.New("a new spare cannot be locked"), os.Remove(e.path))
		}
	}
}

// creationMode returns the mode that this process gives a new executable.
func creationMode(dir record.Dir) fs.FileMode {
	probe := filepath.Join(dir.Host(), "mode")
	defer os.Remove(probe)
	if os.WriteFile(probe, nil, 0o777) == nil {
		if info, err := os.Stat(probe); err == nil {
			return info.Mode()
		}
	}
	return 0
}
