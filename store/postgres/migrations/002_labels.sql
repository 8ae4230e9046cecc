-- +goose Up
ALTER TABLE records ADD COLUMN labels text NOT NULL DEFAULT 'null';

-- A label is indexed by a digest of its key and value, which together may be too long for an index.
CREATE TABLE labels (
    tenant text NOT NULL,
    digest bytea NOT NULL,
    seq    bigint NOT NULL,
    PRIMARY KEY (tenant, digest, seq)
);
