// Package statedir is the layout of the state directory:
//
//	berth.db, blobs/   the store, unless the operator gave another
//	objects/ID/        a workspace's git objects, which outlive its trees
//	holders/           a locked file for each process that holds leases
//	site               names the folder in the user's home, if one has been taken
//
// and of a [Site], which is that folder or the state directory itself:
//
//	trees/NAME-ID/     a workspace's trees, home, temp and private git directories
//	names/REPO/NAME    a symlink to each workspace, for people
//	trash/             directories that are being deleted
package statedir

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/state/record"
)

// Dir is the real path of a state directory.
type Dir string

// Open creates the directory if need be.
func Open(path string) (Dir, error) {
	err := os.MkdirAll(path, 0o700)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return "", Unusable(err)
	}
	return Dir(path), nil
}

// Unusable explains a failure to write to the state directory.
func Unusable(err error) error {
	return fault.New(fault.Invalid, "the state directory cannot be used: %w", err).
		WithHint("set BERTH_HOME to a directory that you can write to")
}

// NewID returns a random id that is safe in a path, a ref and a DNS label.
func NewID() string { return strings.ToLower(rand.Text()[:12]) }

// Join returns a path inside the directory.
func (d Dir) Join(elem ...string) string {
	return filepath.Join(append([]string{string(d)}, elem...)...)
}

// Pools holds the copies of history that a tenant's isolated workspaces borrow.
func (d Dir) Pools(tenant string) string {
	return d.Join("pools", fmt.Sprintf("%.8x", sha256.Sum256([]byte(tenant))))
}

// Populate makes a workspace's directory and marks whose it is.
func Populate(dir record.Dir, workspace string) error {
	for _, sub := range []string{dir.Work(), dir.Home(), dir.Temp(), dir.Git(), dir.Host()} {
		if err := os.MkdirAll(sub, 0o700); err != nil {
			return err
		}
	}
	if err := MarkCreated(dir); err != nil {
		return err
	}
	return os.WriteFile(marker(dir), []byte(workspace), 0o600)
}

func marker(dir record.Dir) string { return filepath.Join(dir.Host(), "workspace") }

// Holding returns the directories of the workspaces, of any state directory, that
// some paths lie in or lead into.
func Holding(paths []string) (dirs []string) {
	for _, path := range paths {
		resolved, _ := filepath.EvalSymlinks(path) // one that does not exist is judged by its name
		for dir := cmp.Or(resolved, filepath.Clean(path)); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			if _, err := os.Lstat(marker(record.Dir(dir))); err == nil {
				dirs = append(dirs, dir)
			}
		}
	}
	return dirs
}

// WorkspaceAt returns the id of the workspace whose directory holds a real
// path, or "". It reads nothing that a sandbox can write.
func (d Dir) WorkspaceAt(path string) string {
	trees := d.siteAt(path).Trees()
	rest, inside := strings.CutPrefix(path, trees+"/")
	if !inside {
		return ""
	}
	tree, _, _ := strings.Cut(rest, "/")
	id, _ := os.ReadFile(marker(record.Dir(filepath.Join(trees, tree))))
	return string(id)
}

// Link points a workspace's name at its root.
func (d Dir) Link(w record.Workspace) error {
	if w.Scratch {
		return nil
	}
	if err := d.Unlink(w); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(d.link(w)), 0o700); err != nil {
		return err
	}
	return os.Symlink(w.Root, d.link(w))
}

// Unlink removes the name's symlink, if it is there.
func (d Dir) Unlink(w record.Workspace) error {
	if err := os.Remove(d.link(w)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (d Dir) link(w record.Workspace) string {
	scope := sha256.Sum256([]byte(w.Tenant + "\x00" + w.Scope))
	site := d.siteAt(string(w.Dir))
	return filepath.Join(string(site), "names", fmt.Sprintf("%s-%x", w.First().ID, scope[:4]), w.Name)
}

// CreatedFile is older than every file that was checked out in a directory. It
// has to move with the trees.
func CreatedFile(dir record.Dir) string { return filepath.Join(dir.Host(), "born") }

// MarkCreated is for before the first checkout. Repeating it changes nothing.
func MarkCreated(dir record.Dir) error {
	file, err := os.OpenFile(CreatedFile(dir), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}

// BeforeCheckout returns a time that is older than every file that was checked out
// in a directory, also for a tool that counts whole seconds; or zero if that is
// not known. Output that was built elsewhere must be no newer, or a build tool
// would take it to be made from these sources.
func BeforeCheckout(dir record.Dir) time.Time {
	info, err := os.Stat(CreatedFile(dir))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime().Add(-2 * time.Second)
}
