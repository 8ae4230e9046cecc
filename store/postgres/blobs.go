package postgres

import (
	"context"
	"database/sql"
	"io"
	"iter"
	"time"

	"github.com/berth/berth/store"
	"github.com/berth/berth/store/internal/blob"
	"github.com/berth/berth/store/internal/sqlstore"
)

// blobs holds no connection or transaction between two chunks, so a slow peer
// costs the server nothing and a transfer survives its restart. Times of touch
// come from the caller's clock, as does the time that a sweep is given.
type blobs struct {
	db    *sqlstore.Engine
	codec blob.Codec
}

const infoColumns = `digest, stored, touched`

func scanInfo(rows *sql.Rows) (store.BlobInfo, error) {
	var (
		info    store.BlobInfo
		touched int64
	)
	err := rows.Scan(&info.Digest, &info.Stored, &touched)
	info.Touched = time.UnixMicro(touched)
	return info, err
}

func (b *blobs) Open(ctx context.Context, tenant string, d store.Digest) (io.ReadCloser, error) {
	if !blob.Valid(d) {
		return nil, blob.NotFound(d)
	}
	found, err := sqlstore.QueryRow(ctx, b.db, blob.NotFound(d), func(rows *sql.Rows) (*download, error) {
		r := &download{ctx: ctx, db: b.db}
		return r, rows.Scan(&r.upload, &r.left)
	}, `SELECT id, stored FROM uploads WHERE tenant = $1 AND digest = $2`, tenant, string(d))
	if err != nil {
		return nil, err
	}
	return b.codec.Expand(ctx, io.NopCloser(found), d)
}

// download reads an upload's chunks. A missing one ends it early, which the
// checksum then reports.
type download struct {
	ctx    context.Context
	db     *sqlstore.Engine
	upload string
	left   int64
	next   int
	chunk  []byte
}

func (d *download) Read(p []byte) (int, error) {
	for len(d.chunk) == 0 {
		if d.left <= 0 {
			return 0, io.EOF
		}
		chunk, err := sqlstore.QueryRow(d.ctx, d.db, io.EOF, sqlstore.Column[[]byte],
			`SELECT data FROM chunks WHERE upload = $1 AND n = $2`, d.upload, d.next)
		if err != nil {
			return 0, err
		}
		d.chunk, d.next, d.left = chunk, d.next+1, d.left-int64(len(chunk))
	}
	n := copy(p, d.chunk)
	d.chunk = d.chunk[n:]
	return n, nil
}

func (b *blobs) Touch(ctx context.Context, tenant string, d store.Digest) (store.BlobInfo, error) {
	if !blob.Valid(d) {
		return store.BlobInfo{}, blob.NotFound(d)
	}
	now := time.Now().UnixMicro()
	return sqlstore.QueryRow(ctx, b.db, blob.NotFound(d), scanInfo, touchBlob, tenant, string(d), now)
}

const touchBlob = `UPDATE uploads SET touched = greatest(touched, $3) WHERE tenant = $1 AND digest = $2 RETURNING ` +
	infoColumns

// page is how many blobs are listed or deleted by one statement.
const page = 500

func (b *blobs) All(ctx context.Context, tenant string) iter.Seq2[store.BlobInfo, error] {
	return func(yield func(store.BlobInfo, error) bool) {
		for after := ""; ; {
			infos, err := sqlstore.Query(ctx, b.db, scanInfo,
				`SELECT `+infoColumns+` FROM uploads WHERE tenant = $1 AND digest > $2 ORDER BY digest LIMIT $3`,
				tenant, after, page)
			if err != nil {
				yield(store.BlobInfo{}, err)
				return
			}
			for _, info := range infos {
				if !yield(info, nil) {
					return
				}
			}
			if len(infos) < page {
				return
			}
			after = string(infos[page-1].Digest)
		}
	}
}

func (b *blobs) Sweep(
	ctx context.Context, tenant string, before time.Time, keep func(store.Digest) bool,
) (freed int64, err error) {
	// The statement looks at the time again, and so spares what has been touched
	// since it was listed.
	var unused []string
	remove := func() error {
		sizes, err := sqlstore.Query(ctx, b.db, sqlstore.Column[int64], `DELETE FROM uploads
			WHERE tenant = $1 AND touched < $2 AND (digest IS NULL OR digest = ANY($3)) RETURNING stored`,
			tenant, before.UnixMicro(), unused)
		for _, size := range sizes {
			freed += size
		}
		unused = unused[:0]
		return err
	}
	for info, err := range b.All(ctx, tenant) {
		if err == nil && info.Touched.Before(before) && !keep(info.Digest) {
			unused = append(unused, string(info.Digest))
			if len(unused) == page {
				err = remove()
			}
		}
		if err != nil {
			return freed, err
		}
	}
	err = remove()
	return freed, err
}
