package live

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/berth/berth/internal/checkpoint"
)

// Peek hands use the present as [checkpoint.Log.Peek] has it. It takes no permit,
// so it neither waits for a command nor splits one for undo.
func (o *Workspace) Peek(ctx context.Context, use func(checkpoint.Checkpoint) error) error {
	leave, err := o.admit()
	if err != nil {
		return err
	}
	defer leave()
	for _, r := range o.Record().Repos {
		if _, err := os.Lstat(r.Path); errors.Is(err, fs.ErrNotExist) {
			return o.Record().MissingTree(r.Path)
		}
	}
	present, err := o.checkpoints.Peek(ctx, o.processes.Running() > 0)
	if err != nil {
		return err
	}
	return use(present)
}
