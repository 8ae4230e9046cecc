package live

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/berth/berth/internal/checkpoint/trash"
	"github.com/berth/berth/internal/prepare/spare"
	"github.com/berth/berth/provider"
)

// Tree is all that depends on where the workspace's files are. The provider's
// capabilities choose one of three:
//
//   - A shared tree is the host's own, which the sandbox works on.
//   - A remote tree is a copy in the sandbox, which outlasts a stop.
//   - An ephemeral tree is a remote one that is deleted with its sandbox.
type Tree interface {
	// Shared reports whether the host has the files.
	Shared() bool
	// SaveRemote takes a full checkpoint of files that only the sandbox has, even
	// if the host's tree is gone, and names what that cannot hold.
	SaveRemote(ctx context.Context) (unsaved []string, _ error)
	// SaveForStop ends the processes and saves all that a stop would delete, if
	// it would delete anything. The workspace is then to be closed. After a failure
	// it goes on as before, and one that can be foreseen has ended no process.
	SaveForStop(ctx context.Context) error
	// KeepCaches saves the caches that a removal cannot move to the trash. It
	// follows [Workspace.SaveForRemoval].
	KeepCaches(ctx context.Context) error

	// populate gives a new sandbox the files, unless it has them.
	populate(ctx context.Context) error
	// moveIn takes a folder from beneath a host's directory into a worktree.
	moveIn(ctx context.Context, from, folder, worktree string) error
	// reviveCaches brings back what KeepCaches saved.
	reviveCaches(ctx context.Context) error
	// editedOnHost names files in the host's tree that no checkpoint can have.
	editedOnHost() ([]string, error)
	// beforeClose ends the processes. It fails only if closing would lose work.
	beforeClose(ctx context.Context, mode provider.Mode) error

	// These keep track of which files berth could produce again.
	handed() handedTree
	noteUse()
	afterFirstSetUp()
	afterReady(ctx context.Context)
	afterStep(ctx context.Context)
}

// newTree follows provisioning, so that it has the capabilities that the provider
// had when it made the sandbox.
func newTree(ws *Workspace) Tree {
	switch can := ws.opts.Provider.Capabilities(); {
	case can.SharedFiles:
		return sharedTree{ws}
	case can.Ephemeral:
		return &ephemeralTree{remoteTree: remoteTree{ws: ws}}
	default:
		return &remoteTree{ws: ws}
	}
}

// sharedTree has little to do: its files stay on the host whatever becomes of the
// sandbox, and a removal moves its caches to the trash.
type sharedTree struct{ ws *Workspace }

func (sharedTree) Shared() bool                                 { return true }
func (sharedTree) SaveRemote(context.Context) ([]string, error) { return nil, nil }
func (sharedTree) SaveForStop(context.Context) error            { return nil }
func (sharedTree) KeepCaches(context.Context) error             { return nil }
func (sharedTree) populate(context.Context) error               { return nil }
func (sharedTree) reviveCaches(context.Context) error           { return nil }
func (sharedTree) editedOnHost() ([]string, error)              { return nil, nil }
func (sharedTree) noteUse()                                     {}
func (sharedTree) afterReady(context.Context)                   {}
func (sharedTree) afterStep(context.Context)                    {}

func (sharedTree) moveIn(_ context.Context, from, folder, worktree string) error {
	return trash.MoveIn(filepath.Join(from, folder), worktree, folder)
}

func (t sharedTree) beforeClose(ctx context.Context, mode provider.Mode) error {
	t.ws.windDown(ctx, mode)
	return nil
}

// afterFirstSetUp lists the outputs of set-up in the tree's manifest, so that a
// removal need not keep them in the trash.
func (t sharedTree) afterFirstSetUp() {
	w := t.ws.Record()
	var folders []string
	for i, step := range w.Contract.Setup {
		if !step.Cacheable() || i >= len(w.SetUp) || w.SetUp[i] == "" {
			continue
		}
		for _, glob := range step.Outputs {
			// A glob that spans folders would take a walk through all of them.
			if !strings.Contains(glob, "**") {
				found, _ := filepath.Glob(filepath.Join(w.Repos[0].Path, glob))
				folders = append(folders, found...)
			}
		}
	}
	spare.AddToManifest(w.Dir, folders)
}
