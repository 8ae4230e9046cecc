package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/store"
)

// row is a record with the columns that only the store sees.
type row struct {
	store.Record
	seq int64
	// closed is zero while the record has its name. After that it ranks the
	// record among those that had the name, whatever the clock does.
	closed int64
}

const recordColumns = `tenant, id, seq, scope, name, closed, state, owned, artifacts, labels, data,
	version, created, updated, ` + leaseColumns

const (
	recordByID = `SELECT ` + recordColumns + ` FROM records WHERE tenant = $1 AND id = $2`
	// recordByName prefers the record that has the name now, and then the one that was closed last.
	recordByName = `SELECT ` + recordColumns + ` FROM records WHERE tenant = $1 AND scope = $2 AND name = $3
		ORDER BY closed = 0 DESC, closed DESC LIMIT 1`
)

func scanRecord(rows *sql.Rows) (row, error) {
	var (
		r                 row
		lease             storedLease
		artifacts, labels []byte
		created, updated  int64
	)
	fields := []any{
		&r.Tenant, &r.ID, &r.seq, &r.Scope, &r.Name, &r.closed, &r.State, &r.Owned, &artifacts, &labels,
		(*[]byte)(&r.Data), &r.Version, &created, &updated,
	}
	if err := rows.Scan(append(fields, lease.fields()...)...); err != nil {
		return row{}, err
	}
	if err := json.Unmarshal(artifacts, &r.Artifacts); err != nil {
		return row{}, fault.New(fault.Damaged, "the artifacts of %s cannot be read: %w", r.Name, err)
	}
	if err := json.Unmarshal(labels, &r.Labels); err != nil {
		return row{}, fault.New(fault.Damaged, "the labels of %s cannot be read: %w", r.Name, err)
	}
	r.Lease, r.Created, r.Updated = lease.of(r.Key), time.UnixMicro(created), time.UnixMicro(updated)
	return r, nil
}

func (s Session) record(key store.Key) (row, error) {
	r, found, err := First(s, scanRecord, recordByID, key.Tenant, key.ID)
	if err == nil && !found {
		err = noRecord(key)
	}
	return r, err
}

func noRecord(key store.Key) error {
	return fault.New(fault.NotFound, "there is no workspace with the id %q", key.ID).
		WithHint("berth ls lists the workspaces")
}

// Create implements [store.Store].
func (s *Store) Create(ctx context.Context, r store.Record, holder store.Holder, limit int) (store.Record, error) {
	if r.ID == "" {
		return store.Record{}, fault.New(fault.Invalid, "a record needs an id")
	}
	artifacts, err := json.Marshal(r.Artifacts)
	if err != nil {
		return store.Record{}, err
	}
	var created row
	err = s.db.Write(ctx, PowerLoss, func(tx Tx) error {
		seq, err := tx.advance(r.Tenant, recordCounter, 1)
		if err != nil {
			return err
		}
		closed, err := tx.rank(r)
		if err != nil {
			return err
		}
		added, err := tx.Exec(`
			INSERT INTO records
				(tenant, id, seq, scope, name, closed, state, owned, artifacts, data, version, created, updated)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, 1, $11, $11) ON CONFLICT (tenant, id) DO NOTHING`,
			r.Tenant, r.ID, seq, binary(r.Scope), binary(r.Name), closed, string(r.State), r.Owned,
			string(artifacts), binary(r.Data), tx.Now.UnixMicro())
		if err != nil {
			return err
		}
		if added == 0 {
			return fault.New(fault.Exists, "the id %q is taken", r.ID)
		}
		if err := tx.checkLimit(r.Tenant, limit); err != nil {
			return err
		}
		if err := tx.addLabels(r, seq); err != nil {
			return err
		}
		if _, err := tx.grant(r.Key, holder); err != nil {
			return err
		}
		created, err = tx.record(r.Key)
		return err
	})
	return created.Record, err
}

// checkLimit runs after the insert, so that repeating a create at the limit is
// answered with exists.
func (tx Tx) checkLimit(tenant string, limit int) error {
	if limit <= 0 {
		return nil
	}
	open, _, err := First(tx.Session, Column[int],
		`SELECT count(*) FROM records WHERE tenant = $1 AND closed = 0`, tenant)
	if err == nil && open > limit {
		return fault.New(fault.Limit, "the limit of %d workspaces has been reached; nothing was created", limit).
			WithHint("remove one with berth rm, or raise limits.workspaces in config.toml")
	}
	return err
}

// rank returns the closed column of a record that is being created, closed,
// opened again or moved. The caller holds the record counter.
func (tx Tx) rank(r store.Record) (int64, error) {
	last, found, err := First(tx.Session, scanRecord, recordByName, r.Tenant, binary(r.Scope), binary(r.Name))
	switch {
	case err != nil:
		return 0, err
	case r.State == api.Closed:
		rank, _, err := First(tx.Session, Column[int64],
			`SELECT coalesce(max(closed), 0) + 1 FROM records WHERE tenant = $1 AND scope = $2 AND name = $3`,
			r.Tenant, binary(r.Scope), binary(r.Name))
		return rank, err
	case found && last.closed == 0:
		return 0, fault.New(fault.Exists, "there is already a workspace named %s", r.Name).
			WithHint("choose another name, or remove that one with berth rm %s", r.Name)
	}
	return 0, nil
}

