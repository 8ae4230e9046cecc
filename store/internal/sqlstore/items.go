package sqlstore

import (
	"context"
	"database/sql"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/store"
)

// Apply implements [store.Store].
func (s *Store) Apply(ctx context.Context, b store.Batch) (stored store.Record, err error) {
	if b.Record != nil && (b.Owner.ID == "" || b.Record.Key != b.Owner) {
		return store.Record{}, fault.New(fault.Invalid, "a batch can replace only its owner's record")
	}
	durability := PowerLoss
	if b.Record == nil && len(b.Changes) == 0 {
		durability = ProcessEnd
	}
	err = s.db.Write(ctx, durability, func(tx Tx) (err error) {
		if b.Owner.ID != "" {
			_, err = s.fence(tx, b.Owner, b.Token)
		} else if len(b.Changes) > 0 {
			_, err = tx.advance(b.Owner.Tenant, itemCounter, 0)
		}
		if err != nil {
			return err
		}
		if b.Record != nil {
			stored, err = tx.replace(b.Owner, *b.Record, b.MoveTo)
			if err != nil {
				return err
			}
		}
		for _, c := range b.Changes {
			if err := tx.change(b.Owner, c); err != nil {
				return err
			}
		}
		return tx.log(b.Owner, b.Events)
	})
	if err != nil {
		return store.Record{}, err
	}
	return stored, nil
}

const (
	itemColumns = `kind, name, value, version`
	ofKind      = ` FROM items WHERE tenant = $1 AND owner = $2 AND kind = $3`
	oneItem     = ofKind + ` AND name = $4`
)

func scanItem(rows *sql.Rows) (item store.Item, err error) {
	err = rows.Scan(&item.Kind, &item.Name, &item.Value, &item.Version)
	return item, err
}

// change relies on the caller's lock on the owner.
func (tx Tx) change(owner store.Key, c store.Change) error {
	key := []any{owner.Tenant, owner.ID, c.Kind, binary(c.Name)}
	if c.Compare {
		version, _, err := First(tx.Session, Column[int64], `SELECT version`+oneItem, key...)
		if err != nil {
			return err
		}
		if version != c.Version {
			return fault.New(fault.StaleRead, "the %s %q has changed since it was read", c.Kind, c.Name).
				WithHint("repeat the command")
		}
	}
	if c.Delete {
		_, err := tx.Exec(`DELETE`+oneItem, key...)
		return err
	}
	_, err := tx.Exec(`
		INSERT INTO items (tenant, owner, kind, name, value, version) VALUES ($1, $2, $3, $4, $5, 1)
		ON CONFLICT (tenant, owner, kind, name) DO UPDATE SET value = excluded.value, version = items.version + 1`,
		append(key, binary(c.Value))...)
	return err
}

// Item implements [store.Store].
func (s *Store) Item(ctx context.Context, owner store.Key, kind, name string) (store.Item, error) {
	missing := fault.New(fault.NotFound, "there is no %s %q", kind, name)
	const query = `SELECT ` + itemColumns + oneItem
	return QueryRow(ctx, s.db, missing, scanItem, query, owner.Tenant, owner.ID, kind, binary(name))
}

// Items implements [store.Store].
func (s *Store) Items(ctx context.Context, q store.ItemQuery) ([]store.Item, error) {
	after, order := ` AND name > $5`, ` ORDER BY name LIMIT $4`
	if q.Reverse {
		after, order = ` AND name < $5`, ` ORDER BY name DESC LIMIT $4`
	}
	query, args := `SELECT `+itemColumns+ofKind, []any{q.Owner.Tenant, q.Owner.ID, q.Kind, rowLimit(q.Limit)}
	if q.After != "" {
		query, args = query+after, append(args, binary(q.After))
	}
	return Query(ctx, s.db, scanItem, query+order, args...)
}
