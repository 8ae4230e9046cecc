// Package look reads a workspace without changing it.
package look

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/guest"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/fileops"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/store"
)

// View is the one way to look at a workspace. It starts no sandbox and no
// service, makes no checkpoint and needs no valid settings.
//
// While the workspace is live, its guest answers. Otherwise its files are read
// on the host or, if they are kept elsewhere, from its last checkpoint.
type View struct {
	Record record.Workspace
	// Live is nil unless the workspace is live.
	Live *live.Workspace

	m       *workspace.Manager
	release func()
	// reader stands in for the guest, once it has been asked for.
	reader *wire.Client
}

// Open returns a view, which the caller must close. It fails with busy while
// another process has the workspace, since only that one knows its state.
func Open(ctx context.Context, m *workspace.Manager, key store.Key) (*View, error) {
	s, err := m.EnterWith(ctx, key, m.Settings.LastValid())
	if err != nil {
		return nil, err
	}
	v, err := viewOf(ctx, s)
	if err == nil && v.Live == nil && v.Record.Handover != nil {
		// Its sandbox runs, and only an owner can look into that.
		s.Leave()
		s, err = m.HoldWith(ctx, key, m.Settings.LastValid())
		if err != nil {
			return nil, err
		}
		v, err = viewOf(ctx, s)
	}
	if err != nil {
		s.Leave()
		return nil, err
	}
	v.release = s.Yield()
	return v, nil
}

func viewOf(ctx context.Context, s *workspace.Slot) (*View, error) {
	m := s.Manager
	if ws := s.Live(); ws != nil {
		return &View{m: m, Record: ws.Record(), Live: ws}, nil
	}
	w, err := m.Records.Get(ctx, s.Key)
	if err != nil {
		return nil, err
	}
	return &View{m: m, Record: w}, cmp.Or(m.Holder.CheckFree(w.Record), w.Usable())
}

// Close lets a live workspace go idle again.
func (v *View) Close() {
	if v.reader != nil {
		_ = v.reader.Close() // it is a pipe within this process
	}
	v.release()
}

// Processes are the live workspace's or, if it is not live, those of its earlier
// sandboxes.
func (v *View) Processes(ctx context.Context) (*process.Supervisor, error) {
	if v.Live != nil {
		return v.Live.Processes, nil
	}
	return process.Stored(ctx, v.m.Store, v.Record.Key, v.Record.Dir.Output())
}

// Away reports that the files are in a sandbox that is not running, so that there
// is no [View.Guest].
func (v *View) Away() bool { return v.Live == nil && !v.m.Capabilities(v.Record).SharedFiles }

// Capabilities says what can be done with the workspace. Without its provider no
// sandbox can start, and only what has been saved can be read.
func (v *View) Capabilities() api.Capabilities {
	if _, runs := v.m.Providers[v.Record.Provider]; !runs {
		return api.Capabilities{Read: true, Export: true}
	}
	can := v.m.Capabilities(v.Record)
	return api.Capabilities{
		Read: true, Export: true, Write: true, Prepare: true, Tools: true, MaxUpload: fileops.MaxSize,
		SharedFiles: can.SharedFiles, HostPaths: can.Visitors,
	}
}

// Guest reads the files of a workspace that is not [View.Away].
func (v *View) Guest() (_ *wire.Client, err error) {
	if v.Live != nil {
		return v.Live.Guest, nil
	}
	if _, err := os.Lstat(v.Record.Root); errors.Is(err, fs.ErrNotExist) {
		return nil, v.Record.MissingTree(v.Record.Root)
	}
	if v.reader == nil {
		v.reader, err = guest.Reader(v.Record.Root, v.Record.RootInside())
	}
	return v.reader, err
}

// Log adds to the workspace's event log.
func (v *View) Log(ctx context.Context, events ...api.Event) error {
	return v.m.Log(ctx, v.Record.Key, events...)
}
