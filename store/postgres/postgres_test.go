package postgres_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/internal/dev/pgtest"
	"github.com/berth/berth/store"
	"github.com/berth/berth/store/internal/firststart"
	"github.com/berth/berth/store/postgres"
	"github.com/berth/berth/store/storetest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, url string) *postgres.Store {
	t.Helper()
	s, err := postgres.Open(t.Context(), url)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

func column[T any](t *testing.T, url, query string, args ...any) (value T) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	check(t, err)
	defer func() { _ = conn.Close(t.Context()) }()
	check(t, conn.QueryRow(t.Context(), query, args...).Scan(&value))
	return value
}

func TestStore(t *testing.T) {
	t.Parallel()
	storetest.Store(t, func(t *testing.T) func() store.Store {
		url := pgtest.URL(t)
		return func() store.Store { return open(t, url) }
	})
}

func TestBlobs(t *testing.T) {
	t.Parallel()
	storetest.Blobs(t, func(t *testing.T) (store.Blobs, storetest.Rewrite) {
		url := pgtest.URL(t)
		return open(t, url).Blobs(), func(d store.Digest, edit func([]byte) []byte) {
			const first = ` WHERE n = 0 AND upload = (SELECT id FROM uploads WHERE digest = $1)`
			pgtest.Exec(t, url, `UPDATE chunks SET data = $2`+first, d,
				edit(column[[]byte](t, url, `SELECT data FROM chunks`+first, d)))
		}
	})
}

func TestRacingFirstOpens(t *testing.T) {
	t.Parallel()
	need.Env(t, "BERTH_TEST_POSTGRES")
	firststart.Race(t, func() string { return pgtest.URL(t) }, postgres.Open)
}

func TestSweepGoesPastOnePage(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	blobs := open(t, url).Blobs()
	pgtest.Exec(t, url,
		`INSERT INTO uploads SELECT i, 'acme', md5(i::text) || md5(i::text), 1, 0 FROM generate_series(1, 1234) i`)
	if freed, err := blobs.Sweep(t.Context(), "acme", time.Now(),
		func(store.Digest) bool { return false }); err != nil || freed != 1234 {
		t.Fatal(freed, err)
	}
}

func TestSchemaOfANewerBerthIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	pgtest.Exec(t, url, `CREATE TABLE berth_schema AS SELECT 9999 AS version_id`)
	if _, err := postgres.Open(t.Context(), url); !fault.Is(err, fault.Unsupported) {
		t.Fatalf("got %v, want unsupported", err)
	}
	if n := column[int](t, url, `SELECT count(*) FROM pg_tables WHERE schemaname = current_schema()`); n != 1 {
		t.Fatalf("there are now %d tables", n)
	}
}

func refused(t *testing.T, url string, code fault.Code) {
	t.Helper()
	_, err := postgres.Open(t.Context(), url)
	if !fault.Is(err, code) || fault.From(err).Hint == "" || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("%s: got %v, want %s with a hint and no password", url, err, code)
	}
}

func TestBadURLIsExplainedWithoutItsPassword(t *testing.T) {
	t.Parallel()
	refused(t, "", fault.Invalid)
	refused(t, "postgres://me:hunter2@/berth?port=many", fault.Invalid)
	refused(t, "postgres://me:hunter2@/berth?host="+t.TempDir(), fault.Busy)
}

func TestMissingSchemaIsExplained(t *testing.T) {
	t.Parallel()
	refused(t, strings.Replace(pgtest.URL(t), "search_path=", "search_path=no_", 1), fault.Invalid)
}

// ownServer starts a server that the test may crash.
func ownServer(t *testing.T) (url string, restart func()) {
	need.Env(t, "BERTH_TEST_POSTGRES")
	need.Env(t, "BERTH_TEST_LONG")
	dir := fmt.Sprintf("/tmp/berth-postgres-%x", rand.Uint64()) // short, and open to the server's user
	run := func(action string) string {
		script := exec.Command("../../.ci/postgres.sh", action)
		script.Env, script.Stderr = append(os.Environ(), "BERTH_POSTGRES_DIR="+dir), os.Stderr
		out, err := script.Output()
		check(t, err)
		return strings.TrimSpace(string(out))
	}
	t.Cleanup(func() { run("down") })
	return run("up"), func() { run("restart") }
}

type onRead func()

func (do onRead) Read([]byte) (int, error) {
	do()
	return 0, io.EOF
}

func TestServerCrashLosesNothingThatWasAcknowledged(t *testing.T) {
	t.Parallel()
	url, restart := ownServer(t)
	s := open(t, url)
	r, err := s.Create(t.Context(), store.Record{Key: store.Key{ID: "a"}}, store.Holder{ID: "h", TTL: time.Hour}, 0)
	check(t, err)

	var (
		writers      sync.WaitGroup
		acknowledged sync.Map
	)
	writing, stop := context.WithCancel(t.Context())
	defer writers.Wait()
	defer stop()
	for w := range 3 {
		writers.Go(func() {
			for i := 0; writing.Err() == nil; i++ {
				id := fmt.Sprint(w, "-", i)
				_, err := s.Apply(t.Context(),
					store.Batch{Owner: r.Key, Token: r.Lease.Token, Events: []api.Event{{ID: id}}})
				if err == nil {
					acknowledged.Store(id, true)
				} else if !fault.Is(err, fault.OutcomeUnknown) {
					t.Error(err)
				}
			}
		})
	}

	content := make([]byte, 6<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	half := len(content) / 2
	info, err := s.Blobs().Put(t.Context(), "",
		io.MultiReader(bytes.NewReader(content[:half]), onRead(restart), bytes.NewReader(content[half:])))
	check(t, err)
	stored, err := s.Blobs().Open(t.Context(), "", info.Digest)
	check(t, err)
	defer stored.Close()
	got, err := io.ReadAll(io.MultiReader(io.LimitReader(stored, int64(half)), onRead(restart), stored))
	if err != nil || !bytes.Equal(got, content) {
		t.Fatalf("read %d bytes: %v", len(got), err)
	}
	stop()
	writers.Wait()

	_, err = s.Renew(t.Context(), r.Lease)
	check(t, err)
	events, err := s.Events(t.Context(), r.Key, 0, 0)
	if err != nil || len(events) == 0 {
		t.Fatal(len(events), err)
	}
	for _, e := range events {
		acknowledged.Delete(e.ID)
	}
	for id := range acknowledged.Range {
		t.Errorf("the event %s was lost", id)
	}
}
