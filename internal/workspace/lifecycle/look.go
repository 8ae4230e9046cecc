package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/git/private"
	"github.com/berth/berth/internal/guest"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace/owner"
	"github.com/berth/berth/store"
)

// View is the one way to look at a workspace. It starts no sandbox and no
// service, makes no checkpoint and needs no valid settings.
//
// While the workspace is live, its guest answers. Otherwise its files are read
// on the host or, if they are kept elsewhere, from its last checkpoint.
type View struct {
	Record record.Workspace
	// Owner is nil unless the workspace is live.
	Owner *owner.Owner

	m       *Manager
	release func()
	// reader stands in for the guest, once it has been asked for.
	reader *wire.Client
}

// Look returns a view, which the caller must close. It fails with busy while
// another process has the workspace, since only that one knows its state.
func (m *Manager) Look(ctx context.Context, key store.Key) (*View, error) {
	s, err := m.enterWith(ctx, key, m.settings.LastValid())
	if err != nil {
		return nil, err
	}
	v, err := m.viewOf(ctx, s)
	if err != nil {
		m.leave(s)
		return nil, err
	}
	m.endTurn(s)
	v.release = sync.OnceFunc(func() { m.unuse(s) })
	return v, nil
}

func (m *Manager) viewOf(ctx context.Context, s *slot) (*View, error) {
	if o := s.owner.Load(); o != nil {
		return &View{m: m, Record: o.Record(), Owner: o}, nil
	}
	w, err := m.Get(ctx, s.key)
	if err != nil {
		return nil, err
	}
	return &View{m: m, Record: w}, cmp.Or(m.holder.CheckFree(w.Record), usable(w))
}

// Close lets a live workspace go idle again.
func (v *View) Close() {
	if v.reader != nil {
		_ = v.reader.Close() // it is a pipe within this process
	}
	v.release()
}

// Processes are the live workspace's or, if it is not live, those that were lost
// with its last sandbox.
func (v *View) Processes(ctx context.Context) (*process.Supervisor, error) {
	if v.Owner != nil {
		return v.Owner.Processes(), nil
	}
	return process.Lost(ctx, v.m.store, v.Record.Key)
}

// Away reports that the tree cannot be reached, so that there is no [View.Guest].
func (v *View) Away() bool {
	p, known := v.m.providers[v.Record.Provider]
	return v.Owner == nil && (!known || !p.Capabilities().SharedFiles)
}

// Guest reads the files of a workspace that is not [View.Away].
func (v *View) Guest() (_ *wire.Client, err error) {
	if v.Owner != nil {
		return v.Owner.Guest(), nil
	}
	if _, err := os.Lstat(v.Record.Root); errors.Is(err, fs.ErrNotExist) {
		return nil, v.Record.MissingTree(v.Record.Root)
	}
	if v.reader == nil {
		v.reader, err = guest.Reader(v.Record.Root)
	}
	return v.reader, err
}

// fileSource is a guest's files or a checkpoint's.
type fileSource interface {
	List(ctx context.Context, dir string) ([]wire.FileInfo, error)
	Open(ctx context.Context, path string, offset int64) (wire.FileInfo, io.ReadCloser, error)
}

func (v *View) files(ctx context.Context) (fileSource, error) {
	if v.Away() {
		return v.m.Archive(v.Record.Key).LatestFiles(ctx, v.Record)
	}
	g, err := v.Guest()
	if err != nil {
		return nil, err
	}
	return g.Files(v.Record.Root), nil
}

// ListFiles lists a directory.
func (v *View) ListFiles(ctx context.Context, dir string) (api.FileList, error) {
	files, err := v.files(ctx)
	if err != nil {
		return api.FileList{}, err
	}
	entries, err := files.List(ctx, cmp.Or(dir, "."))
	list := api.FileList{Files: make([]api.File, len(entries))}
	for i, entry := range entries {
		list.Files[i] = entry.Describe()
	}
	return list, err
}

