package sqlstore

import (
	"context"
	"database/sql"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/store"
)

const leaseColumns = `token, holder, address, ttl, expires`

// storedLease is a record's newest lease. Once released it has only a token.
type storedLease struct {
	token   int64
	holder  store.Holder
	expires int64
}

func (l *storedLease) fields() []any {
	return []any{&l.token, &l.holder.ID, &l.holder.Address, &l.holder.TTL, &l.expires}
}

func (l *storedLease) of(key store.Key) store.Lease {
	lease := store.Lease{Key: key, Holder: l.holder, Token: l.token}
	if l.expires != 0 {
		lease.Expires = time.UnixMicro(l.expires)
	}
	return lease
}

// lock returns a record's lease, which nobody else can change until the commit.
func (s *Store) lock(tx Tx, key store.Key) (store.Lease, bool, error) {
	return First(tx.Session, func(rows *sql.Rows) (store.Lease, error) {
		var l storedLease
		err := rows.Scan(l.fields()...)
		return l.of(key), err
	}, `SELECT `+leaseColumns+` FROM records WHERE tenant = $1 AND id = $2`+s.db.ForUpdate, key.Tenant, key.ID)
}

// fence locks a record if the token is that of its lease. A lease that has
// expired still counts until another is given out: nobody else has written.
func (s *Store) fence(tx Tx, key store.Key, token int64) (store.Lease, error) {
	lease, found, err := s.lock(tx, key)
	if err == nil && (!found || lease.Token != token || lease.Holder.ID == "") {
		return store.Lease{}, fault.New(fault.Fenced,
			"this process no longer owns the workspace %s; it changed nothing", key.ID).
			WithHint("repeat the command")
	}
	return lease, err
}

func (tx Tx) grant(key store.Key, holder store.Holder) (store.Lease, error) {
	if holder.ID == "" || holder.TTL <= 0 {
		return store.Lease{}, fault.New(fault.Invalid, "a lease's holder needs an id and a positive TTL")
	}
	token, err := tx.advance(key.Tenant, tokenCounter, 1)
	if err != nil {
		return store.Lease{}, err
	}
	lease := storedLease{token: token, holder: holder, expires: tx.Now.Add(holder.TTL).UnixMicro()}
	_, err = tx.Exec(`UPDATE records SET token = $3, holder = $4, address = $5, ttl = $6, expires = $7
		WHERE tenant = $1 AND id = $2`,
		key.Tenant, key.ID, token, holder.ID, holder.Address, int64(holder.TTL), lease.expires)
	return lease.of(key), err
}

// Acquire implements [store.Store].
func (s *Store) Acquire(ctx context.Context, key store.Key, holder store.Holder) (lease store.Lease, err error) {
	err = s.db.Write(ctx, PowerLoss, func(tx Tx) error {
		held, found, err := s.lock(tx, key)
		switch {
		case err != nil:
			return err
		case !found:
			return noRecord(key)
		case held.Expires.After(tx.Now):
			return fault.New(fault.Busy, "the workspace %s is in use by another berth process (%s)",
				key.ID, held.Holder.ID).
				WithHint("try again when that is done; if it has died, its lease ends within %s", held.Holder.TTL)
		}
		lease, err = tx.grant(key, holder)
		return err
	})
	return lease, err
}

// Renew implements [store.Store]. It need not wait for the disk, because no
// holder of a local lease outlives a power cut.
func (s *Store) Renew(ctx context.Context, lease store.Lease) (renewed store.Lease, err error) {
	err = s.db.Write(ctx, ProcessEnd, func(tx Tx) (err error) {
		renewed, err = s.fence(tx, lease.Key, lease.Token)
		if err != nil {
			return err
		}
		// Renewals can overtake each other, and none may take back time that
		// another has promised.
		expires := max(renewed.Expires.UnixMicro(), tx.Now.Add(renewed.Holder.TTL).UnixMicro())
		renewed.Expires = time.UnixMicro(expires)
		_, err = tx.Exec(`UPDATE records SET expires = $3 WHERE tenant = $1 AND id = $2`,
			lease.Tenant, lease.ID, expires)
		return err
	})
	return renewed, err
}

// Release implements [store.Store]. It need not wait for the disk, because a
// lease whose release is lost runs out.
func (s *Store) Release(ctx context.Context, lease store.Lease) error {
	return s.db.Write(ctx, ProcessEnd, func(tx Tx) error {
		_, err := tx.Exec(`UPDATE records SET holder = '', address = '', ttl = 0, expires = 0
			WHERE tenant = $1 AND id = $2 AND token = $3`, lease.Tenant, lease.ID, lease.Token)
		return err
	})
}
