package checkpoint

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/store"
)

// A sandbox with files of its own takes its home and its caches with it, and no
// checkpoint has those. So they are saved beside the checkpoints, as tar archives
// in chunks. A workspace has one such set, which each saving replaces.
const (
	foldersKind = "folders"
	// homeName stands for the home directory among paths of the tree.
	homeName = "~"
)

// Folders says what to save.
type Folders struct {
	Home bool
	// Caches are paths in the tree.
	Caches []string
	// Rebuild says that other caches were left out, which set-up makes again.
	Rebuild bool
	// Partial says that the sandbox has more, which is not being saved.
	Partial bool
	// Expires, unless it is zero, is when [Collect] may delete them.
	Expires time.Time
}

// savedFolders is [Folders] as it is stored: add fields, and never change one.
type savedFolders struct {
	Home   tarball  `json:"home,omitzero"`
	Caches tarball  `json:"caches,omitzero"`
	Paths  [][]byte `json:"paths,omitempty"`
	// Whole means that all of the last sandbox's folders are here, and that no
	// sandbox has run since.
	Whole   bool      `json:"whole,omitempty"`
	Rebuild bool      `json:"rebuild,omitempty"`
	Expires time.Time `json:"expires,omitzero"`
}

type tarball struct {
	List  store.Digest           `json:"list"`
	Blobs map[store.Digest]int64 `json:"blobs"`
}

func (s savedFolders) put() (store.Change, error) { return putItem(foldersKind, foldersKind, s) }

// folders returns nothing for a workspace that has none, or whose folders have expired.
func (a Archive) folders(ctx context.Context) (saved savedFolders, _ error) {
	item, err := a.Store.Item(ctx, a.Key, foldersKind, foldersKind)
	if fault.Is(err, fault.NotFound) {
		return saved, nil
	} else if err != nil {
		return saved, err
	}
	if err := json.Unmarshal(item.Value, &saved); err != nil {
		return saved, fault.New(fault.Damaged, "the list of saved folders cannot be read: %w", err)
	}
	if !saved.Expires.IsZero() && time.Now().After(saved.Expires) {
		return savedFolders{}, nil
	}
	return saved, nil
}

// folderStore saves and unpacks a workspace's [Folders].
type folderStore struct {
	deps
	history *history
	saver   *saver
}

// part is one archive's worth of [Folders].
type part struct {
	root string
	// paths is empty for all of root.
	paths []string
	size  int64
	// filter, if set, makes what is stored of the archive.
	filter Filter
}

// Filter copies a tar archive, with changes.
type Filter func(out io.Writer, in io.Reader) error

// fitting returns the parts that the workspace's budget has room for, the home
// first, and names what is in the others.
func (s *folderStore) fitting(ctx context.Context, f Folders) (parts []part, unsaved []string, _ error) {
	w := s.workspace()
	var wanted []part
	if f.Home {
		wanted = append(wanted, part{root: w.Dir.Home()})
	}
	if len(f.Caches) > 0 {
		wanted = append(wanted, part{root: w.Root, paths: f.Caches})
	}
	room := int64(s.config.Limits.WorkspaceBudget) - s.history.presentSize()
	for _, p := range wanted {
		extent, err := wire.MeasureTree.Call(ctx, s.config.Guest, wire.MeasureRequest{Root: p.root, Paths: p.paths})
		switch p.size = max(extent.Bytes, 0); {
		case err != nil && !fault.Is(err, fault.Unsaved):
			return nil, nil, err
		case err == nil && p.size <= room:
			parts, room = append(parts, p), room-p.size
		case len(p.paths) == 0:
			unsaved = append(unsaved, homeName)
		default:
			unsaved = append(unsaved, p.paths...)
		}
	}
	return parts, unsaved, nil
}

// CheckFolders names what [Log.SaveFolders] could not save. It stores nothing.
func (l *Log) CheckFolders(ctx context.Context, f Folders) (unsaved []string, _ error) {
	return locked(ctx, l, func() ([]string, error) {
		_, unsaved, err := l.folders.fitting(ctx, f)
		return unsaved, err
	})
}

// SaveFolders saves what there is room for and names the rest. No process may be
// running.
func (l *Log) SaveFolders(ctx context.Context, f Folders) (unsaved []string, _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.begin(ctx); err != nil {
		return nil, err
	}
	parts, unsaved, err := l.folders.fitting(ctx, f)
	if err != nil {
		return nil, err
	}
	saved := savedFolders{Whole: len(unsaved) == 0 && !f.Partial, Rebuild: f.Rebuild, Expires: f.Expires}
	if slices.Contains(unsaved, homeName) { // an older home is better than none
		earlier, _ := l.archive.folders(ctx)
		saved.Home = earlier.Home
	}
	for _, p := range parts {
		stored, err := l.folders.savePart(ctx, p)
		if err != nil {
			return nil, err
		}
		if len(p.paths) == 0 {
			saved.Home = stored
		} else {
			saved.Caches, saved.Paths = stored, convert[[]byte](p.paths)
		}
	}
	item, err := saved.put()
	if err != nil {
		return nil, err
	}
	return unsaved, l.config.Lease.Apply(ctx, []store.Change{item})
}

