package live

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/base/tarball"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/prepare/readiness"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/store"
)

// remoteTree is the sandbox's own copy of the files, and the only one that changes.
// The host's stays as it was created, and an empty sandbox is populated from that
// and the last checkpoint.
type remoteTree struct {
	ws *Workspace

	// These say which caches berth can produce again: those that the
	// sandbox's first set-up left, for as long as nothing in any of them changes.
	mu sync.Mutex
	// used is true once anything but the contract has run.
	used bool
	// unpacked came from the store, and made from the host's tree or from set-up.
	unpacked, made []string
	// changed is when the last of made was written.
	changed int64
}

// markName names a random mark that the sandbox and the store both get at the end
// of populating. Without it the sandbox was populated half-way, or is out of date.
const markName = "filled"

func (*remoteTree) Shared() bool                      { return false }
func (*remoteTree) SaveForStop(context.Context) error { return nil }
func (*remoteTree) afterFirstSetUp()                  {}
func (*remoteTree) afterStep(context.Context)         {}

func (t *remoteTree) beforeClose(ctx context.Context, mode provider.Mode) error {
	t.ws.windDown(ctx, mode)
	t.ws.trySavingConversations(ctx)
	return nil
}

func (t *remoteTree) populate(ctx context.Context) error {
	w := t.ws.Record()
	marked, err := t.hasMark(ctx)
	if err != nil {
		return err
	}
	if marked {
		t.used = true // by the sandboxes before this one
		return t.forgetSidecars(ctx)
	}
	caller.Status(ctx, "sending the files of %s", w.Name)
	if err := t.sendTree(ctx); err != nil {
		return fmt.Errorf("the files of %s could not be sent to its sandbox: %w", w.Name, err)
	}
	mark := []byte(rand.Text())
	changes := []store.Change{{Item: store.Item{Kind: markName, Name: markName, Value: mark}}}
	var events []api.Event
	if w.State == api.Provisioning {
		if !w.Scratch {
			caller.Note(ctx, "the files are in the sandbox; the tree on this machine stays as it was created")
		}
		if err := os.WriteFile(t.sentFile(), nil, 0o600); err != nil {
			return err
		}
	} else {
		spent, event, err := t.refill(ctx)
		if err != nil {
			return fmt.Errorf("%s could not be brought back from its last checkpoint: %w", w.Name, err)
		}
		changes, events = append(changes, spent), append(events, event)
	}
	if err := t.ws.Checkpoints.UnpackConversations(ctx); err != nil {
		return fmt.Errorf("the conversations of %s could not be brought back: %w", w.Name, err)
	}
	if err := t.ws.Lease.Apply(ctx, changes, events...); err != nil {
		return err
	}
	_, err = t.ws.Guest.Files(string(w.Dir)).Write(ctx, markName, 0o400, bytes.NewReader(mark))
	return err
}

