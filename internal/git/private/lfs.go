package private

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/tree/index"
)

// lfsPath is where Git LFS keeps an object in its storage directory. It is
// false for anything but an object's id.
func lfsPath(id string) (string, bool) {
	if !index.Format("sha256").ValidID(id) {
		return "", false
	}
	return path.Join("objects", id[:2], id[2:4], id), true
}

// storeLFSDir is the store's own storage directory for Git LFS. Git LFS
// inside finds it beside the objects that it borrows.
func (o *objectStore) storeLFSDir() string { return filepath.Join(o.Repo.Store, "lfs") }

// receiveLFSObjects copies out the Git LFS objects that were added inside.
func (t *transfer) receiveLFSObjects(ctx context.Context) error {
	const what = "the new Git LFS objects"
	paths, err := wire.GitLargeFiles.Call(ctx, t.config.Guest, t.privateDir())
	if err != nil {
		return err
	}
	paths = slices.DeleteFunc(paths, func(inside string) bool {
		name, ok := lfsPath(path.Base(inside))
		return !ok || inside != "lfs/"+name ||
			exists(filepath.Join(t.Sources.LFSDir, name)) || exists(filepath.Join(t.objects.storeLFSDir(), name))
	})
	if len(paths) == 0 {
		return nil
	}
	most := t.bounds()
	if int64(len(paths)) > most.lfsObjects {
		return &tooLarge{what, most.lfsObjects, "objects"}
	}
	infos, err := t.config.Guest.Files(t.Private).Lstat(ctx, paths...)
	if err != nil {
		return err
	}
	left := most.lfsBytes
	for _, info := range infos {
		if info.Size < 0 || info.Size > left {
			return &tooLarge{what, most.lfsBytes, "bytes"}
		}
		left -= info.Size
	}
	for i, inside := range paths {
		if err := t.receiveLFSObject(ctx, strings.TrimPrefix(inside, "lfs/"), infos[i].Size); err != nil {
			return err
		}
	}
	return t.objects.publishLFSObjects()
}

// receiveLFSObject drops an object whose content does not match its name.
func (t *transfer) receiveLFSObject(ctx context.Context, name string, size int64) error {
	_, content, err := t.config.Guest.Files(t.Private).Open(ctx, "lfs/"+name, 0)
	if err != nil {
		return err
	}
	defer content.Close()
	file, err := os.CreateTemp(t.Store().Objects(), "tmp_large-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	sum := sha256.New()
	_, err = io.Copy(io.MultiWriter(file, sum), io.LimitReader(content, size))
	err = errors.Join(err, file.Chmod(0o644), file.Sync(), file.Close())
	if err != nil || hex.EncodeToString(sum.Sum(nil)) != path.Base(name) {
		return err
	}
	final := filepath.Join(t.objects.storeLFSDir(), name)
	if err := os.MkdirAll(filepath.Dir(final), 0o777); err != nil {
		return err
	}
	return os.Rename(file.Name(), final)
}

// publishLFSObjects gives the repository's Git LFS the store's objects, also
// those that git lfs prune has taken from it. It uploads only what a pushed
// commit points to.
func (o *objectStore) publishLFSObjects() error {
	return git.LinkAll(o.storeLFSDir(), o.Sources.LFSDir, "objects/*/*/*")
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
