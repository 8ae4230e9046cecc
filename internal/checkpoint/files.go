package checkpoint

import (
	"context"
	"io"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/tree/scan"
)

// Files reads a checkpoint as [wire.Files] reads a tree, for a workspace whose
// tree is out of reach. Every file has the checkpoint's time.
type Files struct {
	archive   Archive
	workspace record.Workspace
	tree      manifest
	taken     time.Time
}

// LatestFiles returns the files of the latest checkpoint.
func (a Archive) LatestFiles(ctx context.Context, w record.Workspace) (Files, error) {
	c, err := a.Latest(ctx)
	if err != nil {
		return Files{}, err
	}
	tree, extra, err := c.contents(ctx, nil, nil)
	if err != nil {
		return Files{}, err
	}
	tree.apply(extra)
	return Files{archive: a, workspace: w, tree: tree, taken: c.header.Time}, nil
}

// List describes a directory's entries, sorted by name.
func (f Files) List(_ context.Context, dir string) ([]wire.FileInfo, error) {
	at, v, err := f.resolve(dir, false)
	if err != nil {
		return nil, err
	}
	if v.Kind != scan.Dir {
		return nil, fault.New(fault.Invalid, "%s: %w", dir, syscall.ENOTDIR)
	}
	paths := slices.Collect(maps.Keys(f.tree.differs))
	for _, r := range f.tree.base.records() {
		paths = append(paths, r.Path)
	}
	paths = slices.DeleteFunc(paths, func(p string) bool {
		return scan.Parent(p) != at || f.tree.at(p).Kind == scan.Absent
	})
	slices.Sort(paths)
	var infos []wire.FileInfo
	for _, p := range slices.Compact(paths) {
		infos = append(infos, f.describe(path.Base(p), f.tree.at(p)))
	}
	return infos, nil
}

// Lstat describes each path, in order, without following a last link. One that is
// missing is no error: its Exists is false.
func (f Files) Lstat(_ context.Context, paths ...string) ([]wire.FileInfo, error) {
	infos := make([]wire.FileInfo, len(paths))
	for i, name := range paths {
		_, v, err := f.resolve(name, true)
		switch {
		case err == nil:
			infos[i] = f.describe(name, v)
		case !fault.Is(err, fault.NotFound):
			return nil, err
		}
	}
	return infos, nil
}

// Open streams a regular file from an offset.
func (f Files) Open(ctx context.Context, name string, offset int64) (wire.FileInfo, io.ReadCloser, error) {
	at, v, err := f.resolve(name, false)
	if err != nil {
		return wire.FileInfo{}, nil, err
	}
	if v.Kind != scan.File {
		return wire.FileInfo{}, nil, fault.New(fault.Invalid, "%s is not a regular file", name)
	}
	content, err := f.open(ctx, at, v)
	if err != nil {
		return wire.FileInfo{}, nil, err
	}
	_, _ = io.CopyN(io.Discard, content, offset) // the next read meets the same end or failure
	return f.describe(name, v), content, nil
}

func (f Files) open(ctx context.Context, at string, v version) (io.ReadCloser, error) {
	if v.Size == 0 || v.storage != inBase && v.storage != inCommit {
		return (&reader{archive: f.archive}).open(ctx, v)
	}
	repo := worktreeOf(f.workspace.Worktrees, at).Repo
	return piped(func(w io.Writer) error {
		return repo.ReadObjects(ctx, []string{v.objectID()}, func(_ int, _ int64, blob io.Reader) error {
			_, err := io.Copy(w, blob)
			return err
		})
	}), nil
}

// resolve follows a name's links as far as they stay in the tree. With keepLink it
// leaves a last link be.
func (f Files) resolve(name string, keepLink bool) (at string, v version, _ error) {
	const maxLinks = 40
	escape := fault.New(fault.PathEscape, "%s leads outside the workspace, or through a link with an absolute target",
		name)
	rel := path.Clean(f.workspace.Relative(name))
	if path.IsAbs(rel) {
		rel, _ = filepath.Rel(f.workspace.Root, rel) // both are absolute
	}
	top := version{Entry: scan.Entry{Kind: scan.Dir}}
	v = top
	for rest, links := strings.Split(rel, "/"), 0; len(rest) > 0; {
		next := path.Join(at, rest[0])
		rest = rest[1:]
		if next == ".." {
			return "", v, escape
		} else if next == "." || next == "" {
			at, v = "", top
			continue
		}
		found := f.tree.at(next)
		switch {
		case found.Kind == scan.Absent:
			return "", v, fault.New(fault.NotFound, "%s: %w", name, syscall.ENOENT)
		case found.Kind != scan.Link, keepLink && len(rest) == 0:
			at, v = next, found
		case path.IsAbs(found.Content):
			return "", v, escape
		case links == maxLinks:
			return "", v, fault.New(fault.Invalid, "%s: %w", name, syscall.ELOOP)
		default:
			rest, links = append(strings.Split(found.Content, "/"), rest...), links+1
		}
		if v.Skip != scan.Held || v.storage == nowhere {
			return "", v, fault.New(fault.NotReady, "%s is not running, and its checkpoints do not hold %s",
				f.workspace.Name, git.Quote(at)).
				WithHint("start it: berth ready %s", f.workspace.Name)
		}
	}
	return at, v, nil
}

func (f Files) describe(name string, v version) wire.FileInfo {
	info := wire.FileInfo{Name: name, Exists: true, Mode: fs.FileMode(v.Mode).Perm(), Size: v.Size, ModTime: f.taken}
	switch v.Kind {
	case scan.File:
	case scan.Dir:
		info.Mode |= fs.ModeDir
	case scan.Link:
		info.Mode, info.Target = fs.ModeSymlink|fs.ModePerm, v.Content
	default:
		info.Mode |= fs.ModeIrregular
	}
	return info
}
