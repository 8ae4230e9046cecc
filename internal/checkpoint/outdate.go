package checkpoint

import (
	"context"

	"github.com/berth/berth/store"
)

// OutdateFolders is for a sandbox that goes on after [Log.SaveFolders]. It does what
// [Unpacked.Spent] does.
func (l *Log) OutdateFolders(ctx context.Context) error {
	saved, _ := l.archive.folders(ctx) // what cannot be read is of no use either
	spent, err := savedFolders{Home: saved.Home}.put()
	if err != nil {
		return err
	}
	return l.config.Lease.Apply(ctx, []store.Change{spent})
}
