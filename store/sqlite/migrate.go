package sqlite

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/pressly/goose/v3"

	"github.com/berth/berth/store/internal/disk"
	"github.com/berth/berth/store/internal/sqlstore"
)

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