func (s *folderStore) savePart(ctx context.Context, p part) (tarball, error) {
	archive, err := s.config.Guest.Files(p.root).Tar(ctx, ".", p.paths...)
	if err != nil {
		return tarball{}, err
	}
	defer archive.Close()
	var content io.Reader = archive
	if p.filter != nil {
		filtered, out := io.Pipe()
		var filtering sync.WaitGroup
		filtering.Go(func() { out.CloseWithError(p.filter(out, io.LimitReader(archive, 2*p.size+reserve))) })
		defer filtering.Wait()
		defer filtered.Close()
		content = filtered
	}
	stored, err := s.archive.putChunks(ctx, content, nil, p.size+reserve)
	if stored.added >= countEvery { // the set that this replaces may be as large
		s.config.Reclaim()
	}
	return tarball{List: stored.list, Blobs: stored.blobs}, err
}

// Unpacked is what [Log.UnpackFolders] did.
type Unpacked struct {
	// Caches are the paths that are back.
	Caches []string
	// Whole is true if the sandbox has all that the last one had, but for what
	// Rebuild says that set-up has to make again.
	Whole, Rebuild bool
	// Spent has to be written before the sandbox is used. It drops the saved caches,
	// and keeps the home in case the sandbox is lost before it is saved again.
	Spent store.Change
}

// UnpackFolders gives a new sandbox the saved folders, after [Log.Apply]. One
// that is damaged is left out, with a note. Repeating it finishes it.
func (l *Log) UnpackFolders(ctx context.Context) (done Unpacked, _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.begin(ctx); err != nil {
		return done, err
	}
	saved, err := l.archive.folders(ctx)
	if err != nil && !fault.Is(err, fault.Damaged) {
		return done, err
	}
	w := l.workspace()
	home, err := l.folders.unpack(ctx, saved.Home, w.Dir.Home(), nil)
	if err != nil {
		return done, err
	}
	done.Whole, done.Rebuild = saved.Whole && home, saved.Rebuild
	if saved.Whole && len(saved.Paths) > 0 {
		done.Caches, err = l.folders.unpackCaches(ctx, saved)
		if err != nil {
			return done, err
		}
		done.Whole = done.Whole && len(done.Caches) > 0
	}
	done.Spent, err = savedFolders{Home: saved.Home}.put()
	return done, err
}

// HasRemovedFolders reports whether a removal saved caches that are still to be
// unpacked.
func (a Archive) HasRemovedFolders(ctx context.Context) bool {
	saved, _ := a.folders(ctx) // what cannot be read cannot be unpacked
	return !saved.Expires.IsZero() && len(saved.Paths) > 0
}

func (s *folderStore) unpackCaches(ctx context.Context, saved savedFolders) ([]string, error) {
	paths := convert[string](saved.Paths)
	ok, err := s.unpack(ctx, saved.Caches, s.workspace().Root, paths)
	if !ok {
		return nil, err
	}
	_, err = s.saver.take(ctx, header{Kind: api.CheckpointCreated, Step: Revived}, takeOptions{walk: true})
	return paths, err
}

// unpack replaces some paths beneath root, once the whole archive has been found
// sound. It reports whether it has.
func (s *folderStore) unpack(ctx context.Context, t tarball, root string, paths []string) (bool, error) {
	if t.List == "" {
		return false, nil
	}
	err := s.archive.verify(ctx, slices.Collect(maps.Keys(t.Blobs))...)
	if fault.Is(err, fault.Damaged) {
		caller.Note(ctx, "what was saved of %s outside checkpoints is damaged, and was left out: %v", root, err)
		return false, nil
	} else if err != nil {
		return false, err
	}
	archive, err := s.archive.openChunks(ctx, t.List)
	if err != nil {
		return false, err
	}
	defer archive.Close()
	files := s.config.Guest.Files(root)
	for _, path := range paths {
		if err := files.RemoveAll(ctx, path); err != nil {
			return false, err
		}
	}
	err = files.Untar(ctx, ".", archive)
	return err == nil, err
}

// convert is for paths, which are stored as bytes because JSON would mangle a string that is not UTF-8.
func convert[To, From string | []byte](paths []From) (converted []To) {
	for _, path := range paths {
		converted = append(converted, To(path))
	}
	return converted
}
