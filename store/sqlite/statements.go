package sqlite

import (
	"context"
	"database/sql/driver"

	modernc "modernc.org/sqlite"
)

// connector opens connections that keep their statements, since parsing one
// takes longer than running it. The store has a few dozen in all.
type connector string

func (c connector) Driver() driver.Driver { return &modernc.Driver{} }

func (c connector) Connect(context.Context) (driver.Conn, error) {
	conn, err := c.Driver().Open(string(c))
	if err != nil {
		return nil, err
	}
	return &keeper{connection: conn.(connection), kept: map[string]statement{}}, nil
}

type connection interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ExecerContext
	driver.SessionResetter
	driver.Validator
}

type statement interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

// keeper needs a query's rows to be closed before that query is made again. It
// lets a statement that has begun finish: each is short, and watching for a
// cancellation would cost a goroutine.
type keeper struct {
	connection
	kept map[string]statement
	// pragma is the last that was set.
	pragma string
}

// set is for a pragma, which SQLite may act on as it parses it and not again.
func (k *keeper) set(ctx context.Context, pragma string) (err error) {
	if pragma != k.pragma {
		k.pragma = ""
		_, err = k.connection.ExecContext(ctx, pragma, nil)
		if err == nil {
			k.pragma = pragma
		}
	}
	return err
}

func (k *keeper) statement(ctx context.Context, query string) (statement, error) {
	if s := k.kept[query]; s != nil || ctx.Err() != nil {
		return s, ctx.Err()
	}
	s, err := k.Prepare(query)
	if err != nil {
		return nil, err
	}
	k.kept[query] = s.(statement)
	return k.kept[query], nil
}

func (k *keeper) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	s, err := k.statement(ctx, query)
	if err != nil {
		return nil, err
	}
	return s.ExecContext(context.WithoutCancel(ctx), args)
}

func (k *keeper) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	s, err := k.statement(ctx, query)
	if err != nil {
		return nil, err
	}
	return s.QueryContext(context.WithoutCancel(ctx), args)
}

func (k *keeper) Close() error {
	for _, s := range k.kept {
		_ = s.Close() // it repeats the statement's last failure
	}
	return k.connection.Close()
}
