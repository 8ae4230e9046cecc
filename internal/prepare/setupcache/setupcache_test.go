package setupcache

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/tarball"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/state/statedir"
)

const origin = "/trees/first"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func lock(t *testing.T, c Cache, key string) *Entry {
	t.Helper()
	e := must(c.Lock(t.Context(), key, func() { t.Errorf("%s is locked", key) }))
	t.Cleanup(e.Unlock)
	return e
}

// archiveOf takes a content that starts with "-> " for a link's target.
func archiveOf(files map[string]string, modified time.Time) io.Reader {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for name, content := range files {
		h := &tar.Header{Name: name, Size: int64(len(content)), ModTime: modified}
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			h.Typeflag, h.Linkname, h.Size = tar.TypeSymlink, target, 0
		}
		must(0, w.WriteHeader(h))
		must(io.WriteString(w, content[:h.Size]))
	}
	must(0, w.Close())
	return &archive
}

func read(e *Entry, dir record.Dir, replacing bool) (map[string]string, map[string]time.Time, error) {
	archive, err := e.Open(dir, replacing)
	if err != nil {
		return nil, nil, err
	}
	defer archive.Close()
	files, times := map[string]string{}, map[string]time.Time{}
	err = tarball.Each(archive, func(h *tar.Header, content io.Reader) error {
		text, err := io.ReadAll(content)
		files[h.Name], times[h.Name] = string(text), h.ModTime
		if h.Typeflag == tar.TypeSymlink {
			files[h.Name] = "-> " + h.Linkname
		}
		return err
	})
	return files, times, err
}

func TestOutputsNameTheWorkspaceThatReadsThem(t *testing.T) {
	e := lock(t, Cache{Dir: t.TempDir(), Budget: 1 << 20}, "key")
	outputs := func(dir string) map[string]string {
		return map[string]string{
			"script": "cd " + dir + "/work", "link": "-> " + dir + "/work",
			"sibling": origin + "-old", "binary": "\x00" + origin,
		}
	}
	must(0, e.Fill(archiveOf(outputs(origin), time.Now()), origin, nil))
	got, _, err := read(e, "/trees/the-second", false)
	if want := outputs("/trees/the-second"); err != nil || !maps.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestBuiltOutputsAreOlderThanTheSourcesUnlessTheyReplaceOthers(t *testing.T) {
	dir := record.Dir(t.TempDir())
	must(0, os.MkdirAll(dir.Host(), 0o700))
	must(0, statedir.MarkCreated(dir))
	born := must(os.Stat(statedir.CreatedFile(dir))).ModTime()
	built := born.Add(time.Hour).Truncate(time.Second)
	e := lock(t, Cache{Dir: t.TempDir(), Budget: 1 << 20}, "key")
	outputs := map[string]string{"out": "", "node_modules/a": "", "site-packages/a": ""}
	must(0, e.Fill(archiveOf(outputs, built), origin, nil))

	_, times, err := read(e, dir, false)
	if err != nil || !times["out"].Before(born) || !times["node_modules/a"].Equal(built) {
		t.Errorf("in a new tree the times are %v, %v", times, err)
	}
	_, times, err = read(e, dir, true)
	recent := !times["out"].Before(born.Truncate(time.Second)) && times["out"].Before(built)
	if err != nil || !recent || !times["site-packages/a"].Equal(built) {
		t.Errorf("in place of others the times are %v, %v", times, err)
	}
}

func TestWhatIsRefusedLeavesNothing(t *testing.T) {
	for code, content := range map[fault.Code]string{fault.Denied: "a hunter2 b", fault.Limit: noise(8000)} {
		c := Cache{Dir: t.TempDir(), Budget: 2000}
		e := lock(t, c, "key")
		archive := iotest.OneByteReader(archiveOf(map[string]string{"file": content}, time.Now()))
		err := e.Fill(archive, origin, []string{"", "hunter2\n"})
		if left := must(os.ReadDir(c.Dir)); !fault.Is(err, code) || len(left) != 1 {
			t.Errorf("got %v, want %s; and the cache has %v", err, code, left)
		}
	}
}

// noise does not compress.
func noise(size int) string {
	data := make([]byte, size)
	must(rand.Read(data))
	return string(data)
}

func TestDamageShowsAsAFailedRead(t *testing.T) {
	e := lock(t, Cache{Dir: t.TempDir(), Budget: 1 << 20}, "key")
	must(0, e.Fill(archiveOf(map[string]string{"file": noise(500_000)}, time.Now()), origin, nil))
	whole := must(os.ReadFile(e.path))
	flipped := bytes.Clone(whole)
	flipped[len(flipped)/2]++
	for how, content := range map[string][]byte{"emptied": nil, "cut": whole[:len(whole)-2], "flipped": flipped} {
		must(0, os.WriteFile(e.path, content, 0o600))
		if _, _, err := read(e, origin, false); err == nil {
			t.Errorf("an entry that was %s can be read", how)
		}
	}
}

func TestTheEntryUsedLongestAgoMakesRoom(t *testing.T) {
	c := Cache{Dir: t.TempDir(), Budget: 25_000}
	fill := func(key string, age time.Duration) *Entry {
		e := lock(t, c, key)
		must(0, e.Fill(archiveOf(map[string]string{"file": noise(10_000)}, time.Now()), origin, nil))
		must(0, os.Chtimes(e.path, time.Time{}, time.Now().Add(-age)))
		return e
	}
	used, unused := fill("used", 2*time.Hour), fill("unused", time.Hour)
	must(used.Open(origin, false)).Close()
	for e, want := range map[*Entry]error{fill("new", 0): nil, used: nil, unused: fs.ErrNotExist} {
		if _, _, err := read(e, origin, false); !errors.Is(err, want) {
			t.Errorf("%s gave %v, want %v", e.path, err, want)
		}
	}
}

func TestASecondBuilderWaitsForTheFirst(t *testing.T) {
	c := Cache{Dir: t.TempDir()}
	first := lock(t, c, "key")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, err := c.Lock(ctx, "key", cancel); !errors.Is(err, context.Canceled) {
		t.Errorf("while the first has the lock, got %v", err)
	}
	must(c.Lock(t.Context(), "key", first.Unlock)).Unlock()
}
