// Package files keeps blobs in a directory, which any number of processes on
// one machine may share. It is the default [store.Blobs].
//
// A blob is the zstd file TENANT/D/DIGEST, where TENANT is a hash of the
// tenant's name and D is the digest's first digit. Its modification time is
// when it was last touched. Unfinished puts are in TENANT/tmp.
package files

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/store"
	"github.com/berth/berth/store/internal/blob"
	"github.com/berth/berth/store/internal/disk"
)

type blobs struct {
	dir   string
	codec blob.Codec
}

// Open returns the blobs in dir, which the first put creates.
func Open(dir string) store.Blobs { return &blobs{dir: dir} }

func (b *blobs) tenantDir(tenant string) string {
	sum := sha256.Sum256([]byte(tenant))
	return filepath.Join(b.dir, hex.EncodeToString(sum[:16]))
}

func (b *blobs) tempDir(tenant string) string { return filepath.Join(b.tenantDir(tenant), "tmp") }

func (b *blobs) path(tenant string, d store.Digest) string {
	return filepath.Join(b.tenantDir(tenant), string(d[:1]), string(d))
}

func (b *blobs) Put(ctx context.Context, tenant string, content io.Reader) (store.BlobInfo, error) {
	d, content, err := blob.Peek(content)
	if err != nil {
		return store.BlobInfo{}, err
	}
	info, err := b.Touch(ctx, tenant, d)
	if err != nil || blob.Verify(ctx, b, tenant, d) != nil {
		info, err = b.write(ctx, tenant, content)
		if err != nil {
			return store.BlobInfo{}, err
		}
	}
	// Also for a copy that was there, whose own put may not have got this far.
	return info, disk.Sync(filepath.Dir(b.path(tenant, info.Digest)))
}

func (b *blobs) write(ctx context.Context, tenant string, content io.Reader) (info store.BlobInfo, err error) {
	if err := disk.MakeDir(b.tempDir(tenant)); err != nil {
		return info, err
	}
	temp, err := os.CreateTemp(b.tempDir(tenant), "")
	if err != nil {
		return info, err
	}
	defer func() {
		_ = temp.Close()
		if err != nil {
			_ = os.Remove(temp.Name())
		}
	}()
	d, err := b.codec.Compress(ctx, temp, content)
	if err != nil {
		return info, err
	}
	if err := temp.Sync(); err != nil {
		return info, err
	}
	path := b.path(tenant, d)
	if err := disk.MakeDir(filepath.Dir(path)); err != nil {
		return info, err
	}
	err = locked(filepath.Dir(path), unix.LOCK_SH, func() (err error) {
		info, err = touch(temp.Name(), d)
		if err != nil {
			return err
		}
		return os.Rename(temp.Name(), path)
	})
	if errors.Is(err, fs.ErrNotExist) {
		return info, blob.Swept()
	}
	return info, err
}

func (b *blobs) Open(ctx context.Context, tenant string, d store.Digest) (io.ReadCloser, error) {
	if !blob.Valid(d) {
		return nil, blob.NotFound(d)
	}
	stored, err := os.Open(b.path(tenant, d))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, blob.NotFound(d)
	} else if err != nil {
		return nil, err
	}
	return b.codec.Expand(ctx, stored, d)
}

func (b *blobs) Touch(_ context.Context, tenant string, d store.Digest) (info store.BlobInfo, err error) {
	if !blob.Valid(d) {
		return info, blob.NotFound(d)
	}
	path := b.path(tenant, d)
	err = locked(filepath.Dir(path), unix.LOCK_SH, func() (err error) {
		info, err = touch(path, d)
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return info, blob.NotFound(d)
	}
	return info, err
}

// touch sets the time itself, because the kernel's file times lag the clock
// that a sweep is given.
func touch(path string, d store.Digest) (store.BlobInfo, error) {
	if err := os.Chtimes(path, time.Time{}, time.Now()); err != nil {
		return store.BlobInfo{}, err
	}
	stat, err := os.Stat(path)
	if err != nil {
		return store.BlobInfo{}, err
	}
	return store.BlobInfo{Digest: d, Stored: stat.Size(), Touched: stat.ModTime()}, nil
}

// locked runs do under a lock on a directory. Puts and touches share it, and a
// sweep holds it alone between looking at a blob's time and deleting it.
func locked(dir string, how int, do func() error) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := unix.Flock(int(f.Fd()), how); err != nil {
		return &fs.PathError{Op: "lock", Path: dir, Err: err}
	}
	// Closing alone would leave the lock with a child that is being forked.
	defer func() { _ = unix.Flock(int(f.Fd()), unix.LOCK_UN) }()
	return do()
}

func (b *blobs) All(ctx context.Context, tenant string) iter.Seq2[store.BlobInfo, error] {
	return func(yield func(store.BlobInfo, error) bool) {
		for _, digit := range "0123456789abcdef" {
			for stat, err := range entries(ctx, filepath.Join(b.tenantDir(tenant), string(digit))) {
				if err != nil {
					yield(store.BlobInfo{}, err)
					return
				}
				info := store.BlobInfo{Digest: store.Digest(stat.Name()), Stored: stat.Size(), Touched: stat.ModTime()}
				if blob.Valid(info.Digest) && !yield(info, nil) {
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
