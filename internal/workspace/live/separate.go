package live

import (
	"archive/tar"
	"bufio"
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

	"github.com/berth/berth/internal/base/subpath"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/prepare/readiness"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/store"
)

// A guest that does not share the host's files has the only tree that changes.
// The host's stays as it was created, and an empty place is filled from that and
// the last checkpoint.
//
// Each filling ends by giving the place and the store the same random mark, so
// a place that was filled half-way, or that missed a later filling, is known.
const markName = "filled"

func (o *Workspace) separate() bool { return !o.opts.Provider.Capabilities().SharedFiles }

// fill gives a guest with files of its own the workspace's, unless it has them.
func (o *Workspace) fill(ctx context.Context) error {
	if !o.separate() {
		return nil
	}
	o.ephemeral = o.opts.Provider.Capabilities().Ephemeral
	w := o.Record()
	if filled, err := o.filled(ctx); err != nil {
		return err
	} else if filled {
		o.origins.used = true // by the sandboxes before this one
		return o.forgetSidecars(ctx)
	}
	caller.Status(ctx, "sending the files of %s", w.Name)
	if err := o.sendTree(ctx); err != nil {
		return fmt.Errorf("the files of %s could not be sent to its sandbox: %w", w.Name, err)
	}
	mark := []byte(rand.Text())
	changes := []store.Change{{Item: store.Item{Kind: markName, Name: markName, Value: mark}}}
	var events []api.Event
	if w.State == api.Provisioning {
		caller.Note(ctx, "the files are in the sandbox; the tree on this machine stays as it was created")
		if err := os.WriteFile(o.sentFile(), nil, 0o600); err != nil {
			return err
		}
	} else {
		spent, event, err := o.refill(ctx)
		if err != nil {
			return fmt.Errorf("%s could not be brought back from its last checkpoint: %w", w.Name, err)
		}
		changes, events = append(changes, spent), append(events, event)
	}
	if err := o.opts.Lease.Apply(ctx, changes, events...); err != nil {
		return err
	}
	_, err := o.guest.Files(string(w.Dir)).Write(ctx, markName, 0o400, bytes.NewReader(mark))
	return err
}

func (o *Workspace) filled(ctx context.Context) (bool, error) {
	item, err := o.opts.Lease.Store().Item(ctx, o.opts.Lease.Key(), markName, markName)
	var file io.ReadCloser
	if err == nil {
		_, file, err = o.guest.Files(string(o.Record().Dir)).Open(ctx, markName, 0)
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
func (o *Workspace) sendTree(ctx context.Context) error {
	w := o.Record()
	files := o.guest.Files(string(w.Dir))
	if err := cmp.Or(files.RemoveAll(ctx, w.Dir.Work()), files.RemoveAll(ctx, w.Dir.Git())); err != nil {
		return err
	}
	now := time.Now()
	read, write := io.Pipe()
	var packer sync.WaitGroup
	defer packer.Wait()
	defer read.Close()
	packer.Go(func() {
		buffered := bufio.NewWriterSize(write, 256<<10)
		archive := tar.NewWriter(buffered)
		err := o.walkHostTree(func(name string, info fs.FileInfo) error {
			// Saved caches keep their times, and may have been built from another
			// version of a source that has since been changed back.
			if w.State != api.Provisioning && !subpath.WithinAny(w.Carried, name) {
				info = dated{info, now}
			}
			return pack(archive, w.Root, name, info)
		})
		write.CloseWithError(cmp.Or(err, archive.Close(), buffered.Flush()))
	})
	return files.Untar(ctx, w.Root, read)
}

// dated is a file with another modification time.
type dated struct {
	fs.FileInfo
	modified time.Time
}

func (d dated) ModTime() time.Time { return d.modified }

// walkHostTree visits all in the host's tree but its links to git directories.
func (o *Workspace) walkHostTree(visit func(name string, info fs.FileInfo) error) error {
	root := o.Record().Root
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == root {
			return err
		}
		if entry.Name() == ".git" && slices.ContainsFunc(o.opts.Worktrees, func(u git.Worktree) bool { return u.Tree == filepath.Dir(path) }) {
			return nil
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		return visit(strings.TrimPrefix(path, root+"/"), info)
	})
}

func pack(archive *tar.Writer, root, name string, info fs.FileInfo) (err error) {
	header := &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime(), Format: tar.FormatGNU}
	switch path := filepath.Join(root, name); info.Mode().Type() {
	case fs.ModeDir:
		// A volume that a group shares gives this bit to every directory.
		if header.Typeflag = tar.TypeDir; info.Mode()&fs.ModeSetgid != 0 {
			header.Mode |= 0o2000
		}
		return archive.WriteHeader(header)
	case fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = os.Readlink(path); err != nil {
			return err
		}
		return archive.WriteHeader(header)
	case 0:
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		header.Typeflag, header.Size = tar.TypeReg, info.Size()
		if err = archive.WriteHeader(header); err == nil {
			_, err = io.CopyN(archive, file, header.Size)
		}
		return err
	default:
		return nil
	}
}

