package gitdir

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/berth/berth/internal/base/confined"
	"github.com/berth/berth/internal/base/stamp"
	"github.com/berth/berth/internal/tree/index"
)

// Damage says which parts of a private directory are missing or unreadable.
type Damage uint8

// The parts.
const (
	damagedLayout Damage = 1 << iota // a file or folder that git insists on
	DamagedHead
	DamagedIndex
	DamagedRefs
	DamagedObjects

	DamagedWhole = damagedLayout | DamagedHead | DamagedIndex | DamagedRefs | DamagedObjects
)

// Look is a cheap summary of a git directory. Two are equal when nothing that
// berth follows has changed in between.
type Look struct {
	Damage Damage `json:"damage,omitempty"`
	// Head is the branch that HEAD is on, or empty.
	Head   string `json:"head,omitempty"`
	Commit string `json:"commit,omitempty"`
	// IndexStamp follows the file, and IndexDigest its content.
	IndexStamp  string `json:"index_stamp,omitempty"`
	IndexDigest string `json:"index_digest,omitempty"`
	// Locked means that index.lock exists, and AnyLock that a private directory
	// has a lock file of any kind.
	Locked    bool   `json:"locked,omitempty"`
	AnyLock   bool   `json:"any_lock,omitempty"`
	Operation string `json:"operation,omitempty"`
	// Progress follows the operation's files.
	Progress string `json:"progress,omitempty"`
	// Refs follows a private directory's other refs and its stash.
	Refs string `json:"refs,omitempty"`
}

// list returns a directory's entries in order of name; none if it is unreadable.
func (d *Dir) list(dir string) []fs.DirEntry {
	d.consult(d.Path, dir)
	file, err := d.root.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	entries, _ := file.ReadDir(-1)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries
}

// listing gives the types of the directory's own entries.
type listing map[string]fs.FileMode

func (d *Dir) top() listing {
	top := listing{}
	for _, entry := range d.list(".") {
		top[entry.Name()] = entry.Type()
	}
	return top
}

func (l listing) file(name string) bool {
	mode, ok := l[name]
	return ok && mode.IsRegular()
}

func (l listing) dir(name string) bool { return l[name].IsDir() }

// Look summarises the directory. It parses the index only if the file has
// changed since the last look, and clears the locks of a berth that was killed.
func (d *Dir) Look(last Look) Look {
	head, commit, err := d.head()
	look := Look{Head: head, Commit: commit}
	if err != nil {
		look.Damage |= DamagedHead
	}
	top := d.top()
	for _, name := range []string{"index", "HEAD", "packed-refs"} {
		if top.file(name+".lock") && d.unlockOwn(name) {
			delete(top, name+".lock")
		}
	}
	d.unlockOwn(look.Head)
	look.Locked, look.Operation = top.file("index.lock"), d.operation(top)
	look.IndexStamp = d.IndexStamp()
	if look.IndexStamp != "" && look.IndexStamp == last.IndexStamp {
		look.IndexDigest = last.IndexDigest
	} else if ix, err := d.ReadIndex(); err == nil {
		look.IndexDigest = ix.Digest()
	} else {
		look.Damage |= DamagedIndex
	}
	if d.Common != "" {
		return look
	}
	look.Damage |= d.damage(top)
	look.AnyLock = len(d.lockNames(top, lockedAlone...)) > 0
	look.Refs = d.refsStamp(look.Head)
	if look.Operation != "" {
		look.Progress = digest(d.packOperation(top))
	}
	return look
}

func (d *Dir) damage(top listing) (damage Damage) {
	if !top.file("config") || !top.dir(Scratch) || d.stamp(Alternates) == "" {
		damage |= damagedLayout
	}
	if !top.file("index") {
		damage |= DamagedIndex
	}
	if !top.file("packed-refs") {
		damage |= DamagedRefs
	}
	if !top.dir("refs") {
		damage |= DamagedRefs | DamagedHead
	}
	if !top.dir("objects") {
		damage |= DamagedObjects | DamagedHead | DamagedIndex | DamagedRefs
	}
	return damage
}

// IndexStamp changes with the index file. It includes the checksum, because two
// versions written within one tick of the clock can agree in all else.
func (d *Dir) IndexStamp() string {
	file, info, err := confined.Open(d.root, "index")
	if err != nil {
		return ""
	}
	defer file.Close()
	sum := make([]byte, d.Format.Size())
	if _, err := file.ReadAt(sum, info.Size()-int64(len(sum))); err != nil {
		return ""
	}
	return fmt.Sprintf("%s %x", stamp.Text(info), sum)
}

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// MergedIndex is where [Dir.PrepareTree] leaves an index for git write-tree.
const MergedIndex = Scratch + "/merged-index"

// Snapshot is the content behind a [Look].
type Snapshot struct {
	IndexDigest string
	// Tree is empty when git has not cached it: see [MergedIndex].
	Tree string
	// Extra is an encoded [index.Extra].
	Extra []byte
	// Progress is an archive of the operation's files.
	Progress []byte
}

// Snapshot reads the index and the operation that is under way.
func (d *Dir) Snapshot() (Snapshot, error) {
	ix, err := d.ReadIndex()
	if err != nil {
		return Snapshot{}, err
	}
	snapshot := Snapshot{IndexDigest: ix.Digest(), Extra: ix.Extra().Encode()}
	snapshot.Tree, err = d.PrepareTree(ix)
	if top := d.top(); d.Common == "" && d.operation(top) != "" {
		snapshot.Progress = d.packOperation(top)
	}
	return snapshot, err
}

// PrepareTree returns an index's tree if git has cached it, and otherwise writes
// [MergedIndex]. The index need not be the directory's own.
func (d *Dir) PrepareTree(ix *index.Index) (string, error) {
	if tree := ix.Tree(); tree != "" {
		return tree, nil
	}
	if err := d.root.RemoveAll(MergedIndex + ".lock"); err != nil {
		return "", err
	}
	return "", d.create(MergedIndex, ix.Merged().Encode())
}
