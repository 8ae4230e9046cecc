// Package sqlite keeps berth's state in one SQLite file, which any number of
// processes on one machine may share. It is the default store.
package sqlite

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/pressly/goose/v3"
	driver "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/store"
	"github.com/berth/berth/store/internal/disk"
	"github.com/berth/berth/store/internal/sqlstore"
)

// Store is a [store.Store] in a file.
type Store struct{ store.Store }

// Open opens the database at path, first creating or migrating it if need be.
// One that a newer berth has written is left as it is, and the error is
// unsupported.
//
// On Linux, Open switches the process's SQLite driver to open file description
// locks, unless it has already locked a database. Unlike POSIX locks, these
// survive when other code in the process opens and closes the file.
func Open(ctx context.Context, path string) (*Store, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	_, _ = driver.OFDLocking(true) // where it fails, SQLite's usual locks apply
	db := &sqlstore.Engine{Begin: begin, Explain: func(err error) (bool, error) { return explain(path, err) }}
	db.Reader = pool(path, readers, "query_only(1)")
	// One connection makes this process's writers queue instead of poll.
	db.Writer = pool(path, 1, "fullfsync(1)", "journal_size_limit(4194304)")
	s := &Store{sqlstore.New(db)}
	if err := db.Retry(ctx, func() error { return prepare(ctx, db.Reader, path) }); err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

const readers = 4

// pool connects on first use, and never creates the file. SQLite's own wait for
// a lock cannot be cancelled, so it is short and the engine tries again.
func pool(path string, size int, pragmas ...string) *sql.DB {
	options := url.Values{"mode": {"rw"}, "_txlock": {"immediate"}, "_pragma": append(pragmas, "busy_timeout(100)")}
	db := sql.OpenDB(connector((&url.URL{Scheme: "file", Path: path, RawQuery: options.Encode()}).String()))
	db.SetMaxOpenConns(size)
	db.SetMaxIdleConns(size)
	return db
}

func begin(ctx context.Context, conn *sql.Conn, d sqlstore.Durability) (*sql.Tx, time.Time, error) {
	// The transaction is short, and ending it from another goroutine would
	// leave in doubt whether it had committed.
	ctx = context.WithoutCancel(ctx)
	pragma := "PRAGMA synchronous = FULL"
	if d == sqlstore.ProcessEnd {
		pragma = "PRAGMA synchronous = NORMAL"
	}
	if err := conn.Raw(func(c any) error { return c.(*keeper).set(ctx, pragma) }); err != nil {
		return nil, time.Time{}, err
	}
	tx, err := conn.BeginTx(ctx, nil)
	return tx, time.Now(), err
}

func explain(path string, err error) (passing bool, explained error) {
	failure, ok := errors.AsType[*driver.Error](err)
	if !ok {
		return false, err
	}
	const primary = 0xff // the rest of a result code only refines it
	switch failure.Code() & primary {
	case codes.SQLITE_BUSY, codes.SQLITE_PROTOCOL:
		return true, fault.New(fault.Busy, "another process keeps %s locked: %w", path, err).
			WithHint("look for a berth process that is suspended, then repeat the command")
	case codes.SQLITE_FULL:
		return false, fault.New(fault.Limit, "the disk that holds %s is full: %w", path, err).
			WithHint("free some disk space, then repeat the command")
	case codes.SQLITE_CORRUPT, codes.SQLITE_NOTADB:
		return false, fault.New(fault.Damaged, "%s cannot be read: %w", path, err).
			WithHint("restore it from a backup, or move it away to start afresh; trees and branches are not in it")
	case codes.SQLITE_CANTOPEN, codes.SQLITE_READONLY, codes.SQLITE_PERM:
		return false, unwritable(path, err)
	}
	return false, fmt.Errorf("%s: %w", path, err)
}

func unwritable(path string, err error) error {
	if fault.Is(err, fault.Limit) {
		return err
	}
	return fault.New(fault.Invalid, "cannot write %s: %w", path, err).
		WithHint("check who owns it and its directory, or set BERTH_HOME to a directory that you can write")
}

//go:embed migrations
var migrations embed.FS

func schema() sqlstore.Schema {
	return sqlstore.Schema{
		Dialect:  goose.DialectSQLite3,
		Files:    migrations,
		HasTable: `SELECT count(*) FROM sqlite_schema WHERE name = $1`,
	}
}

// prepare takes no lock and writes nothing when the database is up to date.
func prepare(ctx context.Context, reader *sql.DB, path string) error {
	if _, err := os.Stat(path); err == nil {
		if current, err := schema().Current(ctx, reader, path); err != nil || current {
			return err
		}
	}
	if err := disk.MakeDir(filepath.Dir(path)); err != nil {
		return unwritable(path, err)
	}
	lock := flock.New(path + ".lock")
	if _, err := lock.TryLockContext(ctx, 5*time.Millisecond); err != nil {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		return unwritable(path, err)
	}
	defer lock.Close()
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return create(ctx, path)
	}
	return migrate(ctx, path, "synchronous(FULL)")
}

// create builds the database beside its place and renames it, so that nobody
// sees it half-made. Switching to WAL fails at once if anyone else is reading.
func create(ctx context.Context, path string) error {
	draft := path + ".new"
	// A log that has outlived its database would be replayed into this one.
	for _, stale := range []string{path + "-wal", path + "-shm", draft + "-wal", draft + "-shm", draft + "-journal"} {
		if err := os.Remove(stale); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return unwritable(path, err)
		}
	}
	if err := os.WriteFile(draft, nil, 0o600); err != nil {
		return unwritable(path, err)
	}
	defer os.Remove(draft)
	if err := migrate(ctx, draft, "synchronous(OFF)"); err != nil {
		return err
	}
	if err := disk.Sync(draft); err != nil {
		return err
	}
	if err := os.Rename(draft, path); err != nil {
		return err
	}
	return disk.Sync(filepath.Dir(path))
}

func migrate(ctx context.Context, path, synchronous string) error {
	db := pool(path, 1, synchronous)
	defer db.Close()
	if err := schema().Migrate(ctx, db, path); err != nil {
		return err
	}
	_, err := db.ExecContext(ctx, "PRAGMA journal_mode = WAL")
	return err
}
