package local

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/atomicfile"
	"github.com/berth/berth/internal/base/proc"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/provider/internal/hostfs"
)

// The entries of a workspace's provider directory.
const (
	stateFile   = "state.json"
	logFile     = "guest.log"
	stageDir    = "stage"
	spareTemp   = "tmp"
	cachesDir   = "caches"
	visitorsDir = "visitors"
)

// stateDir is a workspace's provider directory, locked, with what it records.
type stateDir struct {
	dir    string
	unlock func()
	record
}

// record is what must be undone after a crash. It is stored before each effect.
type record struct {
	Fence int64 `json:"fence"`
	// Boot tells whether the guests' process ids can still mean anything.
	Boot      string        `json:"boot,omitempty"`
	Guests    []guestRecord `json:"guests,omitempty"`
	Redirects []redirect    `json:"redirects,omitempty"`
	Cgroups   []string      `json:"cgroups,omitempty"`
}

func lockState(ctx context.Context, at provider.Place) (*stateDir, error) {
	unlock, err := hostfs.Lock(ctx, hostfs.StateDir(at))
	if err != nil {
		return nil, err
	}
	s := &stateDir{dir: hostfs.StateDir(at), unlock: unlock}
	data, err := os.ReadFile(s.path(stateFile))
	if err != nil && !os.IsNotExist(err) {
		s.unlock()
		return nil, err
	}
	// Only a power cut tears the file, and only when it names nothing that
	// outlasts one: see save.
	if json.Unmarshal(data, &s.record) != nil {
		s.record = record{}
	}
	if s.Fence > at.Fence {
		s.unlock()
		return nil, fault.New(fault.Fenced, "the workspace's sandbox has passed to a newer owner").
			WithHint("repeat the command")
	}
	s.Fence = at.Fence
	return s, nil
}

func (s *stateDir) path(name string) string { return filepath.Join(s.dir, name) }

func (s *stateDir) save() error {
	data, err := json.Marshal(s.record)
	if err != nil {
		return err
	}
	return atomicfile.Write(s.path(stateFile), data, atomicfile.Options{Perm: 0o666, Sync: len(s.Redirects) > 0})
}

// endGuests ends the workspace's guests and undoes what was done for them.
func (s *stateDir) endGuests(ctx context.Context) error {
	boot := proc.BootID()
	if len(s.Guests)+len(s.Redirects)+len(s.Cgroups) == 0 {
		s.Boot = boot
		return nil
	}
	if s.Boot != boot {
		// The machine went down under a guest, whose caches are never synced.
		if err := removeAll(s.path(cachesDir)); err != nil {
			return err
		}
		s.Guests = nil
	}
	for _, guest := range s.Guests {
		if err := guest.end(ctx); err != nil {
			return err
		}
	}
	for _, r := range s.Redirects {
		if err := r.undo(); err != nil {
			return err
		}
	}
	for _, dir := range s.Cgroups {
		_ = os.Remove(dir) // an empty cgroup that stays behind is used again
	}
	s.record = record{Fence: s.Fence, Boot: boot}
	return errors.Join(removeAll(s.path(visitorsDir)), s.save())
}

// removeAll also removes directories that forbid it, as those of Go's module
// cache and an overlay's work directory do.
func removeAll(path string) error {
	if err := os.RemoveAll(path); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	root, err := os.OpenRoot(path)
	if err != nil {
		return err
	}
	defer root.Close()
	_ = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = root.Chmod(name, 0o700)
		}
		return nil
	})
	return os.RemoveAll(path)
}
