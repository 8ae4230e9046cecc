package files

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/store"
	"github.com/berth/berth/store/internal/blob"
)

func (b *blobs) All(ctx context.Context, tenant string) iter.Seq2[store.BlobInfo, error] {
	return func(yield func(store.BlobInfo, error) bool) {
		for _, digit := range "0123456789abcdef" {
			for stat, err := range entries(ctx, filepath.Join(b.tenantDir(tenant), string(digit))) {
				if err != nil {
					yield(store.BlobInfo{}, err)
					return
				}
				d := store.Digest(stat.Name())
				if blob.Valid(d) && !yield(store.BlobInfo{Digest: d, Stored: stat.Size(), Touched: stat.ModTime()},
					nil) {
					return
				}
			}
		}
	}
}

// entries yields the files of a directory, which may be missing or changing.
func entries(ctx context.Context, dir string) iter.Seq2[fs.FileInfo, error] {
	return func(yield func(fs.FileInfo, error) bool) {
		all, err := os.ReadDir(dir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			yield(nil, err)
			return
		}
		for _, entry := range all {
			stat, err := entry.Info()
			if errors.Is(err, fs.ErrNotExist) || !entry.Type().IsRegular() {
				continue
			}
			if !yield(stat, errors.Join(err, ctx.Err())) {
				return
			}
		}
	}
}

func (b *blobs) Sweep(
	ctx context.Context, tenant string, before time.Time, keep func(store.Digest) bool,
) (freed int64, err error) {
	removeIfOld := func(path string) error {
		stat, err := os.Stat(path)
		if err == nil && stat.ModTime().Before(before) {
			err = os.Remove(path)
			if err == nil {
				freed += stat.Size()
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}
	for stat, err := range entries(ctx, b.tempDir(tenant)) {
		if err == nil {
			err = removeIfOld(filepath.Join(b.tempDir(tenant), stat.Name()))
		}
		if err != nil {
			return freed, err
		}
	}
	for info, err := range b.All(ctx, tenant) {
		if err == nil && info.Touched.Before(before) && !keep(info.Digest) {
			path := b.path(tenant, info.Digest)
			err = locked(filepath.Dir(path), unix.LOCK_EX, func() error { return removeIfOld(path) })
		}
		if err != nil {
			return freed, err
		}
	}
	return freed, nil
}
