package storetest

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/store"
)

// Rewrite edits the stored bytes of a blob behind its store's back. For a blob
// that is stored in pieces, it may edit any one of them.
type Rewrite func(d store.Digest, edit func(stored []byte) []byte)

// Blobs runs the suite for [store.Blobs]. Each test calls fresh for an empty
// store.
func Blobs(t *testing.T, fresh func(t *testing.T) (store.Blobs, Rewrite)) {
	for name, test := range map[string]func(blobSuite){
		"content of any size is read back":        blobRoundTrip,
		"content is compressed and stored once":   blobsShared,
		"another tenant's blobs are invisible":    blobsApart,
		"damage is reported and a put repairs it": blobDamage,
		"a put that fails stores nothing":         failedPut,
		"a sweep takes only what is old and free": sweepBlobs,
		"a touch saves a blob from a sweep":       touchDuringSweep,
		"a sweep takes a stalled put":             sweepStalledPut,
		"racing puts all succeed":                 racingPuts,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := blobSuite{T: t}
			s.Blobs, s.rewrite = fresh(t)
			test(s)
		})
	}
}

type blobSuite struct {
	*testing.T
	store.Blobs
	rewrite Rewrite
}

// large is more than an implementation should hold in memory.
const large = 3<<20 + 17

func noise(size int) []byte {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(content)
	return content
}

func (s blobSuite) put(content []byte) store.BlobInfo {
	s.Helper()
	info, err := s.Put(s.Context(), tenant, iotest.HalfReader(bytes.NewReader(content)))
	check(s.T, err)
	return info
}

func (s blobSuite) read(tenant string, d store.Digest) ([]byte, error) {
	content, err := s.Open(s.Context(), tenant, d)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return io.ReadAll(content)
}

func (s blobSuite) holds(d store.Digest, want []byte) {
	s.Helper()
	got, err := s.read(tenant, d)
	check(s.T, err)
	equal(s.T, bytes.Equal(got, want), true)
}

func (s blobSuite) sizes(tenant string) map[store.Digest]int64 {
	s.Helper()
	sizes := map[store.Digest]int64{}
	for info, err := range s.All(s.Context(), tenant) {
		check(s.T, err)
		sizes[info.Digest] += info.Stored
	}
	return sizes
}

func (s blobSuite) sweep(before time.Time, keep func(store.Digest) bool) int64 {
	s.Helper()
	freed, err := s.Sweep(s.Context(), tenant, before, keep)
	check(s.T, err)
	return freed
}

// moment returns a time after all that has happened and before all that will.
func moment() time.Time {
	time.Sleep(time.Millisecond)
	defer time.Sleep(time.Millisecond)
	return time.Now()
}

func nothing(store.Digest) bool    { return false }
func everything(store.Digest) bool { return true }

func blobRoundTrip(s blobSuite) {
	want := map[store.Digest]int64{}
	for _, size := range []int{0, 1, 256<<10 - 1, 256 << 10, 1 << 20, large} {
		content := noise(size)
		info, sum := s.put(content), sha256.Sum256(content)
		equal(s.T, info.Digest, store.Digest(hex.EncodeToString(sum[:])))
		s.holds(info.Digest, content)
		want[info.Digest] = info.Stored
	}
	equal(s.T, s.sizes(tenant), want)
	for _, err := range s.All(s.Context(), tenant) {
		check(s.T, err)
		break // an iterator that goes on would panic
	}
}

func blobsShared(s blobSuite) {
	for _, content := range [][]byte{bytes.Repeat([]byte("berth "), 9000), make([]byte, large)} {
		first := s.put(content)
		between := moment()
		second := s.put(content)
		equal(s.T, first.Stored > 0 && first.Stored < int64(len(content)/50), true)
		equal(s.T, second.Touched.After(between), true)
		equal(s.T, s.sweep(moment(), nothing), first.Stored)
	}
}

func blobsApart(s blobSuite) {
	mine := s.put([]byte("secret")).Digest
	for _, other := range []string{"rival", "", "ACME", "../acme", "acme/"} {
		fails(s.T, fault.NotFound, errorOf(s.read(other, mine)))
		fails(s.T, fault.NotFound, errorOf(s.Touch(s.Context(), other, mine)))
		equal(s.T, len(s.sizes(other)), 0)
		check(s.T, errorOf(s.Put(s.Context(), other, strings.NewReader("secret"))))
		check(s.T, errorOf(s.Sweep(s.Context(), other, moment(), nothing)))
	}
	s.holds(mine, []byte("secret"))
	for _, malformed := range []store.Digest{"", "..", "./" + mine, mine[:63], oddBytes} {
		fails(s.T, fault.NotFound, errorOf(s.read(tenant, malformed)))
		fails(s.T, fault.NotFound, errorOf(s.Touch(s.Context(), tenant, malformed)))
	}
}