// refill takes a guest from the tree as it was created to the last checkpoint, and
// gives it the folders that were saved with that. What it returns has to be
// written with the mark.
func (o *Workspace) refill(ctx context.Context) (spent store.Change, _ api.Event, _ error) {
	event := api.Event{Type: "workspace.refilled"}
	last, err := o.checkpoints.Archive().Latest(ctx)
	if err != nil {
		return spent, event, err
	}
	had, err := o.checkpoints.Caches(ctx)
	if err != nil {
		return spent, event, err
	}
	// A commit that the user has made on the host since then is taken in.
	if last.States, err = o.git.Refill(ctx, last.States); err != nil {
		return spent, event, err
	}
	if err := o.checkpoints.Apply(ctx, last); err != nil {
		return spent, event, err
	}
	back, err := o.checkpoints.UnpackFolders(ctx)
	if err != nil {
		return spent, event, err
	}
	o.origins.unpacked, o.origins.used = back.Caches, back.Whole && !back.Rebuild
	event.Attrs = map[string]string{"checkpoint": last.ID}
	if !back.Whole {
		lost := append([]string{"the latest changes to ~"}, without(had, back.Caches)...)
		event.Attrs["lost"] = listed(lost)
		caller.Note(ctx, "the sandbox of %s was lost, and with it %s; set-up runs again", o.Record().Name, git.Few(lost))
	}
	if !back.Whole || back.Rebuild {
		o.refilled = true
		err = o.opts.Lease.Update(ctx, func(w *record.Workspace) { w.SetUp, w.Readiness = nil, nil })
	}
	return back.Spent, event, cmp.Or(err, o.forgetSidecars(ctx))
}

// forgetSidecars makes the next command wait for data, as they start with none.
func (o *Workspace) forgetSidecars(ctx context.Context) error {
	if len(o.spec.Sidecars) == 0 {
		return nil
	}
	o.refilled = true
	return readiness.ForgetData(ctx, o.home())
}

// sentFile has the time at which the host's tree was first sent.
func (o *Workspace) sentFile() string { return filepath.Join(o.Record().Dir.Host(), "sent") }

// editedOnHost names the files that somebody has written in the host's tree,
// which neither the guest nor any checkpoint has.
func (o *Workspace) editedOnHost() (names []string, _ error) {
	if !o.separate() {
		return nil, nil
	}
	sent, err := os.Stat(o.sentFile())
	if err != nil {
		return nil, err
	}
	err = o.walkHostTree(func(name string, info fs.FileInfo) error {
		if !info.IsDir() && info.ModTime().After(sent.ModTime()) {
			names = append(names, name+", edited outside the sandbox")
		}
		return nil
	})
	return names, err
}

// noteExposed tells the caller, once for each, of the paths that only a place
// that keeps no files has.
func (o *Workspace) noteExposed(ctx context.Context) {
	if !o.ephemeral {
		return
	}
	var paths []string
	for _, s := range o.checkpoints.Skipped() {
		if s.Reason == "rebuildable" || s.Reason == "special" {
			continue
		}
		if _, said := o.exposed.LoadOrStore(s.Path, nil); !said {
			paths = append(paths, s.Path)
		}
	}
	if len(paths) > 0 {
		caller.Note(ctx, "checkpoints leave out %s: berth stop saves that, but losing the sandbox loses it", git.Few(paths))
	}
}
