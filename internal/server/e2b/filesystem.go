package e2b

import (
	"context"
	"io/fs"
	"path"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/subpath"
)

// These bound the answer to one listing. A sandbox chooses how long its names are.
const (
	maxListed      = 100_000
	maxListedBytes = 32 << 20
)

// fileEntry describes a file.
type fileEntry struct {
	Name        string    `json:"name"`
	Type        string    `json:"type"`
	Path        string    `json:"path"`
	Size        int64     `json:"size,string"`
	Mode        uint32    `json:"mode"`
	Permissions string    `json:"permissions"`
	Owner       string    `json:"owner"`
	Group       string    `json:"group"`
	Modified    time.Time `json:"modifiedTime"`
	Target      string    `json:"symlinkTarget,omitempty"`
}

// weight counts the bytes of the texts that can be long. A nil entry has none.
func (e *fileEntry) weight() int {
	if e == nil {
		return 0
	}
	return len(e.Path) + len(e.Target)
}

func entryOf(at place, file api.File) *fileEntry {
	mode, kind := fs.FileMode(file.Mode), "FILE_TYPE_FILE"
	switch file.Kind {
	case kindDir:
		mode, kind = mode|fs.ModeDir, "FILE_TYPE_DIRECTORY"
	case kindLink:
		mode, kind = mode|fs.ModeSymlink, "FILE_TYPE_SYMLINK"
	}
	modified := file.Modified.UTC()
	if modified.Year() < 1 || modified.Year() > 9999 { // JSON has no way to say it
		modified = time.Unix(0, 0).UTC()
	}
	return &fileEntry{
		Name: path.Base(at.absolute), Type: kind, Path: at.absolute, Size: file.Size, Mode: file.Mode,
		Permissions: mode.String(), Owner: userName, Group: userName, Modified: modified, Target: file.Target,
	}
}

type pathRequest struct {
	Path string `json:"path"`
}

type entryAnswer struct {
	Entry *fileEntry `json:"entry"`
}

func describeFile(ctx context.Context, files fileSystem, at place) (entryAnswer, error) {
	file, err := files.stat(ctx, at)
	return entryAnswer{entryOf(at, file)}, err
}

func statFile(ctx context.Context, c *call, req pathRequest) (entryAnswer, error) {
	at := c.box.locate(req.Path)
	files, err := c.box.filesFor(ctx, at)
	if err != nil {
		return entryAnswer{}, err
	}
	defer files.close()
	return describeFile(ctx, files, at)
}

func makeDir(ctx context.Context, c *call, req pathRequest) (entryAnswer, error) {
	at := c.box.locate(req.Path)
	files, err := c.box.filesFor(ctx, at)
	if err != nil {
		return entryAnswer{}, err
	}
	defer files.close()
	switch there, err := files.stat(ctx, at); {
	case err == nil && there.Kind == kindDir:
		return entryAnswer{}, fault.New(fault.Exists, "the directory %s exists already", at.absolute)
	case err == nil:
		return entryAnswer{}, fault.New(fault.Invalid, "%s exists, and is not a directory", at.absolute)
	}
	err = files.makeDir(ctx, at)
	if fault.Is(err, fault.Exists) { // which the SDKs would take for the directory itself
		return entryAnswer{}, fault.New(fault.Invalid, "a file is in the way of %s", at.absolute)
	} else if err != nil {
		return entryAnswer{}, err
	}
	return describeFile(ctx, files, at)
}

type moveRequest struct {
	Source      string `json:"source"`
	Destination string `json:"destination"`
}

func moveFile(ctx context.Context, c *call, req moveRequest) (entryAnswer, error) {
	from, to := c.box.locate(req.Source), c.box.locate(req.Destination)
	files, err := c.box.filesFor(ctx, from, to)
	if err != nil {
		return entryAnswer{}, err
	}
	defer files.close()
	if from != to {
		if err := files.move(ctx, from, to); err != nil {
			return entryAnswer{}, err
		}
	}
	return describeFile(ctx, files, to)
}

// removeFile takes what is not there for removed.
func removeFile(ctx context.Context, c *call, req pathRequest) (none, error) {
	at := c.box.locate(req.Path)
	if subpath.Within(at.absolute, c.box.home()) {
		return none{}, fault.New(fault.Invalid, "the sandbox's home cannot be removed; nothing was changed").
			WithHint("name a path inside it")
	}
	files, err := c.box.filesFor(ctx, at)
	if err != nil {
		return none{}, err
	}
	defer files.close()
	if err := files.remove(ctx, at); !fault.Is(err, fault.NotFound) {
		return none{}, err
	}
	return none{}, nil
}

type listRequest struct {
	Path  string `json:"path"`
	Depth uint32 `json:"depth"`
}

type listing struct {
	Entries []*fileEntry `json:"entries,omitempty"`
	weight  int
}

func listDir(ctx context.Context, c *call, req listRequest) (list listing, _ error) {
	at := c.box.locate(req.Path)
	files, err := c.box.filesFor(ctx, at)
	if err != nil {
		return list, err
	}
	defer files.close()
	err = list.add(ctx, files, at, req.Depth)
	return list, err
}

// add lists each directory right before what is in it, and follows no link that it finds.
func (l *listing) add(ctx context.Context, files fileSystem, dir place, depth uint32) error {
	found, err := files.list(ctx, dir)
	if err != nil {
		return err
	}
	for _, file := range found {
		at := dir.join(file.Name)
		entry := entryOf(at, file)
		l.Entries, l.weight = append(l.Entries, entry), l.weight+entry.weight()
		if len(l.Entries) > maxListed || l.weight > maxListedBytes {
			return fault.New(fault.Invalid, "the listing has more than %d entries, or %d MiB of paths",
				maxListed, maxListedBytes>>20).WithHint("ask for less depth, or run find")
		}
		if file.Kind != kindDir || depth <= 1 {
			continue
		}
		if err := l.add(ctx, files, at, depth-1); err != nil && !fault.Is(err, fault.NotFound) {
			return err
		}
	}
	return nil
}
