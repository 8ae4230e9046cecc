// Package setupcache keeps the outputs of set-up steps, as compressed archives
// in a directory that no sandbox can see. The processes of one machine may share
// the directory.
package setupcache

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/klauspost/compress/zstd"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/prepare/carry"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/state/statedir"
)

const (
	suffix = ".tar.zst"
	// originRecord is the PAX record that says where an archive was made.
	originRecord = "BERTH.origin"
)

// Cache is a directory of entries.
type Cache struct {
	Dir string
	// Budget bounds the entries' size together. Those used longest ago go first.
	Budget int64
}

// Entry is the exclusive right to fill one key, and the way to read it.
type Entry struct {
	cache Cache
	path  string
	lock  *flock.Flock
}

// Lock waits for whoever is building an entry, and calls waiting if there is
// such a one. The key must be fit for a file name.
func (c Cache) Lock(ctx context.Context, key string, waiting func()) (*Entry, error) {
	if err := os.MkdirAll(c.Dir, 0o700); err != nil {
		return nil, err
	}
	e := &Entry{cache: c, path: filepath.Join(c.Dir, key+suffix), lock: flock.New(filepath.Join(c.Dir, key+".lock"))}
	if got, err := e.lock.TryLock(); got || err != nil {
		return e, err
	}
	waiting()
	_, err := e.lock.TryLockContext(ctx, 25*time.Millisecond)
	return e, err
}

// Unlock is idempotent. What Open has returned stays readable.
func (e *Entry) Unlock() { _ = e.lock.Unlock() }

// Drop deletes the entry's content.
func (e *Entry) Drop() { _ = os.Remove(e.path) }

// Fill stores a tar archive that was made in the workspace directory origin. It
// stores nothing if one of the secrets is in it, or if it exceeds the budget.
func (e *Entry) Fill(archive io.Reader, origin string, secrets []string) error {
	partial := strings.TrimSuffix(e.path, suffix) + ".partial"
	file, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(partial)
	defer file.Close()
	packed, err := zstd.NewWriter(&bounded{w: file, left: e.cache.Budget}, zstd.WithEncoderLevel(zstd.SpeedFastest))
	if err != nil {
		return err
	}
	label := tar.NewWriter(packed)
	err = errors.Join(label.WriteHeader(&tar.Header{
		Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{originRecord: origin},
	}), label.Flush())
	if err == nil {
		_, err = io.Copy(io.MultiWriter(&secretCheck{secrets: secrets}, packed), archive)
	}
	if closed := packed.Close(); err != nil || closed != nil {
		return cmp.Or(err, closed)
	}
	// It is not synced: the checksum tells a torn entry, which is built again.
	if err := os.Rename(partial, e.path); err != nil {
		return err
	}
	return e.cache.trim()
}

type bounded struct {
	w    io.Writer
	left int64
}

func (b *bounded) Write(p []byte) (int, error) {
	b.left -= int64(len(p))
	if b.left < 0 {
		return 0, fault.New(fault.Limit, "they are larger than setup.cache_budget in config.toml")
	}
	return b.w.Write(p)
}

// A secretCheck fails on a secret, wherever the writes are split.
type secretCheck struct {
	secrets []string
	window  []byte
}

func (s *secretCheck) Write(p []byte) (int, error) {
	s.window = append(s.window, p...)
	longest := 0
	for _, secret := range s.secrets {
		secret = strings.TrimSpace(secret)
		longest = max(longest, len(secret))
		if secret != "" && bytes.Contains(s.window, []byte(secret)) {
			return 0, fault.New(fault.Denied, "they hold the value of a secret")
		}
	}
	s.window = append(s.window[:0], s.window[max(0, len(s.window)-longest):]...)
	return len(p), nil
}

// Open returns the entry as a tar archive for the workspace directory dir: the
// links and text files that named the origin name dir instead. The error for an
// entry that has not been filled matches [fs.ErrNotExist]. Damage shows as a
// failed read.
//
// The outputs were built from another tree's sources, so they are dated before
// this tree's. Those that are replacing others are dated now, for what has been
// built from the others is out of date.
func (e *Entry) Open(dir record.Dir, replacing bool) (io.ReadCloser, error) {
	file, err := os.Open(e.path)
	if err != nil {
		return nil, err
	}
	_ = os.Chtimes(e.path, time.Time{}, time.Now()) // it only orders eviction
	reader, writer := io.Pipe()
	go func() {
		defer file.Close()
		writer.CloseWithError(unpack(writer, file, string(dir), dating(dir, replacing)))
	}()
	return reader, nil
}

// dating returns what gives an archive's member its time. Installed packages
// keep theirs, by which Python and bundlers know that their caches still hold.
func dating(dir record.Dir, replacing bool) func(*tar.Header) {
	now, latest := time.Now(), statedir.BeforeCheckout(dir)
	return func(h *tar.Header) {
		switch name := "/" + h.Name; {
		case strings.Contains(name, "/site-packages/"):
		case replacing:
			h.ModTime = now
		case strings.Contains(name, "/node_modules/"):
		case !latest.IsZero() && h.ModTime.After(latest):
			h.ModTime = latest
		}
	}
}

func unpack(w io.Writer, file io.Reader, dir string, date func(*tar.Header)) error {
	plain, err := zstd.NewReader(file)
	if err != nil {
		return err
	}
	defer plain.Close()
	buffered := bufio.NewWriterSize(w, 64<<10)
	in, out := tar.NewReader(plain), tar.NewWriter(buffered)
	label, err := in.Next()
	if err != nil || label.PAXRecords[originRecord] == "" {
		return fault.New(fault.Damaged, "the entry does not say where it was made")
	}
	for {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			// The checksum comes after the archive's end.
			if _, err := io.Copy(io.Discard, plain); err != nil {
				return err
			}
			return cmp.Or(out.Close(), buffered.Flush())
		} else if err != nil {
			return err
		}
		date(header)
		if err := relocate(out, header, in, label.PAXRecords[originRecord], dir); err != nil {
			return err
		}
	}
}

func relocate(out *tar.Writer, header *tar.Header, content io.Reader, from, to string) error {
	if rest, ok := strings.CutPrefix(header.Linkname, from+"/"); ok {
		header.Linkname = to + "/" + rest
		delete(header.PAXRecords, "linkpath")
	}
	if header.Size <= carry.MaxRelocated {
		text := make([]byte, header.Size)
		if _, err := io.ReadFull(content, text); err != nil {
			return err
		}
		moved := carry.Relocate(text, from, to)
		if !bytes.Equal(moved, text) {
			// Python trusts its compiled copy while the source's time is the same.
			header.Size, header.ModTime = int64(len(moved)), header.ModTime.Add(time.Second)
		}
		content = bytes.NewReader(moved)
	}
	if err := out.WriteHeader(header); err != nil {
		return err
	}
	_, err := io.Copy(out, content)
	return err
}

// trim deletes entries down to the budget, and what builds left behind long ago.
func (c Cache) trim() error {
	listed, err := os.ReadDir(c.Dir)
	var files []fs.FileInfo
	for _, entry := range listed {
		if info, err := entry.Info(); err == nil {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	left := c.Budget
	for _, file := range files {
		// Deleting a lock that is held costs a second build at worst.
		stale := time.Since(file.ModTime()) > 7*24*time.Hour
		if strings.HasSuffix(file.Name(), suffix) {
			left -= file.Size()
			stale = left < 0
		}
		if stale {
			_ = os.Remove(filepath.Join(c.Dir, file.Name())) // another process may have been first
		}
	}
	return err
}
