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

	"github.com/berth/berth/internal/git/private/index"
	"github.com/berth/berth/internal/wire"
)

// largeFile is where Git LFS keeps an object in its storage directory. It is
// false for anything but an object's id.
func largeFile(id string) (string, bool) {
	if !index.Format("sha256").ValidID(id) {
		return "", false
	}
	return path.Join("objects", id[:2], id[2:4], id), true
}

// receiveLargeFiles copies out the Git LFS objects that were added inside.
func (u *unit) receiveLargeFiles(ctx context.Context) error {
	paths, err := wire.GitLargeFiles.Call(ctx, u.config.Guest, u.place())
	if err != nil {
		return err
	}
	for _, inside := range paths {
		name, ok := largeFile(path.Base(inside))
		if !ok || inside != "lfs/"+name {
			continue
		}
		if _, err := os.Lstat(filepath.Join(u.Sources.LargeFiles, name)); err == nil {
			continue
		}
		if err := u.receiveLargeFile(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// receiveLargeFile drops an object whose content does not match its name.
func (u *unit) receiveLargeFile(ctx context.Context, name string) error {
	_, content, err := u.config.Guest.Files(u.Private).Open(ctx, "lfs/"+name, 0)
	if err != nil {
		return err
	}
	defer content.Close()
	final, scratch := filepath.Join(u.Sources.LargeFiles, name), filepath.Join(u.Sources.LargeFiles, "tmp")
	if err := os.MkdirAll(scratch, 0o777); err != nil {
		return err
	}
	file, err := os.CreateTemp(scratch, "berth-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	sum := sha256.New()
	_, err = io.Copy(io.MultiWriter(file, sum), content)
	if err := errors.Join(err, file.Chmod(0o644), file.Sync(), file.Close()); err != nil || hex.EncodeToString(sum.Sum(nil)) != path.Base(name) {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(final), 0o777); err != nil {
		return err
	}
	return os.Rename(file.Name(), final)
}
