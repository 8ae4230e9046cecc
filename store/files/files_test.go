package files_test

import (
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/berth/berth/store"
	"github.com/berth/berth/store/files"
	"github.com/berth/berth/store/storetest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func find(t *testing.T, dir string, d store.Digest) string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, "*", "*", string(d)))
	if err != nil || len(paths) != 1 {
		t.Fatal(paths, err)
	}
	return paths[0]
}

func TestBlobs(t *testing.T) {
	t.Parallel()
	storetest.Blobs(t, func(t *testing.T) (store.Blobs, storetest.Rewrite) {
		dir := filepath.Join(t.TempDir(), "blobs")
		return files.Open(dir), func(d store.Digest, edit func([]byte) []byte) {
			stored, err := os.ReadFile(find(t, dir, d))
			check(t, err)
			check(t, os.WriteFile(find(t, dir, d), edit(stored), 0o600))
		}
	})
}

func TestSmallContentThatIsStoredIsNotWrittenAgain(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	put := func() os.FileInfo {
		info, err := files.Open(dir).Put(t.Context(), "acme", strings.NewReader("SECRET=1"))
		check(t, err)
		stat, err := os.Stat(find(t, dir, info.Digest))
		check(t, err)
		return stat
	}
	first, second := put(), put()
	if !os.SameFile(first, second) || first.Mode().Perm() != 0o600 {
		t.Fatalf("got %+v, then %+v; want one private file", first, second)
	}
}

// Not parallel: it reads the whole process's memory statistics.
func TestLargeContentIsStreamedAndLeavesNoMemoryBehind(t *testing.T) {
	const size = 64 << 20
	measure := func() (stats runtime.MemStats) {
		runtime.GC()
		runtime.GC() // a pool lets go in the second round
		runtime.ReadMemStats(&stats)
		return stats
	}
	blobs, before := files.Open(t.TempDir()), measure()
	info, err := blobs.Put(t.Context(), "acme", io.LimitReader(rand.NewChaCha8([32]byte{}), size))
	check(t, err)
	content, err := blobs.Open(t.Context(), "acme", info.Digest)
	check(t, err)
	if n, err := io.Copy(io.Discard, content); err != nil || n != size {
		t.Fatal(n, err)
	}
	check(t, content.Close())
	after := measure()
	if used, kept := after.TotalAlloc-before.TotalAlloc, int64(after.HeapAlloc-before.HeapAlloc); used > size/4 ||
		kept > 512<<10 {
		t.Fatalf("allocated %d bytes and kept %d", used, kept)
	}
	runtime.KeepAlive(blobs)
}