// replace stores a new version of a record whose row the caller has locked.
func (tx Tx) replace(key store.Key, r store.Record, moveTo string) (store.Record, error) {
	old, err := tx.record(key)
	if err != nil {
		return store.Record{}, err
	}
	if old.Version != r.Version {
		return store.Record{}, fault.New(fault.StaleRead, "the record of %s has changed since it was read", old.Name).
			WithHint("repeat the command")
	}
	r.Key, r.Scope, r.Name = key, cmp.Or(moveTo, old.Scope), old.Name
	closed := old.closed
	if (r.State == api.Closed) != (old.State == api.Closed) || r.Scope != old.Scope {
		if _, err := tx.advance(key.Tenant, recordCounter, 0); err != nil {
			return store.Record{}, err
		}
		closed, err = tx.rank(r)
		if err != nil {
			return store.Record{}, err
		}
	}
	artifacts, err := json.Marshal(r.Artifacts)
	if err != nil {
		return store.Record{}, err
	}
	stored, _, err := First(tx.Session, scanRecord, `
		UPDATE records SET closed = $3, state = $4, owned = $5, artifacts = $6, data = $7,
			version = version + 1, updated = $8, scope = $9
		WHERE tenant = $1 AND id = $2 RETURNING `+recordColumns,
		key.Tenant, key.ID, closed, string(r.State), r.Owned, string(artifacts), binary(r.Data), tx.Now.UnixMicro(),
		binary(r.Scope))
	return stored.Record, err
}

// Get implements [store.Store].
func (s *Store) Get(ctx context.Context, key store.Key) (store.Record, error) {
	r, err := QueryRow(ctx, s.db, noRecord(key), scanRecord, recordByID, key.Tenant, key.ID)
	return r.Record, err
}

// Find implements [store.Store].
func (s *Store) Find(ctx context.Context, tenant, scope, name string) (store.Record, error) {
	missing := fault.New(fault.NotFound, "there is no workspace named %q", name).
		WithHint("berth ls lists the workspaces")
	r, err := QueryRow(ctx, s.db, missing, scanRecord, recordByName, tenant, binary(scope), binary(name))
	return r.Record, err
}

// List implements [store.Store].
func (s *Store) List(ctx context.Context, q store.Query) (page []store.Record, next string, err error) {
	var after uint64
	if q.Cursor != "" {
		after, err = strconv.ParseUint(q.Cursor, 10, 63)
		if err != nil {
			return nil, "", fault.New(fault.Invalid, "%.80q is not a cursor", q.Cursor).
				WithHint("pass the next_cursor of the page before, or none to start again")
		}
	}
	query, args := listQuery(q, int64(after))
	rows, err := Query(ctx, s.db, scanRecord, query, args...)
	if err != nil {
		return nil, "", err
	}
	if q.Limit > 0 && len(rows) > q.Limit {
		rows = rows[:q.Limit]
		next = strconv.FormatInt(rows[q.Limit-1].seq, 10)
	}
	for _, r := range rows {
		page = append(page, r.Record)
	}
	return page, next, nil
}

// listQuery selects one row more than a page. Each state gets an index scan of
// its own, so that a few active records are found without walking past
// thousands of closed ones.
func listQuery(q store.Query, after int64) (string, []any) {
	limit := rowLimit(q.Limit)
	args := []any{q.Tenant, after, max(limit, limit+1)}
	where := `tenant = $1 AND seq > $2`
	if q.Scope != "" {
		args = append(args, binary(q.Scope))
		where += ` AND scope = $4`
	}
	if len(q.Labels) > 0 {
		return labelledQuery(q, args)
	}
	const order = ` ORDER BY seq LIMIT $3`
	if len(q.States) == 0 {
		return `SELECT ` + recordColumns + ` FROM records WHERE ` + where + order, args
	}
	var scans []string
	for _, state := range slices.Compact(slices.Sorted(slices.Values(q.States))) {
		args = append(args, string(state))
		scans = append(scans, fmt.Sprintf(
			`SELECT * FROM (SELECT seq FROM records WHERE %s AND state = $%d%s) AS one_state`, where, len(args), order))
	}
	return `SELECT ` + recordColumns + ` FROM records WHERE tenant = $1 AND seq IN (` +
		strings.Join(scans, ` UNION ALL `) + order + `) ORDER BY seq`, args
}

// Delete implements [store.Store].
func (s *Store) Delete(ctx context.Context, lease store.Lease) error {
	return s.db.Write(ctx, PowerLoss, func(tx Tx) error {
		if _, err := s.fence(tx, lease.Key, lease.Token); err != nil {
			return err
		}
		if _, err := tx.Exec(`DELETE FROM items WHERE tenant = $1 AND owner = $2`, lease.Tenant, lease.ID); err != nil {
			return err
		}
		if err := tx.deleteLabels(lease.Key); err != nil {
			return err
		}
		_, err := tx.Exec(`DELETE FROM records WHERE tenant = $1 AND id = $2`, lease.Tenant, lease.ID)
		return err
	})
}
