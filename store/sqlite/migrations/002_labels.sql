-- +goose Up
ALTER TABLE records ADD COLUMN labels TEXT NOT NULL DEFAULT 'null';

-- A label is indexed by a digest of its key and value, which together may be too long for an index.
CREATE TABLE labels (
    tenant TEXT NOT NULL,
    digest BLOB NOT NULL,
    seq    INTEGER NOT NULL,
    PRIMARY KEY (tenant, digest, seq)
) STRICT, WITHOUT ROWID;
