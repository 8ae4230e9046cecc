package fileops

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/tarball"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/workspace/live"
)

// maxEntries bounds an uploaded directory, and maxPath each name in it.
const (
	maxEntries = 100_000
	maxPath    = 1024
)

// MakeDir makes a directory and its missing parents.
func MakeDir(ctx context.Context, ws *live.Workspace, req api.DirRequest) (api.File, error) {
	name, err := dirName(ws, req.Path)
	if err != nil {
		return api.File{}, err
	}
	var at wire.Resolved
	step := newStep("make "+name, func(ctx context.Context) ([]string, error) {
		at, err = resolve(ctx, ws, wire.Name{Path: name})
		return []string{at.Path}, err
	})
	return stepOnDir(ctx, ws, step, &at, func(ctx context.Context) error { return filesOf(ws).Mkdir(ctx, at.Path) })
}

// stepOnDir runs a step that resolves a directory, and describes that directory.
func stepOnDir(
	ctx context.Context, ws *live.Workspace, step live.Step, at *wire.Resolved, run func(context.Context) error,
) (api.File, error) {
	var info wire.FileInfo
	err := ws.Step(ctx, step, func(ctx context.Context) error {
		err := run(ctx)
		if err == nil {
			info, err = describe(ctx, ws, at.Path)
		}
		return err
	})
	return info.Describe(), err
}

// ReceiveDir checks the whole of a tar archive, and only then unpacks it.
func ReceiveDir(ctx context.Context, ws *live.Workspace, req api.DirRequest, archive io.Reader) (api.File, error) {
	name, err := dirName(ws, req.Path)
	if err != nil {
		return api.File{}, err
	}
	spool, err := newSpool(ws)
	if err != nil {
		return api.File{}, err
	}
	defer spool.Close()
	kinds, err := repack(spool, archive)
	if err != nil {
		return api.File{}, err
	}
	_, err = spool.Seek(0, io.SeekStart)
	if err != nil {
		return api.File{}, err
	}
	var at wire.Resolved
	step := newStep("write into "+name, func(ctx context.Context) ([]string, error) {
		at, err = resolve(ctx, ws, wire.Name{Path: name})
		if err != nil {
			return nil, err
		}
		return kinds.writes(ctx, ws, at)
	})
	return stepOnDir(ctx, ws, step, &at, func(ctx context.Context) error {
		// Stopping half-way would leave a part of it.
		return partway(filesOf(ws).Untar(context.WithoutCancel(ctx), at.Path, spool), "written")
	})
}

// entries has the type flag of each name in an archive, and of the directories
// that the names imply.
type entries map[string]byte

// repack copies an archive, with nothing in it but what may be written. Each
// entry is dated now, so that a build sees it as changed.
func repack(to io.Writer, archive io.Reader) (entries, error) {
	buffered := bufio.NewWriter(to)
	out, kinds, now := tar.NewWriter(buffered), entries{}, time.Now()
	var size int64
	count, from := 0, &endWatcher{Reader: archive}
	err := tarball.Each(from, func(h *tar.Header, content io.Reader) error {
		name := path.Clean(h.Name)
		if h.Typeflag == tar.TypeXGlobalHeader || name == "." && h.Typeflag == tar.TypeDir {
			return nil
		}
		clean := tar.Header{
			Typeflag: h.Typeflag, Name: name, Linkname: h.Linkname, Mode: cmp.Or(h.Mode&int64(fs.ModePerm), 0o644),
			ModTime: now, Format: tar.FormatPAX,
		}
		switch h.Typeflag {
		case tar.TypeReg, tar.TypeGNUSparse:
			clean.Typeflag, clean.Size = tar.TypeReg, h.Size
		case tar.TypeDir:
			clean.Mode |= 0o700
		}
		count++
		size += min(clean.Size, MaxSize+1)
		if size > MaxSize {
			return tooLarge("the directory")
		}
		if max(count, len(kinds)) > maxEntries {
			return fault.New(fault.Limit, "the archive has more than %d entries; nothing was written", maxEntries).
				WithHint("upload it in parts")
		}
		if problem := kinds.add(&clean); problem != "" {
			return fault.New(fault.Invalid, "%.200q in the archive %s; nothing was written", h.Name, problem).
				WithHint("leave it out")
		}
		err := out.WriteHeader(&clean)
		if err == nil {
			_, err = io.Copy(out, content)
		}
		return err
	})
	if err == nil && from.ranOut {
		err = errors.New("the archive stops before its end marker")
	}
	if fault.Is(err, fault.Internal) {
		return nil, fault.New(fault.Invalid, "%w; nothing was written", err).
			WithHint("send a whole tar archive, with no compression")
	}
	return kinds, cmp.Or(err, out.Close(), buffered.Flush())
}

// endWatcher tells an archive that was cut between two entries, which a [tar.Reader]
// takes for a whole one. That reader asks for nothing past the end marker.
type endWatcher struct {
	io.Reader
	ranOut bool
}

func (w *endWatcher) Read(to []byte) (int, error) {
	n, err := w.Reader.Read(to)
	w.ranOut = w.ranOut || n < len(to) && errors.Is(err, io.EOF)
	return n, err
}

func (e entries) add(h *tar.Header) (problem string) {
	isDir := h.Typeflag == tar.TypeDir
	switch before, repeated := e[h.Name]; {
	case !filepath.IsLocal(h.Name) || h.Name == ".":
		return "is outside the directory"
	case len(h.Name) > maxPath:
		return "has too long a name"
	case repeated && (before == tar.TypeDir) != isDir:
		return "is both a directory and a file"
	case h.Typeflag == tar.TypeLink && e[path.Clean(h.Linkname)] != tar.TypeReg:
		return "is a hard link to no file before it"
	case !slices.Contains([]byte{tar.TypeReg, tar.TypeDir, tar.TypeSymlink, tar.TypeLink}, h.Typeflag):
		return "is not a file, a directory or a link"
	}
	for dir := path.Dir(h.Name); dir != "." && e[dir] != tar.TypeDir; dir = path.Dir(dir) {
		if e[dir] != 0 {
			return "is beneath a file or a link"
		}
		e[dir] = tar.TypeDir
	}
	e[h.Name] = h.Typeflag
	return ""
}

// writes returns the paths that unpacking into a directory writes. It refuses to
// change what is a directory into something else, or the reverse, so no entry goes
// through a link.
func (e entries) writes(ctx context.Context, ws *live.Workspace, dir wire.Resolved) ([]string, error) {
	var paths []string
	for names := range slices.Chunk(slices.Sorted(maps.Keys(e)), 1000) {
		full := make([]string, len(names))
		for i, name := range names {
			var err error
			full[i], err = Name(ws, path.Join(dir.Path, name))
			if err != nil {
				return nil, err
			}
		}
		infos, err := filesOf(ws).Lstat(ctx, full...)
		if err != nil {
			return nil, err
		}
		for i, info := range infos {
			if info.Exists && info.Mode.IsDir() != (e[names[i]] == tar.TypeDir) {
				return nil, fault.New(fault.Exists,
					"%q is a %s, and the archive has another kind there; nothing was written",
					full[i], info.Describe().Kind).WithHint("delete it first")
			}
			if !info.Mode.IsDir() {
				paths = append(paths, full[i])
			}
		}
	}
	// To name a directory that is there would be to wait for every reservation beneath it.
	if !dir.Dir || len(paths) == 0 {
		paths = append(paths, dir.Path)
	}
	return paths, nil
}
