package workspace

import (
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/checkpoint/trash"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/state/statedir"
)

// Dirs decides where workspaces' directories go, and takes them away.
type Dirs struct {
	state    statedir.Dir
	userHome string
	settings *config.Watcher
	log      *slog.Logger
	later    func(what string, work func() error)
	emptying sync.Mutex
}

// Site returns where new trees go. They stay in the state directory if the
// operator chose that, by BERTH_HOME or by roots that admit nothing better.
func (d *Dirs) Site() statedir.Site {
	inState := statedir.Site(d.state)
	if d.userHome == "" {
		return inState
	}
	cfg, _ := d.settings.Current() // whoever needs valid settings has asked already
	planned := statedir.Site(filepath.Join(d.userHome, statedir.Folder))
	if sites := d.state.Sites(); len(sites) > 1 {
		planned = sites[1]
	}
	if cfg.Roots.AdmitTree(caller.Environ{"HOME=" + d.userHome}, planned.Trees()) != nil {
		return inState
	}
	site, err := d.state.SiteFor(d.userHome)
	if err != nil {
		d.log.Warn("new trees go to the state directory", "error", err)
	}
	return site
}

// NewTree names a directory for the workspace of a name.
func (d *Dirs) NewTree(name string) record.Dir { return d.Site().NewTree(name) }

// own are the directories of berth's that no sandbox may see.
func (d *Dirs) own() []string {
	d.Site() // a sandbox can hide only what exists when it starts
	dirs := []string{filepath.Dir(d.settings.File())}
	for _, site := range d.state.Sites() {
		dirs = append(dirs, string(site))
	}
	return dirs
}

// Trees is a directory that every workspace that berth has made, or will make,
// lies in.
func (d *Dirs) Trees() string {
	root := d.Site().Trees()
	for _, site := range d.state.Sites() {
		used, _ := os.ReadDir(site.Trees())
		for len(used) > 0 && !subpath.Within(root, site.Trees()) {
			root = filepath.Dir(root)
		}
	}
	return root
}

// Discard takes a directory away now and deletes it later.
func (d *Dirs) Discard(path string) error {
	if err := d.state.Discard(path); err != nil {
		return err
	}
	d.later("empty the trash", func() error {
		_, err := d.EmptyTrash()
		return err
	})
	return nil
}

// EmptyTrash deletes what has been discarded, and counts it.
func (d *Dirs) EmptyTrash() (int, error) {
	d.emptying.Lock()
	defer d.emptying.Unlock()
	return d.state.EmptyTrash()
}

// Bin is a workspace's part of the trash.
func (d *Dirs) Bin(w record.Workspace) trash.Bin {
	return trash.Bin{Dir: w.Dir, Workspace: w.ID, Discard: d.Discard}
}

// InTree returns a folder's path from the workspace's root, if it lies there.
func InTree(w record.Workspace, f trash.Folder) (string, bool) {
	return strings.CutPrefix(filepath.Join(string(w.Dir), f.Path), w.Root+"/")
}

// KeepsPath reports whether a workspace's next tree belongs where its last was. Virtualenvs
// and build results in the trash embed their path, and agents file conversations under it.
func (d *Dirs) KeepsPath(w record.Workspace) bool {
	return d.Bin(w).Exists() || len(w.Conversations) > 0
}

// NextDir returns the directory for a workspace's next tree.
func (d *Dirs) NextDir(w record.Workspace) record.Dir {
	if !d.KeepsPath(w) {
		return d.NewTree(w.Name)
	}
	if _, err := os.Lstat(string(w.Dir)); err == nil { // it has a tree that was released
		return statedir.Site(filepath.Dir(filepath.Dir(string(w.Dir)))).NewTree(w.Name)
	}
	return w.Dir
}

// EmptyBin gives a workspace that is in use again what it has in the trash, except
// for the outputs of set-up steps, which would overwrite them. It may be called
// only then, for a build that fails throws its tree away.
func (d *Dirs) EmptyBin(w record.Workspace) error {
	bin := d.Bin(w)
	if w.Usable() != nil || !bin.Exists() {
		return nil
	}
	outputs := w.Contract.Outputs(w.First().Rel)
	return bin.TakeOut(func(f trash.Folder) bool {
		name, ok := InTree(w, f)
		return !ok || !slices.ContainsFunc(outputs, func(glob string) bool {
			return doublestar.MatchUnvalidated(glob+"/**", name)
		})
	})
}

// ExpireCaches returns how many bytes it freed.
func (d *Dirs) ExpireCaches(cfg config.Trash) (int64, error) {
	var sites []string
	for _, site := range d.state.Sites() {
		sites = append(sites, string(site))
	}
	return trash.Expire(sites, trash.Limits{Keep: time.Duration(cfg.Keep), Budget: int64(cfg.Budget)}, d.Discard)
}
