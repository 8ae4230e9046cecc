package checkpoint

import (
	"context"
	"encoding/json"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/store"
)

// The parts of a home that hold agents' conversations are saved apart from the other
// [Folders]: while processes run, and for as long as the checkpoints are kept.
const conversationsName = "conversations"

// savedConversations is stored: add fields, and never change one.
type savedConversations struct {
	tarball
	Paths []string `json:"paths"`
	// Bytes and Changed are what the guest measured, to tell that nothing is new.
	Bytes   int64 `json:"bytes"`
	Changed int64 `json:"changed"`
}

func (a Archive) conversations(ctx context.Context) (saved savedConversations, _ error) {
	item, err := a.Store.Item(ctx, a.Key, foldersKind, conversationsName)
	if fault.Is(err, fault.NotFound) {
		return saved, nil
	} else if err != nil {
		return saved, err
	}
	if err := json.Unmarshal(item.Value, &saved); err != nil {
		return savedConversations{}, fault.New(fault.Damaged, "the list of saved conversations cannot be read: %w", err)
	}
	return saved, nil
}

// SaveConversations saves those of some paths in the home that exist, in place of what
// it saved before. It fails with unsaved if they are over the workspace's budget. It holds
// up no checkpoint, and its caller makes one call at a time.
func (l *Log) SaveConversations(ctx context.Context, paths []string, filter Filter) error {
	root := l.workspace().Dir.Home()
	home := l.config.Guest.Files(root)
	earlier, err := l.archive.conversations(ctx)
	if err != nil && !fault.Is(err, fault.Damaged) {
		return err
	}
	var saved savedConversations
	for _, path := range paths {
		// One by one, because a command may have made a link of any folder.
		found, err := home.Lstat(ctx, path)
		if err == nil && found[0].Exists {
			saved.Paths = append(saved.Paths, path)
		} else if ctx.Err() != nil || fault.Is(err, fault.OutcomeUnknown) {
			return err
		}
	}
	if len(saved.Paths) == 0 {
		return nil
	}
	extent, err := wire.MeasureTree.Call(ctx, l.config.Guest, wire.MeasureRequest{Root: root, Paths: saved.Paths})
	if err != nil || extent.Bytes == earlier.Bytes && extent.Changed == earlier.Changed {
		return err
	}
	if extent.Bytes > int64(l.config.Limits.WorkspaceBudget) {
		return fault.New(fault.Unsaved, "the agents' conversations are over checkpoints.workspace_budget")
	}
	saved.Bytes, saved.Changed = max(extent.Bytes, 0), extent.Changed
	saved.tarball, err = l.folders.savePart(ctx,
		part{root: root, paths: saved.Paths, size: saved.Bytes, filter: filter})
	if err != nil {
		return err
	}
	item, err := putItem(foldersKind, conversationsName, saved)
	if err != nil {
		return err
	}
	return l.config.Lease.Apply(ctx, []store.Change{item})
}

// UnpackConversations gives a new sandbox what [Log.SaveConversations] saved, in place of
// what its home has there. Damage is only noted. Repeating it finishes it.
func (l *Log) UnpackConversations(ctx context.Context) error {
	saved, err := l.archive.conversations(ctx)
	if err != nil && !fault.Is(err, fault.Damaged) {
		return err
	}
	_, err = l.folders.unpack(ctx, saved.tarball, l.workspace().Dir.Home(), saved.Paths)
	return err
}
