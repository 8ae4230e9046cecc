package checkpoint

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/restic/chunker"
	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/store"
)

// A large file is cut where its content says, so that a change makes new chunks
// only around itself. Each chunk is a blob, and one more blob lists their digests.
//
// A header names the chunks of the files in its step, less those that the
// checkpoint before it has. So the history up to a checkpoint names all that the
// checkpoint needs, and an append adds little to it.
const (
	// maxWhole is the largest file that is stored in one piece.
	maxWhole = 1 << 20

	// Chunks come to 256 KiB on average. Changing these, or the polynomial, would
	// only keep new chunks from matching old ones.
	minChunk   = 128 << 10
	maxChunk   = 512 << 10
	chunkBits  = 17
	polynomial = chunker.Pol(0x3DA3358B4DC173)

	// putsAtOnce lets chunks wait for the disk together.
	putsAtOnce = 4
)

// errNoRoom says that content has more new bytes than were allowed for.
var errNoRoom = errors.New("there is no room in the budget")

// chunked is content that has been stored in chunks.
type chunked struct {
	list store.Digest
	// blobs has the stored size of the list and of each chunk that was put.
	blobs map[store.Digest]int64
	// stored is the size of all its blobs, and added that of the chunks that were
	// put, before compression.
	stored, added int64
}

// putChunks stores content, apart from the chunks that it is told the store has.
// It fails with errNoRoom, and stops reading, when the others exceed room.
func (a Archive) putChunks(
	ctx context.Context, content io.Reader, have map[store.Digest]int64, room int64,
) (c chunked, err error) {
	var (
		list  bytes.Buffer
		seen  = map[store.Digest]bool{}
		putMu sync.Mutex
	)
	c.blobs = map[store.Digest]int64{}
	puts, putting := errgroup.WithContext(ctx)
	puts.SetLimit(putsAtOnce)
	put := func(ctx context.Context, data []byte) error {
		info, err := a.Blobs.Put(ctx, a.Key.Tenant, bytes.NewReader(data))
		putMu.Lock()
		defer putMu.Unlock()
		c.blobs[info.Digest] = info.Stored
		return err
	}
	err = split(content, func(data []byte) error {
		d := digestOf(data)
		list.WriteString(string(d) + "\n")
		if seen[d] {
			return nil
		}
		seen[d] = true
		if size, ok := have[d]; ok {
			c.stored += size
			return nil
		}
		c.added += int64(len(data))
		if c.added > room {
			return errNoRoom
		}
		data = slices.Clone(data)
		puts.Go(func() error { return put(putting, data) })
		return putting.Err()
	})
	if err = cmp.Or(puts.Wait(), err); err != nil {
		return chunked{}, err
	}
	if err := put(ctx, list.Bytes()); err != nil {
		return chunked{}, err
	}
	c.list = digestOf(list.Bytes())
	for _, size := range c.blobs {
		c.stored += size
	}
	return c, nil
}

func digestOf(data []byte) store.Digest { return store.Digest(fmt.Sprintf("%x", sha256.Sum256(data))) }

// split hands each chunk to use, which must not keep it.
func split(content io.Reader, use func([]byte) error) error {
	cutter := chunker.New(strictReader{content}, polynomial, chunker.WithBoundaries(minChunk, maxChunk),
		chunker.WithAverageBits(chunkBits))
	buffer := make([]byte, maxChunk)
	for {
		chunk, err := cutter.Next(buffer)
		if err == io.EOF { //nolint:errorlint // a wrapped one is a failure of the source
			return nil
		} else if err != nil {
			return err
		}
		if err := use(chunk.Data); err != nil {
			return err
		}
	}
}

// strictReader wraps errors, because the chunker takes a bare
// [io.ErrUnexpectedEOF] for a short read and would read on for ever.
type strictReader struct{ io.Reader }

func (r strictReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = fmt.Errorf("the content broke off: %w", err)
	}
	return n, err
}

// blobsOf returns every blob that a version needs. A list comes after its chunks.
func (a Archive) blobsOf(ctx context.Context, v version) (blobs []store.Digest, err error) {
	d, ok := v.blob()
	if !ok {
		return nil, nil
	}
	if v.storage == inChunks {
		blobs, err = a.readList(ctx, d)
	}
	return append(blobs, d), err
}

func (a Archive) readList(ctx context.Context, list store.Digest) (chunks []store.Digest, _ error) {
	text, err := a.read(ctx, list)
	if err != nil {
		return nil, err
	}
	for d := range strings.FieldsSeq(text) {
		chunks = append(chunks, store.Digest(d))
	}
	return chunks, nil
}

// inherited returns the chunks, with their stored sizes, that a change need
// neither store nor name because the file had them before.
func (hs *history) inherited(ctx context.Context, c *change) (map[store.Digest]int64, error) {
	if c.before.storage != inChunks {
		return nil, nil
	}
	chunks, err := hs.archive.readList(ctx, store.Digest(c.before.name))
	if err != nil && !fault.Is(err, fault.Damaged) {
		return nil, err
	}
	sizes := map[store.Digest]int64{}
	for _, d := range chunks {
		if size, ok := hs.blobs[d]; ok {
			sizes[d] = size
		}
	}
	return sizes, nil
}

// openChunks returns the content that a list stands for.
func (a Archive) openChunks(ctx context.Context, list store.Digest) (io.ReadCloser, error) {
	chunks, err := a.readList(ctx, list)
	if err != nil {
		return nil, err
	}
	return piped(func(w io.Writer) error {
		for _, d := range chunks {
			data, err := a.read(ctx, d) // whole, so that it has passed its checksum
			if err == nil {
				_, err = io.WriteString(w, data)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}), nil
}
