package private

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/berth/berth/internal/base/atomicfile"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/tree/gitdir"
)

// syncState is what a worktree's syncs remember. Losing it costs time and at worst a
// needless note, never work: both sides are then compared with the worktree's base.
type syncState struct {
	// Inside and Host are each side as it was last read in full.
	Inside side `json:"inside"`
	Host   side `json:"host"`
	// Agreed is the last content of the host's that the inside has taken in.
	Agreed    content  `json:"agreed"`
	Sources   sources  `json:"sources"`
	Mirror    mirrored `json:"mirror"`
	SavedRefs refsCopy `json:"shelved"`
	// Hooks is the stamp of the hooks that the private directory was last given.
	Hooks string `json:"hooks,omitempty"`
	// Outside is the last commit that was added to [outsidePin].
	Outside string `json:"outside,omitempty"`
	// Repairing is the damage that has not all been repaired yet.
	Repairing gitdir.Damage `json:"mending,omitempty"`
	// Lender is the common directory that the private one is known to borrow from.
	Lender string `json:"lender,omitempty"`
	// Obstacle is why the last sync could not move everything. The user has been told.
	Obstacle string `json:"said,omitempty"`
	// Reowned means that the inside's index has been through [sandboxSide.reown].
	Reowned bool `json:"reowned,omitempty"`
	// HeldFor is the hook for which the host's index is locked, once the user has
	// been told.
	HeldFor string `json:"held_for,omitempty"`
}

type side struct {
	Look  gitdir.Look `json:"look"`
	State git.State   `json:"state"`
}

// content is the part of a state that both sides share.
type content struct {
	Commit string `json:"commit,omitempty"`
	staged
}

type staged struct {
	Index string `json:"index,omitempty"`
	Extra string `json:"extra,omitempty"`
}

func contentOf(s git.State) content {
	return content{Commit: s.Commit, staged: staged{Index: s.Index, Extra: s.IndexExtra}}
}

func (c content) in(s git.State) git.State {
	s.Commit, s.Index, s.IndexExtra = c.Commit, c.Index, c.Extra
	return s
}

// seedPath is where [Init] leaves the first sync state of a new private directory,
// which replaces that of any earlier tree.
func seedPath(w git.Worktree) string {
	return filepath.Join(w.Admin, gitdir.Scratch, "first-ledger.json")
}

// file names something of the worktree's in the syncer's directory.
func (w *worktree) file(suffix string) string {
	return filepath.Join(w.config.Dir, fmt.Sprintf("%.8x.%s", sha256.Sum256([]byte(w.Rel)), suffix))
}

func (s *syncState) read(path string) bool {
	data, err := os.ReadFile(path)
	return err == nil && json.Unmarshal(data, s) == nil && s.Inside.State.Worktree != ""
}

// save writes the sync state if it has changed.
func (w *worktree) save() error { return w.saveAs(w.file("json")) }

func (w *worktree) saveAs(path string) error {
	data, err := json.Marshal(&w.syncState)
	if err != nil || bytes.Equal(data, w.written) {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	err = atomicfile.Write(path, data, atomicfile.Options{Perm: 0o600})
	if err == nil {
		w.written = data
	}
	return err
}

func (w *worktree) load(ctx context.Context) error {
	if w.read(seedPath(w.Worktree)) {
		if err := w.save(); err != nil {
			return err
		}
		if err := os.Remove(seedPath(w.Worktree)); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	if w.read(w.file("json")) {
		// Version 0.1 took a gitlink's hiding mark for content, so its digest may be off.
		for _, s := range []*side{&w.Inside, &w.Host} {
			if s.State.IndexExtra != "" {
				s.Look.IndexStamp = ""
			}
		}
		return nil
	}
	tree, err := w.TreeOfBase(ctx)
	if err != nil {
		return err
	}
	base := git.State{Worktree: w.Rel, Head: w.BranchRef(), Commit: w.Base, Index: tree}
	w.syncState = syncState{Inside: side{State: base}, Host: side{State: base}, Agreed: contentOf(base)}
	_, w.Sources, err = readSettings(ctx, w.Worktree)
	return err
}
