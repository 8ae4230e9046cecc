package postgres

import (
	"context"
	"crypto/rand"
	"io"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/store"
	"github.com/berth/berth/store/internal/blob"
	"github.com/berth/berth/store/internal/sqlstore"
)

// chunkSize is the size at which compressed content is sent to the server.
const chunkSize = 1 << 20

func (b *blobs) Put(ctx context.Context, tenant string, content io.Reader) (store.BlobInfo, error) {
	d, content, err := blob.Peek(content)
	if err != nil {
		return store.BlobInfo{}, err
	}
	u := &upload{ctx: ctx, db: b.db, id: rand.Text(), tenant: tenant}
	defer u.discard()
	small := d != ""
	if !small {
		d, err = b.codec.Compress(ctx, u, content)
		if err != nil {
			return store.BlobInfo{}, err
		}
	}
	// A sound copy stays, for somebody may be reading it.
	info, err := b.Touch(ctx, tenant, d)
	if err == nil {
		err = blob.Verify(ctx, b, tenant, d)
	}
	damaged := fault.Is(err, fault.Damaged)
	if !damaged && !fault.Is(err, fault.NotFound) {
		return info, err
	}
	if small {
		if _, err := b.codec.Compress(ctx, u, content); err != nil {
			return store.BlobInfo{}, err
		}
	}
	return u.publish(d, damaged)
}

// upload writes chunks. Each of its transactions is safe to repeat.
type upload struct {
	ctx        context.Context
	db         *sqlstore.Engine
	id, tenant string
	chunk      []byte
	sent       int
	stored     int64
}

func (u *upload) Write(p []byte) (int, error) {
	u.chunk = append(u.chunk, p...)
	u.stored += int64(len(p))
	if len(u.chunk) >= chunkSize {
		if err := u.commit(u.send); err != nil {
			return 0, err
		}
		u.chunk, u.sent = u.chunk[:0], u.sent+1
	}
	return len(p), nil
}

func (u *upload) commit(write func(sqlstore.Tx) error) error {
	err := u.db.Write(u.ctx, sqlstore.PowerLoss, write)
	if fault.Is(err, fault.OutcomeUnknown) {
		err = u.db.Write(u.ctx, sqlstore.PowerLoss, write)
	}
	return err
}

func (u *upload) send(tx sqlstore.Tx) error {
	if u.sent == 0 {
		_, err := tx.Exec(`INSERT INTO uploads (id, tenant, stored, touched) VALUES ($1, $2, 0, 0)
			ON CONFLICT DO NOTHING`, u.id, u.tenant)
		if err != nil {
			return err
		}
	}
	found, err := tx.Exec(`UPDATE uploads SET stored = $2, touched = $3 WHERE id = $1`,
		u.id, u.stored, time.Now().UnixMicro())
	if err != nil {
		return err
	}
	if found == 0 {
		return blob.Swept()
	}
	if len(u.chunk) > 0 {
		_, err = tx.Exec(`INSERT INTO chunks (upload, n, data) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`,
			u.id, u.sent, u.chunk)
	}
	return err
}

// publish makes the upload the blob, unless another put has been quicker.
func (u *upload) publish(d store.Digest, replace bool) (info store.BlobInfo, err error) {
	err = u.commit(func(tx sqlstore.Tx) (err error) {
		if _, err := tx.Exec(`SELECT pg_advisory_xact_lock(hashtextextended($1, 0))`, u.tenant+string(d)); err != nil {
			return err
		}
		if replace {
			// Another put may have repaired it already, and that copy may have
			// readers. As an unfinished put it lasts until a later sweep.
			_, err := tx.Exec(`UPDATE uploads SET digest = NULL WHERE tenant = $1 AND digest = $2`, u.tenant, string(d))
			if err != nil {
				return err
			}
		}
		var found bool
		info, found, err = sqlstore.First(tx.Session, scanInfo, touchBlob, u.tenant, string(d), time.Now().UnixMicro())
		if err != nil || found {
			return err
		}
		if err := u.send(tx); err != nil {
			return err
		}
		info, _, err = sqlstore.First(tx.Session, scanInfo,
			`UPDATE uploads SET digest = $2 WHERE id = $1 RETURNING `+infoColumns, u.id, string(d))
		return err
	})
	return info, err
}

// discard drops chunks that did not become a blob. What it misses is swept.
func (u *upload) discard() {
	if u.sent == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(u.ctx), 5*time.Second)
	defer cancel()
	_, _ = u.db.Writer.ExecContext(ctx, `DELETE FROM uploads WHERE id = $1 AND digest IS NULL`, u.id)
}
