package postgres_test

import (
	"database/sql"
	"os"
	"testing"

	"github.com/pressly/goose/v3"

	"github.com/berth/berth/internal/dev/pgtest"
	"github.com/berth/berth/store"
)

func TestARecordOfTheFirstSchemaOpensWhole(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	db, err := sql.Open("pgx", url)
	check(t, err)
	first, err := goose.NewProvider(goose.DialectPostgres, db, os.DirFS("migrations"),
		goose.WithTableName("berth_schema"))
	check(t, err)
	_, err = first.UpTo(t.Context(), 1)
	check(t, err)
	check(t, db.Close())
	pgtest.Exec(t, url, `INSERT INTO records
		(tenant, id, seq, scope, name, closed, state, owned, version, created, updated, artifacts, data)
		VALUES ('acme', 'w1', 1, '/shop', 'fix', 0, 'active', true, 3, 1, 1, 'null', '{"provider":"local"}')`)

	s := open(t, url)
	all, _, err := s.List(t.Context(), store.Query{Tenant: "acme", Limit: 10})
	check(t, err)
	if len(all) != 1 || all[0].Name != "fix" || all[0].Version != 3 || all[0].Labels != nil ||
		string(all[0].Data) != `{"provider":"local"}` {
		t.Errorf("got %+v", all)
	}
	all, _, err = s.List(t.Context(), store.Query{Tenant: "acme", Labels: map[string]string{"user": ""}, Limit: 10})
	check(t, err)
	if len(all) != 0 {
		t.Errorf("a label selects %+v", all)
	}
}
