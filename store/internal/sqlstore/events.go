package sqlstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/store"
)

// log comes last in a transaction, because the tenant's other writers of
// events wait from here until the commit.
func (tx Tx) log(owner store.Key, events []api.Event) error {
	if len(events) == 0 {
		return nil
	}
	last, err := tx.advance(owner.Tenant, eventCounter, len(events))
	if err != nil {
		return err
	}
	first := last - int64(len(events)) + 1
	for i, e := range events {
		attrs, err := json.Marshal(e.Attrs)
		if err != nil {
			return err
		}
		if e.Time.IsZero() {
			e.Time = tx.Now
		}
		_, err = tx.Exec(`
			INSERT INTO events (tenant, seq, id, time, type, workspace, name, attrs)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (tenant, id) DO NOTHING`,
			owner.Tenant, first+int64(i), cmp.Or(e.ID, rand.Text()), e.Time.UnixMicro(), e.Type,
			cmp.Or(owner.ID, e.Workspace), binary(e.Name), string(attrs))
		if err != nil {
			return err
		}
	}
	return nil
}

func scanEvent(rows *sql.Rows) (api.Event, error) {
	var (
		e     api.Event
		when  int64
		attrs []byte
	)
	if err := rows.Scan(&e.Seq, &e.ID, &when, &e.Type, &e.Workspace, &e.Name, &attrs); err != nil {
		return api.Event{}, err
	}
	if err := json.Unmarshal(attrs, &e.Attrs); err != nil {
		return api.Event{}, fault.New(fault.Damaged, "event %d cannot be read: %w", e.Seq, err)
	}
	e.Time = time.UnixMicro(when)
	return e, nil
}

// Events implements [store.Store].
func (s *Store) Events(ctx context.Context, of store.Key, after int64, limit int) ([]api.Event, error) {
	query := `SELECT seq, id, time, type, workspace, name, attrs FROM events WHERE tenant = $1 AND seq > $2`
	args := []any{of.Tenant, after, rowLimit(limit)}
	if of.ID != "" {
		query, args = query+` AND workspace = $4`, append(args, of.ID)
	}
	return Query(ctx, s.db, scanEvent, query+` ORDER BY seq LIMIT $3`, args...)
}

// PruneEvents implements [store.Store].
func (s *Store) PruneEvents(ctx context.Context, tenant string, before time.Time) error {
	// In rounds, so that lease renewals get SQLite's one write lock in between.
	const round = 2000
	for deleted := int64(round); deleted == round; {
		err := s.db.Write(ctx, ProcessEnd, func(tx Tx) (err error) {
			deleted, err = tx.Exec(`DELETE FROM events WHERE tenant = $1 AND seq IN
				(SELECT seq FROM events WHERE tenant = $1 AND time < $2 ORDER BY seq LIMIT $3)`,
				tenant, before.UnixMicro(), round)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
