// Package sqlite keeps berth's state in one SQLite file, which any number of
// processes on one machine may share. It is the default store.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"time"

	driver "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/store"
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
