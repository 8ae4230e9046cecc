-- +goose Up
CREATE TABLE counters (
    tenant TEXT    NOT NULL,
    name   TEXT    NOT NULL,
    value  INTEGER NOT NULL,
    PRIMARY KEY (tenant, name)
) STRICT, WITHOUT ROWID;

-- The lease comes before the large columns, so that checking it reads one page.
CREATE TABLE records (
    tenant    TEXT    NOT NULL,
    id        TEXT    NOT NULL,
    token     INTEGER NOT NULL DEFAULT 0,
    holder    TEXT    NOT NULL DEFAULT '',
    address   TEXT    NOT NULL DEFAULT '',
    ttl       INTEGER NOT NULL DEFAULT 0,
    expires   INTEGER NOT NULL DEFAULT 0,
    seq       INTEGER NOT NULL,
    scope     BLOB    NOT NULL,
    name      BLOB    NOT NULL,
    closed    INTEGER NOT NULL,
    state     TEXT    NOT NULL,
    owned     INTEGER NOT NULL,
    version   INTEGER NOT NULL,
    created   INTEGER NOT NULL,
    updated   INTEGER NOT NULL,
    artifacts TEXT    NOT NULL,
    data      BLOB    NOT NULL,
    PRIMARY KEY (tenant, id)
) STRICT;
CREATE UNIQUE INDEX records_by_name ON records (tenant, scope, name, closed);
CREATE UNIQUE INDEX records_in_order ON records (tenant, seq);
CREATE INDEX records_by_scope ON records (tenant, scope, seq);
CREATE INDEX records_by_state ON records (tenant, state, seq);
CREATE INDEX records_by_scope_and_state ON records (tenant, scope, state, seq);
CREATE INDEX records_open ON records (tenant, closed) WHERE closed = 0;

CREATE TABLE items (
    tenant  TEXT    NOT NULL,
    owner   TEXT    NOT NULL,
    kind    TEXT    NOT NULL,
    name    BLOB    NOT NULL,
    version INTEGER NOT NULL,
    value   BLOB    NOT NULL,
    PRIMARY KEY (tenant, owner, kind, name)
) STRICT;

CREATE TABLE events (
    tenant    TEXT    NOT NULL,
    seq       INTEGER NOT NULL,
    id        TEXT    NOT NULL,
    time      INTEGER NOT NULL,
    type      TEXT    NOT NULL,
    workspace TEXT    NOT NULL,
    name      BLOB    NOT NULL,
    attrs     TEXT    NOT NULL,
    PRIMARY KEY (tenant, seq),
    UNIQUE (tenant, id)
) STRICT;
CREATE INDEX events_by_workspace ON events (tenant, workspace, seq);