// ReadFile streams a file.
func (v *View) ReadFile(ctx context.Context, name string, out io.Writer) (api.File, error) {
	files, err := v.files(ctx)
	if err != nil {
		return api.File{}, err
	}
	info, content, err := files.Open(ctx, cmp.Or(name, "."), 0)
	if err != nil {
		return api.File{}, err
	}
	defer content.Close()
	info.Size, err = io.Copy(out, content)
	return info.Describe(), err
}

// Log adds to the workspace's event log.
func (v *View) Log(ctx context.Context, events ...api.Event) error {
	if v.Owner != nil {
		return v.Owner.Lease().Log(ctx, events...)
	}
	s, err := v.m.holdWith(ctx, v.Record.Key, v.m.settings.LastValid())
	if err != nil {
		return err
	}
	defer v.m.leave(s)
	return s.lease.Log(ctx, events...)
}

// Keep holds a workspace's lease until release is called, and starts nothing.
// The other replicas of a fleet send the workspace's requests here meanwhile.
func (m *Manager) Keep(ctx context.Context, key store.Key) (release func(), err error) {
	s, err := m.holdWith(ctx, key, m.settings.LastValid())
	if err != nil {
		return nil, err
	}
	if err := usable(s.lease.Record()); err != nil {
		m.leave(s)
		return nil, err
	}
	s.kept++
	m.endTurn(s)
	return sync.OnceFunc(func() {
		s.turn <- struct{}{}
		s.kept--
		m.leave(s)
	}), nil
}

// errNeedsSandbox says that only the workspace's guest can tell how it stands.
var errNeedsSandbox = errors.New("the sandbox was lost during a command")

// peek hands use the present as a checkpoint would have it, without storing one.
// That can be read from only until use returns.
func (m *Manager) peek(ctx context.Context, key store.Key, use func(checkpoint.Checkpoint) error) error {
	s, err := m.holdWith(ctx, key, m.settings.LastValid())
	if err != nil {
		return err
	}
	v, err := m.viewOf(ctx, s)
	if err == nil && v.Owner != nil {
		m.endTurn(s)
		defer m.unuse(s)
		return v.Owner.Peek(ctx, use)
	}
	// The turn and the lease keep a sandbox from starting while the host scans.
	defer m.leave(s)
	if err != nil {
		return err
	}
	present, err := v.peekOnHost(ctx, s)
	if err != nil {
		return err
	}
	return use(present)
}

// savedAlready returns the last checkpoint of a workspace that is not live, if
// that is known to hold all of its work.
func (m *Manager) savedAlready(ctx context.Context, key store.Key) (last checkpoint.Checkpoint, whole bool) {
	if m.live(key) != nil {
		return last, false
	}
	err := m.peek(ctx, key, func(present checkpoint.Checkpoint) error {
		last = present
		return nil
	})
	return last, err == nil && last.Stored()
}

func (v *View) peekOnHost(ctx context.Context, s *slot) (none checkpoint.Checkpoint, _ error) {
	w := v.Record
	for _, r := range w.Repos {
		status, err := worktreeOf(w, r).Inspect(ctx)
		if err != nil {
			return none, err
		}
		if problem := misplaced(w, r, status); problem != nil {
			return none, problem
		}
	}
	syncer, err := private.Open(ctx, private.Config{Worktrees: w.Worktrees, Dir: w.Dir.Host(), SeparateFiles: v.Away()})
	if err != nil {
		return none, err
	}
	if v.Away() || syncer.Unsynced() {
		lost, err := v.Processes(ctx)
		if err != nil {
			return none, err
		}
		if len(lost.List()) > 0 {
			return none, errNeedsSandbox
		}
	}
	states, err := syncer.Peek(ctx)
	if err != nil {
		return none, err
	}
	present, err := checkpoint.PeekOnHost(ctx, checkpoint.Config{
		Lease: s.lease, Blobs: v.m.blobs, Limits: s.config.Checkpoints, Rebuildable: w.Contract.Outputs(w.Repos[0].Rel),
	}, states, !v.Away())
	present.Unsaved = append(present.Unsaved, syncer.Obstacles()...)
	return present, err
}
