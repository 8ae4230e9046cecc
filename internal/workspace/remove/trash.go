package remove

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/checkpoint/trash"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/config/profile"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/prepare/readiness"
	"github.com/berth/berth/internal/prepare/spare"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/login"
)

// skippedCaches returns the folders of a saved workspace that its checkpoint
// skips, relative to its root.
func skippedCaches(ctx context.Context, s *workspace.Slot) ([]string, error) {
	if ws := s.Live(); ws != nil {
		return ws.Checkpoints.Caches(ctx)
	}
	w := s.Lease.Record()
	if _, err := os.Lstat(w.Root); err != nil || w.Saved == "" {
		return nil, nil
	}
	saved, err := s.Manager.Archive(s.Key).Get(ctx, w.Saved)
	if err != nil {
		return nil, err
	}
	return saved.Caches(ctx)
}

// fillBin renames into the trash what a removal would otherwise lose: the home,
// and what berth did not put into the given caches. The sandbox is gone.
func fillBin(ctx context.Context, m *workspace.Manager, w record.Workspace, cfg config.Config, caches []string) error {
	bin := m.Dirs.Bin(w)
	if !m.Capabilities(w).SharedFiles || bin.Filled() {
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
		if name, ok := workspace.InTree(w, f); ok {
			caches = append(caches, name)
		}
	}
	changed := changedCaches(w, caches)
	if len(changed) > 0 {
		m.Spares.TakeWatcher(w.Dir).Close() // its watches would follow the folders
	}
	if err := login.ScrubHome(ctx, w.Dir.Home(), profile.OpencodeDatabase()); err != nil {
		return err
	}
	home, err := trash.Home(w.Dir, notToKeep(m, w, cfg))
	if err != nil {
		return err
	}
	if err := bin.Fill(append(changed, home...)); err != nil {
		return err
	}
	m.Later("expire caches in the trash", func() error {
		_, err := m.Dirs.ExpireCaches(cfg.Trash)
		return err
	})
	return nil
}

func changedCaches(w record.Workspace, caches []string) (folders []trash.Folder) {
	if !w.Owned || len(caches) == 0 {
		return nil
	}
	manifest := spare.ReadManifest(w.Dir)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(caches))) {
		path := filepath.Join(w.Root, name)
		released := slices.ContainsFunc(w.Repos, func(r record.Repo) bool {
			return slices.Contains(w.Intent.Keep, r.ID) && subpath.Within(r.Path, path)
		})
		if _, err := os.Lstat(path); released || os.IsNotExist(err) {
			continue
		}
		f := trash.Folder{Path: strings.TrimPrefix(path, string(w.Dir)+"/")}
		f.Moved, f.Deleted = manifest.Changes(f.Path)
		if len(f.Moved)+len(f.Deleted) > 0 {
			folders = append(folders, f)
		}
	}
	return folders
}

// notToKeep names the files of a home that must not outlast its sandbox: logins
// that a crash kept berth from taking back, and the mark that sidecars have data.
func notToKeep(m *workspace.Manager, w record.Workspace, cfg config.Config) (names []string) {
	for _, name := range append(slices.Collect(maps.Keys(cfg.Run)), profile.Names()...) {
		p, _ := cfg.Run.Profile(name)
		for _, file := range p.Login {
			names = append(names, profile.Inside(file))
		}
	}
	if m.Capabilities(w).Images && len(readiness.Sidecars(w.Contract)) > 0 {
		names = append(names, readiness.ClonedMarker)
	}
	return names
}

// trashed lists what a removed workspace has in the trash.
func trashed(s *workspace.Slot) (list []api.Trashed) {
	w := s.Lease.Record()
	folders, since, err := s.Manager.Dirs.Bin(w).List()
	s.Warn("list the trash", err)
	for _, f := range folders {
		path := filepath.Join(string(w.Dir), f.Path)
		t := api.Trashed{Path: "$TMPDIR"}
		if name, ok := workspace.InTree(w, f); ok {
			t.Path = name
		} else if name, ok := strings.CutPrefix(path, w.Dir.Home()+"/"); ok {
			t.Path = "~/" + name
		}
		if !utf8.ValidString(t.Path) {
			t.Path = git.Quote(t.Path)
		}
		if !f.Lasting {
			t.Until = since.Add(time.Duration(s.Config.Trash.Keep))
		}
		list = append(list, t)
	}
	return list
}
