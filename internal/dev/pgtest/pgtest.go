// Package pgtest gives a test a PostgreSQL schema of its own.
package pgtest

import (
	"context"
	"crypto/rand"
	"net/url"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/berth/berth/internal/dev/need"
)

// URL leads to a new, empty schema on the server that BERTH_TEST_POSTGRES
// names. The schema is dropped when the test ends.
func URL(tb testing.TB) string {
	tb.Helper()
	server := need.Env(tb, "BERTH_TEST_POSTGRES")
	u, err := url.Parse(server)
	if err != nil {
		tb.Fatalf("BERTH_TEST_POSTGRES: %v", err)
	}
	schema := "test_" + strings.ToLower(rand.Text())
	Exec(tb, server, "CREATE SCHEMA "+schema)
	tb.Cleanup(func() { Exec(tb, server, "DROP SCHEMA "+schema+" CASCADE") })
	query := u.Query()
	query.Set("search_path", schema)
	u.RawQuery = query.Encode()
	return u.String()
}

// Exec runs a statement on a connection of its own, also during clean-up.
func Exec(tb testing.TB, url, statement string, args ...any) {
	tb.Helper()
	ctx := context.WithoutCancel(tb.Context())
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		tb.Fatal(err)
	}
	defer func() { _ = conn.Close(ctx) }()
	if _, err := conn.Exec(ctx, statement, args...); err != nil {
		tb.Fatalf("%s: %v", statement, err)
	}
}
