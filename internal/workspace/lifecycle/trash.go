package lifecycle

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/checkpoint/trash"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/config/profile"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/internal/prepare/readiness"
	"github.com/berth/berth/internal/prepare/spare"
	"github.com/berth/berth/internal/process/permit"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/state/statedir"
	"github.com/berth/berth/internal/workspace/owner"
)

func (m *Manager) bin(w record.Workspace) trash.Bin {
	return trash.Bin{Dir: w.Dir, Workspace: w.ID, Discard: m.discard}
}

// skippedCaches returns the folders of a saved workspace that its checkpoint
// skips, relative to its root.
func (m *Manager) skippedCaches(ctx context.Context, s *slot) ([]string, error) {
	if o := s.owner.Load(); o != nil {
		return o.Checkpoints().Caches(ctx)
	}
	w := s.lease.Record()
	if _, gone := os.Lstat(w.Root); gone != nil || w.Saved == "" {
		return nil, nil
	}
	saved, err := m.Archive(s.key).Get(ctx, w.Saved)
	if err != nil {
		return nil, err
	}
	return saved.Caches(ctx)
}

// fillBin renames into the trash what a removal would otherwise lose: the home,
// and what berth did not put into the given caches. The sandbox is gone.
func (m *Manager) fillBin(w record.Workspace, cfg config.Config, caches []string) error {
	bin := m.bin(w)
	if !m.sharesFiles(w) || bin.Filled() {
		return nil
	}
	// It may be half full, from this removal or from a revival.
	earlier, _, err := bin.List()
	if err == nil {
		err = bin.Undo()
	}
	if err != nil {
		return err
	}
	for _, f := range earlier {
		if name, ok := inTree(w, f); ok {
			caches = append(caches, name)
		}
	}
	changed := changedCaches(w, caches)
	if len(changed) > 0 {
		m.spares.Relieve(w.Dir).Close() // its watches would follow the folders
	}
	home, err := trash.Home(w.Dir, m.notToKeep(w, cfg))
	if err != nil {
		return err
	}
	if err := bin.Fill(append(changed, home...)); err != nil {
		return err
	}
	m.later("expire caches in the trash", func() error {
		_, err := m.expireCaches(cfg.Trash)
		return err
	})
	return nil
}

func changedCaches(w record.Workspace, caches []string) (folders []trash.Folder) {
	if !w.Owned || len(caches) == 0 {
		return nil
	}
	sealed := spare.ReadSealed(w.Dir)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(caches))) {
		path := filepath.Join(w.Root, name)
		released := slices.ContainsFunc(w.Repos, func(r record.Repo) bool {
			return slices.Contains(w.Intent.Keep, r.ID) && sandbox.Within(r.Path, path)
		})
		if _, err := os.Lstat(path); released || os.IsNotExist(err) {
			continue
		}
		f := trash.Folder{Path: strings.TrimPrefix(path, string(w.Dir)+"/")}
		f.Moved, f.Deleted = sealed.Changes(f.Path)
		if len(f.Moved)+len(f.Deleted) > 0 {
			folders = append(folders, f)
		}
	}
	return folders
}

// notToKeep names the files of a home that must not outlast its sandbox: logins
// that a crash kept berth from taking back, and its word that sidecars have data.
func (m *Manager) notToKeep(w record.Workspace, cfg config.Config) (names []string) {
	for _, name := range append(slices.Collect(maps.Keys(cfg.Run)), profile.Claude, profile.Codex, profile.Gemini) {
		p, _ := cfg.Run.Profile(name)
		for _, login := range p.Login {
			names = append(names, profile.Inside(login))
		}
	}
	if p, err := m.provider(w.Provider); err == nil && p.Capabilities().Images && len(readiness.Sidecars(w.Contract)) > 0 {
		names = append(names, readiness.ClonedMarker)
	}
	return names
}

// inTree returns a folder's path from the workspace's root, if it lies there.
func inTree(w record.Workspace, f trash.Folder) (string, bool) {
	return strings.CutPrefix(filepath.Join(string(w.Dir), f.Path), w.Root+"/")
}

// trashed lists what a removed workspace has in the trash.
func (m *Manager) trashed(s *slot) (list []api.Trashed) {
	w := s.lease.Record()
	folders, since, err := m.bin(w).List()
	m.warn(s, "list the trash", err)
	for _, f := range folders {
		path := filepath.Join(string(w.Dir), f.Path)
		t := api.Trashed{Path: "$TMPDIR"}
		if name, ok := inTree(w, f); ok {
			t.Path = name
		} else if name, ok := strings.CutPrefix(path, w.Dir.Home()+"/"); ok {
			t.Path = "~/" + name
		}
		if !utf8.ValidString(t.Path) {
			t.Path = git.Quote(t.Path)
		}
		if !f.Lasting {
			t.Until = since.Add(time.Duration(s.config.Trash.Keep))
		}
		list = append(list, t)
	}
	return list
}

// nextDir returns the directory for a workspace's next tree. With something in the
// trash that is where it was, because virtualenvs and build results embed their path.
func (m *Manager) nextDir(w record.Workspace) record.Dir {
	if !m.bin(w).Exists() {
		return m.newTree(w.Name)
	}
	if _, err := os.Lstat(string(w.Dir)); err == nil { // it has a tree that was released
		return statedir.Site(filepath.Dir(filepath.Dir(string(w.Dir)))).NewTree(w.Name)
	}
	return w.Dir
}

// emptyBin gives a workspace that is in use again what it has in the trash, except
// for the outputs of set-up steps, which would overwrite them. It may be called
// only then, for a build that fails throws its tree away.
func (m *Manager) emptyBin(w record.Workspace) error {
	bin := m.bin(w)
	if usable(w) != nil || !bin.Exists() {
		return nil
	}
	outputs := w.Contract.Outputs(w.Repos[0].Rel)
	return bin.TakeOut(func(f trash.Folder) bool {
		name, ok := inTree(w, f)
		return !ok || !slices.ContainsFunc(outputs, func(glob string) bool { return doublestar.MatchUnvalidated(glob+"/**", name) })
	})
}

// finishBuilt is emptyBin for a workspace that has just been built.
func (m *Manager) finishBuilt(ctx context.Context, o *owner.Owner) error {
	if !m.bin(o.Record()).Exists() {
		return nil
	}
	caller.Status(ctx, "bringing back what was in the trash")
	if err := m.emptyBin(o.Record()); err != nil {
		return err
	}
	_, err := o.Capture(ctx, checkpoint.Options{Setup: true, Step: checkpoint.Revived})
	return err
}

// restoreOutputs takes the rest out of the trash, once the set-up has run.
func (m *Manager) restoreOutputs(ctx context.Context, w record.Workspace) error {
	if !m.bin(w).Exists() {
		return nil
	}
	o, release, err := m.Use(ctx, w.Key)
	if err != nil {
		return err
	}
	defer release()
	step := owner.Step{Label: checkpoint.Revived, Access: permit.Request{Kind: permit.Command}, Setup: true}
	return o.Step(ctx, step, func(context.Context) error {
		return m.bin(o.Record()).TakeOut(func(trash.Folder) bool { return true })
	})
}

// expireCaches returns how many bytes it freed.
func (m *Manager) expireCaches(cfg config.Trash) (int64, error) {
	var sites []string
	for _, site := range m.state.Sites() {
		sites = append(sites, string(site))
	}
	return trash.Expire(sites, trash.Limits{Keep: time.Duration(cfg.Keep), Budget: int64(cfg.Budget)}, m.discard)
}
