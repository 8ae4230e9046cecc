package workspace

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/berth/berth/internal/checkpoint/trash"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/state/statedir"
)

// Bin is a workspace's part of the trash.
func (d *Dirs) Bin(w record.Workspace) trash.Bin {
	return trash.Bin{Dir: w.Dir, Workspace: w.ID, Discard: d.Discard}
}

// InTree returns a folder's path from the workspace's root, if it lies there.
func InTree(w record.Workspace, f trash.Folder) (string, bool) {
	return strings.CutPrefix(filepath.Join(string(w.Dir), f.Path), w.Root+"/")
}

// NextDir returns the directory for a workspace's next tree. With something in the
// trash that is where it was, because virtualenvs and build results embed their path.
func (d *Dirs) NextDir(w record.Workspace) record.Dir {
	if !d.Bin(w).Exists() {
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
	outputs := w.Contract.Outputs(w.Repos[0].Rel)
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
