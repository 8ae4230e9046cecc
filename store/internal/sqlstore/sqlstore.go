// Package sqlstore implements [store.Store] once, in the SQL that SQLite and
// PostgreSQL share. An [Engine] supplies what differs.
//
// Writers agree by locking rows, in this order: the workspace's record, then
// the tenant's counters. SQLite has a single writer, so there the order is
// moot. Times are microseconds since the Unix epoch. Columns that may hold any
// bytes, such as paths, are binary; the rest are UTF-8 text.
package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"math"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/store"
)

// Engine is one database.
type Engine struct {
	// Reader and Writer may be the same pool.
	Reader, Writer *sql.DB
	// ForUpdate ends a query whose rows stay locked until the commit.
	ForUpdate string
	// Begin starts a transaction that writes, and reads the store's clock.
	Begin func(ctx context.Context, conn *sql.Conn, d Durability) (*sql.Tx, time.Time, error)
	// Explain gives a driver's error its fault code, and says whether trying
	// again may help. It returns other errors as they are.
	Explain func(error) (passing bool, explained error)
}

// Durability says what a commit has to outlive.
type Durability int

// The durabilities. An engine may give more than is asked.
const (
	PowerLoss  Durability = iota // wait for the disk
	ProcessEnd                   // the operating system's cache is enough
)

// patience is how long a locked or restarting database is waited for.
const patience = 30 * time.Second

// Store is a [store.Store] on an engine.
type Store struct{ db *Engine }

var _ store.Store = (*Store)(nil)

// New returns the store of a database that has been migrated.
func New(db *Engine) *Store { return &Store{db: db} }

// Close closes the engine's pools.
func (s *Store) Close() error {
	return errors.Join(s.db.Reader.Close(), s.db.Writer.Close())
}

// Retry runs attempt until it succeeds or fails for a lasting reason.
func (e *Engine) Retry(ctx context.Context, attempt func() error) error {
	giveUp := time.Now().Add(patience)
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := attempt()
		if _, known := errors.AsType[*fault.Error](err); err == nil || known {
			return err
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		passing, err := e.Explain(err)
		if !passing || time.Now().After(giveUp) {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return fault.New(fault.Canceled, "%w while waiting: %w", ctx.Err(), err)
		}
	}
}

// Write runs a transaction, again from the start after a passing failure. A
// commit whose answer is lost is not repeated: it fails with outcome_unknown.
func (e *Engine) Write(ctx context.Context, d Durability, write func(Tx) error) error {
	return e.Retry(ctx, func() error {
		conn, err := e.Writer.Conn(ctx)
		if err != nil {
			return err
		}
		defer conn.Close()
		tx, now, err := e.Begin(ctx, conn, d)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		if err := write(Tx{Session{ctx: ctx, db: tx}, time.UnixMicro(now.UnixMicro())}); err != nil {
			return err
		}
		err = tx.Commit()
		if err == nil {
			return nil
		}
		if passing, _ := e.Explain(err); passing || ctx.Err() != nil {
			return fault.New(fault.OutcomeUnknown,
				"the database did not confirm a write, which may have been made: %w", err).
				WithHint("repeat the command")
		}
		return err
	})
}

// Session runs the statements of one call.
type Session struct {
	ctx context.Context
	db  interface {
		ExecContext(context.Context, string, ...any) (sql.Result, error)
		QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	}
}

// Tx is a session inside a transaction.
type Tx struct {
	Session
	// Now is the store's clock when the transaction began.
	Now time.Time
}

// Exec returns the number of rows that a statement changed.
func (s Session) Exec(statement string, args ...any) (int64, error) {
	if err := checkText(args); err != nil {
		return 0, err
	}
	result, err := s.db.ExecContext(s.ctx, statement, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// selectRows returns the rows of a query, each decoded by scan.
func selectRows[T any](s Session, scan func(*sql.Rows) (T, error), query string, args ...any) ([]T, error) {
	if err := checkText(args); err != nil {
		return nil, err
	}
	rows, err := s.db.QueryContext(s.ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var all []T
	for rows.Next() {
		row, err := scan(rows)
		if err != nil {
			return nil, err
		}
		all = append(all, row)
	}
	return all, rows.Err()
}

// Query returns the rows of a query that is no part of a transaction.
func Query[T any](
	ctx context.Context, e *Engine, scan func(*sql.Rows) (T, error), query string, args ...any,
) (rows []T, err error) {
	err = e.Retry(ctx, func() error {
		rows, err = selectRows(Session{ctx: ctx, db: e.Reader}, scan, query, args...)
		return err
	})
	return rows, err
}

// QueryRow is [Query] for one row. It fails with missing if there is none.
func QueryRow[T any](
	ctx context.Context, e *Engine, missing error, scan func(*sql.Rows) (T, error), query string, args ...any,
) (row T, err error) {
	rows, err := Query(ctx, e, scan, query, args...)
	if err != nil || len(rows) == 0 {
		return row, cmp.Or(err, missing)
	}
	return rows[0], nil
}

// First returns the first row of a query, and whether there was one.
func First[T any](
	s Session, scan func(*sql.Rows) (T, error), query string, args ...any,
) (row T, found bool, err error) {
	rows, err := selectRows(s, scan, query, args...)
	if err != nil || len(rows) == 0 {
		return row, false, err
	}
	return rows[0], true, nil
}

// Column decodes a row of one column.
func Column[T any](rows *sql.Rows) (value T, err error) {
	err = rows.Scan(&value)
	return value, err
}

// checkText refuses on every engine what PostgreSQL cannot keep as text.
func checkText(args []any) error {
	for _, arg := range args {
		if text, ok := arg.(string); ok && (!utf8.ValidString(text) || strings.ContainsRune(text, 0)) {
			return fault.New(fault.Invalid, "%.80q cannot be an identifier", text).
				WithHint("use UTF-8 text with no NUL")
		}
	}
	return nil
}

// binary is never nil, which drivers would send as NULL.
func binary[T ~string | ~[]byte](value T) []byte { return append([]byte{}, value...) }

func rowLimit(limit int) int64 {
	if limit <= 0 {
		return math.MaxInt64
	}
	return int64(limit)
}

// counter names one of a tenant's counters.
type counter string

const (
	recordCounter counter = "record" // orders records, and guards names and the limit
	tokenCounter  counter = "token"  // outlives a record, so no token is ever given twice
	itemCounter   counter = "item"   // only guards the tenant's own items
	eventCounter  counter = "event"
)

// advance adds to a counter and returns its new value. The row stays locked
// until the commit, so values become visible in order, which those of a
// sequence do not.
func (tx Tx) advance(tenant string, c counter, by int) (int64, error) {
	value, _, err := First(tx.Session, Column[int64], `
		INSERT INTO counters (tenant, name, value) VALUES ($1, $2, $3)
		ON CONFLICT (tenant, name) DO UPDATE SET value = counters.value + excluded.value
		RETURNING value`, tenant, string(c), by)
	return value, err
}