func blobDamage(s blobSuite) {
	for _, content := range [][]byte{noise(1000), noise(large)} {
		d := s.put(content).Digest
		for _, edit := range []func([]byte) []byte{
			func(b []byte) []byte { b[len(b)/2] ^= 1; return b },
			func(b []byte) []byte { b[0] ^= 1; return b },
			func(b []byte) []byte { return b[:len(b)/2] },
			func(b []byte) []byte { return b[:0] },
		} {
			s.rewrite(d, edit)
			fails(s.T, fault.Damaged, errorOf(s.read(tenant, d)))
			s.put(content)
			s.holds(d, content)
		}
	}
}

// onRead is an empty reader that calls itself.
type onRead func()

func (do onRead) Read([]byte) (int, error) {
	do()
	return 0, io.EOF
}

func failedPut(s blobSuite) {
	for _, size := range []int{10, large} {
		// A cut stream is not the end of the content.
		for _, broken := range []error{errors.New("broken"), io.ErrUnexpectedEOF} {
			_, err := s.Put(s.Context(), tenant, io.MultiReader(bytes.NewReader(noise(size)), iotest.ErrReader(broken)))
			equal(s.T, errors.Is(err, broken), true)
		}
		ctx, cancel := context.WithCancel(s.Context())
		content := io.MultiReader(bytes.NewReader(noise(size)), onRead(cancel), strings.NewReader("more"))
		fails(s.T, fault.Canceled, errorOf(s.Put(ctx, tenant, content)))
	}
	equal(s.T, len(s.sizes(tenant)), 0)
	equal(s.T, s.sweep(moment(), nothing), 0)
}

func sweepBlobs(s blobSuite) {
	old, kept, touched := s.put([]byte("old")), s.put([]byte("kept")), s.put([]byte("touched"))
	before := moment()
	recent := s.put([]byte("recent"))
	check(s.T, errorOf(s.Touch(s.Context(), tenant, touched.Digest)))
	equal(s.T, s.sweep(before, func(d store.Digest) bool { return d == kept.Digest }), old.Stored)
	equal(s.T, s.sizes(tenant), map[store.Digest]int64{
		kept.Digest: kept.Stored, touched.Digest: touched.Stored, recent.Digest: recent.Stored,
	})
	fails(s.T, fault.NotFound, errorOf(s.Touch(s.Context(), tenant, old.Digest)))
}

func touchDuringSweep(s blobSuite) {
	d := s.put([]byte("wanted again")).Digest
	equal(s.T, s.sweep(moment(), func(store.Digest) bool {
		check(s.T, errorOf(s.Touch(s.Context(), tenant, d)))
		return false
	}), 0)
	s.holds(d, []byte("wanted again"))
}

func sweepStalledPut(s blobSuite) {
	var freed int64
	putSweeping := func(before time.Time) error {
		sweep := onRead(func() { freed = s.sweep(before, everything) })
		return errorOf(s.Put(s.Context(), tenant,
			io.MultiReader(bytes.NewReader(noise(large)), sweep, bytes.NewReader(noise(large)))))
	}
	fails(s.T, fault.Busy, putSweeping(time.Now().Add(time.Hour)))
	equal(s.T, freed > 0, true)
	equal(s.T, len(s.sizes(tenant)), 0)
	check(s.T, putSweeping(time.Now().Add(-time.Hour)))
	equal(s.T, freed, 0)
}

func racingPuts(s blobSuite) {
	var (
		callers  sync.WaitGroup
		outcomes tally
	)
	for i := range 12 {
		callers.Go(func() {
			info, err := s.Put(s.Context(), tenant, bytes.NewReader(noise([]int{100, large}[i%2])))
			outcomes.add(errors.Join(err, errorOf(s.read(tenant, info.Digest))))
		})
	}
	callers.Wait()
	equal(s.T, outcomes.codes, map[fault.Code]int{"": 12})
	equal(s.T, len(s.sizes(tenant)), 2)
	equal(s.T, s.sweep(moment(), everything), 0)
}
