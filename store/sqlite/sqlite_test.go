package sqlite_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/store"
	"github.com/berth/berth/store/files"
	"github.com/berth/berth/store/internal/firststart"
	"github.com/berth/berth/store/sqlite"
	"github.com/berth/berth/store/storetest"
)

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func open(tb testing.TB, path string) *sqlite.Store {
	tb.Helper()
	s, err := sqlite.Open(tb.Context(), path)
	check(tb, err)
	tb.Cleanup(func() { check(tb, s.Close()) })
	return s
}

func newPath(tb testing.TB) string { return filepath.Join(tb.TempDir(), "berth.db") }

// raw is a connection of another program.
func raw(tb testing.TB, path, statement string) *sql.DB {
	tb.Helper()
	db, err := sql.Open("sqlite", path)
	check(tb, err)
	tb.Cleanup(func() { _ = db.Close() })
	db.SetMaxOpenConns(1)
	_, err = db.Exec(statement)
	check(tb, err)
	return db
}

func create(ctx context.Context, s store.Store, id string) error {
	_, err := s.Create(ctx, store.Record{Key: store.Key{ID: id}, Name: id}, store.Holder{ID: "h", TTL: time.Hour}, 0)
	return err
}

func TestStore(t *testing.T) {
	t.Parallel()
	storetest.Store(t, func(t *testing.T) func() store.Store {
		path := newPath(t)
		return func() store.Store { return open(t, path) }
	})
}

func TestRacingFirstOpens(t *testing.T) {
	t.Parallel()
	firststart.Race(t, func() string { return newPath(t) }, sqlite.Open)
}

func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	check(t, err)
	all := map[string]string{}
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		check(t, err)
		all[entry.Name()] = string(data)
	}
	return all
}

func TestDatabaseThatCannotBeUsedIsLeftUntouched(t *testing.T) {
	t.Parallel()
	newer, garbage := newPath(t), newPath(t)
	check(t, open(t, newer).Close())
	check(t, raw(t, newer, `INSERT INTO berth_schema (version_id, is_applied) VALUES (9999, true)`).Close())
	check(t, os.Remove(newer+".lock"))
	check(t, os.WriteFile(garbage, []byte("these are somebody's notes, not a database"), 0o600))
	for path, code := range map[string]fault.Code{newer: fault.Unsupported, garbage: fault.Damaged} {
		before := contents(t, filepath.Dir(path))
		if _, err := sqlite.Open(t.Context(), path); !fault.Is(err, code) || fault.From(err).Hint == "" {
			t.Errorf("got %v, want %s with a hint", err, code)
		}
		if !maps.Equal(before, contents(t, filepath.Dir(path))) {
			t.Errorf("refusing with %s changed the directory", code)
		}
	}
}

func TestPathThatCannotBeWrittenIsInvalid(t *testing.T) {
	t.Parallel()
	file := newPath(t)
	check(t, os.WriteFile(file, nil, 0o600))
	for _, path := range []string{filepath.Join(file, "berth.db"), t.TempDir()} {
		if _, err := sqlite.Open(t.Context(), path); !fault.Is(err, fault.Invalid) {
			t.Errorf("%s: got %v, want invalid", path, err)
		}
	}
}

func TestDatabaseIsPrivateAndWhereItWasAskedFor(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "a b?mode=ro#%41", "new", "berth.db")
	check(t, create(t.Context(), open(t, path), "a"))
	for _, name := range []string{filepath.Dir(path), path, path + "-wal", path + "-shm"} {
		stat, err := os.Stat(name)
		check(t, err)
		if stat.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has the mode %v", name, stat.Mode())
		}
	}
}

func TestLeftoversDoNotSpoilAFirstOpen(t *testing.T) {
	t.Parallel()
	earlier := newPath(t)
	check(t, create(t.Context(), open(t, earlier), "a"))
	for name, content := range map[string]string{
		"berth.db":     "",
		"berth.db.new": "half a database",
		"berth.db-wal": contents(t, filepath.Dir(earlier))["berth.db-wal"],
	} {
		path := newPath(t)
		check(t, os.WriteFile(filepath.Join(filepath.Dir(path), name), []byte(content), 0o600))
		if err := create(t.Context(), open(t, path), "a"); err != nil {
			t.Errorf("after %s: %v", name, err)
		}
	}
}

func TestLocksHoldUpOnlyWriters(t *testing.T) {
	t.Parallel()
	path := newPath(t)
	check(t, create(t.Context(), open(t, path), "a"))
	migrating := flock.New(path + ".lock")
	check(t, migrating.Lock())
	defer migrating.Close()
	writer := raw(t, path, `BEGIN IMMEDIATE`)

	s := open(t, path)
	_, err := s.Get(t.Context(), store.Key{ID: "a"})
	check(t, err)
	brief, cancel := context.WithTimeout(t.Context(), 150*time.Millisecond)
	defer cancel()
	if err := create(brief, s, "b"); !fault.Is(err, fault.Canceled) {
		t.Fatalf("got %v, want canceled", err)
	}
	time.AfterFunc(300*time.Millisecond, func() { _ = writer.Close() })
	check(t, create(t.Context(), s, "b"))
}

func TestAcknowledgedEventsSurviveAKill(t *testing.T) {
	t.Parallel()
	if path := os.Getenv("BERTH_TEST_WRITER"); path != "" {
		for s := open(t, path); ; fmt.Println("logged") {
			_, err := s.Apply(t.Context(), store.Batch{Events: []api.Event{{Type: "test.happened"}}})
			check(t, err)
		}
	}
	path := newPath(t)
	writer := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	writer.Env = append(os.Environ(), "BERTH_TEST_WRITER="+path)
	out, err := writer.StdoutPipe()
	check(t, err)
	check(t, writer.Start())
	acknowledged := 0
	for lines := bufio.NewScanner(out); lines.Scan() && lines.Text() == "logged"; {
		acknowledged++
		if acknowledged == 200 {
			check(t, writer.Process.Kill())
		}
	}
	_ = writer.Wait()
	events, err := open(t, path).Events(t.Context(), store.Key{}, 0, 0)
	check(t, err)
	if acknowledged < 200 || len(events) < acknowledged {
		t.Fatalf("%d events were acknowledged, and %d are there", acknowledged, len(events))
	}
}

func TestFullDiskIsALimitAndLosesNothing(t *testing.T) {
	t.Parallel()
	need.Root(t)
	dir := t.TempDir()
	if out, err := exec.Command("mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", dir).CombinedOutput(); err != nil {
		need.Skip(t, "needs to mount a tmpfs: %s", out)
	}
	t.Cleanup(func() { check(t, exec.Command("umount", dir).Run()) })
	s, blobs := open(t, filepath.Join(dir, "berth.db")), files.Open(dir)
	check(t, create(t.Context(), s, "a"))

	content := make([]byte, 2<<20)
	_, _ = rand.Read(content)
	if _, err := blobs.Put(t.Context(), "", bytes.NewReader(content)); !fault.Is(err, fault.Limit) {
		t.Errorf("a put gave %v, want limit", err)
	}
	check(t, create(t.Context(), s, "b")) // the put has given its space back
	if _, err := s.Apply(t.Context(),
		store.Batch{Changes: []store.Change{{Item: store.Item{Value: content}}}}); !fault.Is(err, fault.Limit) {
		t.Errorf("a batch gave %v, want limit", err)
	}
	check(t, create(t.Context(), s, "c"))
	if records, _, err := s.List(t.Context(), store.Query{}); err != nil || len(records) != 3 {
		t.Fatal(len(records), err)
	}
}
