package sqlstore

import (
	"context"
	"database/sql"
	"io/fs"

	"github.com/pressly/goose/v3"

	"github.com/berth/berth/fault"
)

// versionTable is where every berth, however old, looks for the version.
const versionTable = "berth_schema"

// Schema is an engine's migrations.
type Schema struct {
	Dialect goose.Dialect
	// Files has a directory "migrations" of files numbered from 1, without gaps.
	Files fs.FS
	// HasTable counts the tables named $1.
	HasTable string
}

// Current reports, without writing or locking, whether a database needs no
// migration. It fails with unsupported when a newer berth has written it.
func (s Schema) Current(ctx context.Context, db *sql.DB, name string) (bool, error) {
	known, err := fs.ReadDir(s.Files, "migrations")
	if err != nil {
		return false, err
	}
	var tables, version int
	if err := db.QueryRowContext(ctx, s.HasTable, versionTable).Scan(&tables); err != nil || tables == 0 {
		return false, err
	}
	err = db.QueryRowContext(ctx, `SELECT coalesce(max(version_id), 0) FROM `+versionTable).Scan(&version)
	if err != nil {
		return false, err
	}
	if version > len(known) {
		return false, fault.New(fault.Unsupported,
			"%s was written by a newer berth (schema %d; this one knows %d); nothing was changed",
			name, version, len(known)).WithHint("upgrade berth")
	}
	return version == len(known), nil
}

// Migrate brings a database up to date. The caller keeps other migrations out.
func (s Schema) Migrate(ctx context.Context, db *sql.DB, name string) error {
	if current, err := s.Current(ctx, db, name); err != nil || current {
		return err
	}
	files, err := fs.Sub(s.Files, "migrations")
	if err != nil {
		return err
	}
	migrations, err := goose.NewProvider(s.Dialect, db, files, goose.WithTableName(versionTable),
		goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	_, err = migrations.Up(ctx)
	return err
}
