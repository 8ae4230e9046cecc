// Package postgres keeps berth's state and its blobs in PostgreSQL, so that
// replicas on several machines can share them.
//
// Leases run on the server's clock. Every write, events included, is as durable
// as the server's settings make it. A call waits up to 30 seconds for a server
// that is restarting.
package postgres

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"embed"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/store"
	"github.com/berth/berth/store/internal/sqlstore"
)

// Store is a [store.Store] in a PostgreSQL schema.
type Store struct {
	store.Store
	blobs *blobs
}

// Open connects to a postgres:// URL, as libpq reads it, and creates or migrates
// the tables in the first schema of its search_path. A schema that a newer berth
// has written is left as it is, and the error is unsupported.
//
// The store and its blobs each open up to pool_max_conns connections, so that
// large transfers cannot hold up leases. The default is 4 or the number of CPUs,
// whichever is greater.
func Open(ctx context.Context, url string) (*Store, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil || strings.TrimSpace(url) == "" { // to libpq, no URL means whichever server is nearest
		// The cause quotes the URL, and cannot find the password in a bad one.
		return nil, fault.New(fault.Invalid, "the PostgreSQL URL cannot be used").
			WithHint("write it like postgres://user:password@db.example.com/berth, and check any files that it names")
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = 10 * time.Second
	}
	if err := migrate(ctx, config); err != nil {
		if _, known := errors.AsType[*fault.Error](err); !known {
			_, err = explain(err)
		}
		return nil, err
	}
	return &Store{Store: sqlstore.New(engine(config)), blobs: &blobs{db: engine(config)}}, nil
}

// Blobs returns the blobs in the same schema. They are closed with the store.
func (s *Store) Blobs() store.Blobs { return s.blobs }

// Close ends all connections.
func (s *Store) Close() error { return errors.Join(s.Store.Close(), s.blobs.db.Writer.Close()) }

func engine(config *pgxpool.Config) *sqlstore.Engine {
	db := stdlib.OpenDB(*config.ConnConfig)
	db.SetMaxOpenConns(int(config.MaxConns))
	db.SetMaxIdleConns(int(config.MaxConns))
	db.SetConnMaxIdleTime(config.MaxConnIdleTime)
	return &sqlstore.Engine{Reader: db, Writer: db, ForUpdate: " FOR UPDATE", Begin: begin, Explain: explain}
}

// begin always asks for a durable commit: readers outlive a crash of the server,
// and would miss an event that took the place of one they had seen.
//
// A replica that is paused inside a transaction would keep its row locks, and so
// stop the others from taking over. The server ends such a session.
func begin(ctx context.Context, conn *sql.Conn, _ sqlstore.Durability) (*sql.Tx, time.Time, error) {
	tx, err := conn.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return nil, time.Time{}, err
	}
	var (
		now     time.Time
		timeout string
	)
	err = tx.QueryRowContext(ctx, `SELECT now(), set_config('idle_in_transaction_session_timeout', '5s', true)`).
		Scan(&now, &timeout)
	if err != nil {
		_ = tx.Rollback()
		return nil, time.Time{}, err
	}
	return tx, now, nil
}

//go:embed migrations
var migrations embed.FS

func migrate(ctx context.Context, config *pgxpool.Config) error {
	// Closing this pool also ends the session that holds the lock.
	db := stdlib.OpenDB(*config.ConnConfig)
	defer db.Close()
	name := fmt.Sprintf("the database %q", config.ConnConfig.Database)
	schema := sqlstore.Schema{
		Dialect:  goose.DialectPostgres,
		Files:    migrations,
		HasTable: `SELECT count(*) FROM pg_tables WHERE schemaname = current_schema() AND tablename = $1`,
	}
	if current, err := schema.Current(ctx, db, name); err != nil || current {
		return err
	}
	lock, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	locked, err := lock.ExecContext(ctx, `SELECT pg_advisory_lock(hashtextextended('berth migration ' || nspname, 0))
		FROM pg_namespace WHERE nspname = current_schema()`)
	if err != nil {
		return err
	}
	if schemas, err := locked.RowsAffected(); err != nil || schemas == 0 {
		return fault.New(fault.Invalid, "%s has no schema on the search_path that berth may use", name).
			WithHint("create the schema, and grant USAGE and CREATE on it to the URL's user")
	}
	return schema.Migrate(ctx, db, name)
}

// explain goes by SQLSTATE, whose first two characters are its class.
func explain(err error) (passing bool, explained error) {
	unreachable := fault.New(fault.Busy, "PostgreSQL is not available: %w", err).
		WithHint("check that the server is running at that address, then repeat the command")
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		is := func(prefix string) bool { return strings.HasPrefix(failure.Code, prefix) }
		switch {
		// Lost, rolled back, restarting, ended while idle, crowded.
		case is("08"), is("40"), is("57P"), is("25P03"), is("53300"):
			return true, unreachable
		case is("53"), is("54"):
			return false, fault.New(fault.Limit, "PostgreSQL has reached a limit: %w", err).
				WithHint("check the server's disk and memory, then repeat the command")
		case is("28"), is("3D"), is("3F"), is("42501"):
			return false, fault.New(fault.Invalid, "PostgreSQL refused berth: %w", err).
				WithHint("check the URL's user, password and database; " +
					"its schema must exist and let that user create tables")
		}
		return false, err
	}
	_, network := errors.AsType[net.Error](err)
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	if network || connecting || errors.Is(err, driver.ErrBadConn) || errors.Is(err, sql.ErrConnDone) ||
		errors.Is(err, pgconn.ErrConnClosed) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return true, unreachable
	}
	return false, err
}