func (t *remoteTree) hasMark(ctx context.Context) (bool, error) {
	item, err := t.ws.Lease.Store().Item(ctx, t.ws.Lease.Key(), markName, markName)
	var file io.ReadCloser
	if err == nil {
		_, file, err = t.ws.Guest.Files(string(t.ws.Record().Dir)).Open(ctx, markName, 0)
	}
	if fault.Is(err, fault.NotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer file.Close()
	mark, err := io.ReadAll(io.LimitReader(file, int64(len(item.Value))))
	return bytes.Equal(mark, item.Value), err
}

// sendTree replaces whatever trees the guest has with the host's.
func (t *remoteTree) sendTree(ctx context.Context) error {
	w := t.ws.Record()
	if w.Empty() {
		return clearDir(ctx, t.ws.Guest.Files(t.ws.root()))
	}
	files := t.ws.Guest.Files(string(w.Dir))
	if err := cmp.Or(files.RemoveAll(ctx, w.Dir.Work()), files.RemoveAll(ctx, w.Dir.Git())); err != nil {
		return err
	}
	now := time.Now()
	return sendFiles(ctx, w.Root, nil, files, w.Root, func(h *tar.Header) bool {
		// Saved caches keep their times, and may have been built from another
		// version of a source that has since been changed back.
		if w.State != api.Provisioning && !subpath.WithinAny(w.Carried, h.Name) {
			h.ModTime = now
		}
		return !t.isGitLink(filepath.Join(w.Root, h.Name))
	})
}

// clearDir leaves the directory itself, which may be a mount point.
func clearDir(ctx context.Context, dir wire.Files) error {
	entries, err := dir.List(ctx, ".")
	for i := 0; i < len(entries) && err == nil; i++ {
		err = dir.RemoveAll(ctx, entries[i].Name)
	}
	return err
}

// sendFiles copies the named paths in a host's directory, or all of it, to a
// directory of the guest's. Edit, which may be nil, acts as a [tarball.Edit].
func sendFiles(
	ctx context.Context, from string, names []string, guest wire.Files, to string, edit func(*tar.Header) bool,
) error {
	root, err := os.OpenRoot(from)
	if err != nil {
		return err
	}
	defer root.Close()
	read, write := io.Pipe()
	var packer sync.WaitGroup
	defer packer.Wait()
	defer read.Close()
	packer.Go(func() {
		write.CloseWithError(tarball.Pack(write, root, names, func(h *tar.Header, info fs.FileInfo) bool {
			h.Format = tar.FormatGNU // whole seconds, and so one header for each file
			// A volume that a group shares gives this bit to every directory.
			if info.IsDir() && info.Mode()&fs.ModeSetgid != 0 {
				h.Mode |= 0o2000
			}
			return edit == nil || edit(h)
		}))
	})
	return guest.Untar(ctx, to, read)
}

// isGitLink reports whether a path is a worktree's link to its git directory.
func (t *remoteTree) isGitLink(path string) bool {
	return filepath.Base(path) == ".git" &&
		slices.ContainsFunc(t.ws.opts.Worktrees, func(u git.Worktree) bool { return u.Tree == filepath.Dir(path) })
}

// refill takes a guest from the tree as it was created to the last checkpoint, and
// gives it the folders that were saved with that. What it returns has to be
// written with the mark.
func (t *remoteTree) refill(ctx context.Context) (spent store.Change, _ api.Event, _ error) {
	event := api.Event{Type: "workspace.refilled"}
	last, err := t.ws.Checkpoints.Archive().Latest(ctx)
	if err != nil {
		return spent, event, err
	}
	had, err := t.ws.Checkpoints.Caches(ctx)
	if err != nil {
		return spent, event, err
	}
	// A commit that the user has made on the host since then is taken in.
	last.States, err = t.ws.Git.Refill(ctx, last.States)
	if err != nil {
		return spent, event, err
	}
	if err := t.ws.Checkpoints.Apply(ctx, last); err != nil {
		return spent, event, err
	}
	back, err := t.ws.Checkpoints.UnpackFolders(ctx)
	if err != nil {
		return spent, event, err
	}
	t.unpacked, t.used = back.Caches, back.Whole && !back.Rebuild
	event.Attrs = map[string]string{"checkpoint": last.ID}
	if !back.Whole {
		lost := append([]string{"the latest changes to ~"}, without(had, back.Caches)...)
		event.Attrs["lost"] = listed(lost)
		caller.Note(ctx, "the sandbox of %s was lost, and with it %s; set-up runs again",
			t.ws.Record().Name, git.Few(lost))
	}
	if !back.Whole || back.Rebuild {
		t.ws.Contract.lapsed.Store(true)
		err = t.ws.Lease.Update(ctx, func(w *record.Workspace) { w.SetUp, w.Readiness = nil, nil })
	}
	return back.Spent, event, cmp.Or(err, t.forgetSidecars(ctx))
}

// forgetSidecars has the contract run again before the next command, because a
// new sandbox's sidecars start with no data.
func (t *remoteTree) forgetSidecars(ctx context.Context) error {
	if len(t.ws.spec.Sidecars) == 0 {
		return nil
	}
	t.ws.Contract.lapsed.Store(true)
	return readiness.ForgetData(ctx, t.ws.Home.Files)
}

// sentFile has the time at which the host's tree was first sent.
func (t *remoteTree) sentFile() string { return filepath.Join(t.ws.Record().Dir.Host(), "sent") }

// editedOnHost names the files that somebody has written in the host's tree,
// which neither the guest nor any checkpoint has.
func (t *remoteTree) editedOnHost() (names []string, _ error) {
	sent, err := os.Stat(t.sentFile())
	if err != nil {
		return nil, err
	}
	root := t.ws.Record().Root
	err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || t.isGitLink(path) {
			return err
		}
		info, err := entry.Info()
		if err == nil && info.ModTime().After(sent.ModTime()) {
			names = append(names, strings.TrimPrefix(path, root+"/")+", edited outside the sandbox")
		}
		return err
	})
	return names, err
}

func (t *remoteTree) moveIn(ctx context.Context, from, folder, worktree string) error {
	return sendFiles(ctx, from, []string{folder}, t.ws.Guest.Files(t.ws.Record().Root), worktree, nil)
}

func (t *remoteTree) SaveRemote(ctx context.Context) (unsaved []string, _ error) {
	if t.ws.Ended() {
		return nil, nil
	}
	c, err := t.ws.Checkpoints.Take(ctx, checkpoint.Options{Full: true, Live: t.ws.Busy()})
	if err != nil {
		return nil, err
	}
	if err := t.ws.recordHeads(ctx, c); err != nil {
		return nil, err
	}
	err = t.ws.Git.SaveForRefill(ctx)
	if fault.Is(err, fault.Unsaved) {
		return append(c.Unsaved, err.Error()), nil
	}
	return c.Unsaved, err
}
