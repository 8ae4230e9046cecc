// Package blob is the stored form of a blob, which is the same in every
// [store.Blobs]: a zstd stream, named by the SHA-256 of what it expands to.
package blob

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"io/fs"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/store"
)

const (
	// window bounds a coder's memory. Readers accept more, so that a later
	// berth may raise it.
	window    = 1 << 20
	maxWindow = 8 << 20
	// small is the most that Peek holds in memory.
	small = 256 << 10
)

// Codec compresses and expands blobs. It starts no goroutines, and its buffers
// go to the garbage collector when it is idle. The zero value is ready to use.
type Codec struct{ encoders, decoders sync.Pool }

// Valid reports whether d has the form of a digest, and so is safe in a path.
func Valid(d store.Digest) bool {
	return len(d) == 2*sha256.Size && strings.Trim(string(d), "0123456789abcdef") == ""
}

// NotFound is the error for a blob that is not stored.
func NotFound(d store.Digest) error {
	return fault.New(fault.NotFound, "the saved content %.64q is missing", d)
}

// Swept is the error for a put that stalled for so long that a sweep took it.
func Swept() error {
	return fault.New(fault.Busy, "garbage collection removed content while it was being saved").
		WithHint("repeat the command")
}

// Peek returns the digest of content that is small, and "" for any other, so
// that a store can skip writing what it has. Read on from the returned reader.
func Peek(content io.Reader) (store.Digest, io.Reader, error) {
	head, err := io.ReadAll(io.LimitReader(content, small))
	if err != nil {
		return "", nil, err
	}
	if len(head) == small {
		return "", io.MultiReader(bytes.NewReader(head), content), nil
	}
	sum := sha256.Sum256(head)
	return store.Digest(hex.EncodeToString(sum[:])), bytes.NewReader(head), nil
}

func digest(h hash.Hash) store.Digest { return store.Digest(hex.EncodeToString(h.Sum(nil))) }

// Compress writes the stored form of content and returns its digest.
func (c *Codec) Compress(ctx context.Context, stored io.Writer, content io.Reader) (d store.Digest, err error) {
	encoder, ok := c.encoders.Get().(*zstd.Encoder)
	if !ok {
		encoder, err = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(window), zstd.WithEncoderCRC(false), zstd.WithZeroFrames(true))
		if err != nil {
			return "", err
		}
	}
	encoder.Reset(stored)
	defer func() {
		encoder.Reset(nil)
		c.encoders.Put(encoder)
	}()
	sum := sha256.New()
	if _, err := encoder.ReadFrom(io.TeeReader(&source{ctx: ctx, from: content}, sum)); err != nil {
		return "", err
	}
	if err := encoder.Close(); err != nil {
		return "", err
	}
	return digest(sum), nil
}

// source stops when its context ends, and remembers a failure to read, which
// is no sign of damage.
type source struct {
	ctx    context.Context
	from   io.Reader
	failed error
}

func (s *source) Read(p []byte) (n int, err error) {
	err = s.ctx.Err()
	if err == nil {
		n, err = s.from.Read(p)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		s.failed = err
	}
	return n, err
}

// Expand returns the content of a stored blob, checked against its digest. It
// takes over closing stored.
func (c *Codec) Expand(ctx context.Context, stored io.ReadCloser, want store.Digest) (_ io.ReadCloser, err error) {
	decoder, ok := c.decoders.Get().(*zstd.Decoder)
	if !ok {
		decoder, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, errors.Join(err, stored.Close())
		}
	}
	r := &reader{
		codec: c, decoder: decoder, stored: stored, source: source{ctx: ctx, from: stored},
		sum: sha256.New(), want: want,
	}
	if err := decoder.Reset(&r.source); err != nil {
		return nil, errors.Join(err, stored.Close())
	}
	return r, nil
}

type reader struct {
	codec  *Codec
	stored io.Closer
	source source
	sum    hash.Hash
	want   store.Digest

	// mu keeps a Close from handing on the decoder in the middle of a Read.
	mu      sync.Mutex
	decoder *zstd.Decoder
}

func (r *reader) Read(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.decoder == nil {
		return 0, fs.ErrClosed
	}
	n, err := r.decoder.Read(p)
	r.sum.Write(p[:n])
	switch {
	case err == nil:
		return n, nil
	case r.source.failed != nil:
		return n, r.source.failed
	case errors.Is(err, io.EOF) && digest(r.sum) == r.want:
		return n, io.EOF
	}
	return 0, fault.New(fault.Damaged, "the saved content %s does not match its checksum", r.want).
		WithHint("choose another checkpoint, and check the disk that holds berth's state")
}

func (r *reader) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.decoder == nil {
		return nil
	}
	if r.decoder.Reset(nil) == nil {
		r.codec.decoders.Put(r.decoder)
	}
	r.decoder = nil
	return r.stored.Close()
}

// Verify reads a blob to its end. It fails with not_found or damaged.
func Verify(ctx context.Context, blobs store.Blobs, tenant string, d store.Digest) error {
	content, err := blobs.Open(ctx, tenant, d)
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.Copy(io.Discard, content)
	return err
}
