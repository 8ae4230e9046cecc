-- +goose Up
CREATE TABLE counters (
    tenant text    NOT NULL,
    name   text    NOT NULL,
    value  bigint  NOT NULL,
    PRIMARY KEY (tenant, name)
);

CREATE TABLE records (
    tenant    text    NOT NULL,
    id        text    NOT NULL,
    token     bigint  NOT NULL DEFAULT 0,
    holder    text    NOT NULL DEFAULT '',
    address   text    NOT NULL DEFAULT '',
    ttl       bigint  NOT NULL DEFAULT 0,
    expires   bigint  NOT NULL DEFAULT 0,
    seq       bigint  NOT NULL,
    scope     bytea   NOT NULL,
    name      bytea   NOT NULL,
    closed    bigint  NOT NULL,
    state     text    NOT NULL,
    owned     boolean NOT NULL,
    version   bigint  NOT NULL,
    created   bigint  NOT NULL,
    updated   bigint  NOT NULL,
    artifacts text    NOT NULL,
    data      bytea   NOT NULL,
    PRIMARY KEY (tenant, id)
);
CREATE UNIQUE INDEX records_by_name ON records (tenant, scope, name, closed);
CREATE UNIQUE INDEX records_in_order ON records (tenant, seq);
CREATE INDEX records_by_scope ON records (tenant, scope, seq);
CREATE INDEX records_by_state ON records (tenant, state, seq);
CREATE INDEX records_by_scope_and_state ON records (tenant, scope, state, seq);
CREATE INDEX records_open ON records (tenant, closed) WHERE closed = 0;

CREATE TABLE items (
    tenant  text    NOT NULL,
    owner   text    NOT NULL,
    kind    text    NOT NULL,
    name    bytea   NOT NULL,
    version bigint  NOT NULL,
    value   bytea   NOT NULL,
    PRIMARY KEY (tenant, owner, kind, name)
);

CREATE TABLE events (
    tenant    text    NOT NULL,
    seq       bigint  NOT NULL,
    id        text    NOT NULL,
    time      bigint  NOT NULL,
    type      text    NOT NULL,
    workspace text    NOT NULL,
    name      bytea   NOT NULL,
    attrs     text    NOT NULL,
    PRIMARY KEY (tenant, seq),
    UNIQUE (tenant, id)
);
CREATE INDEX events_by_workspace ON events (tenant, workspace, seq);

-- An upload is a blob once it has a digest; until then it is an unfinished put.
CREATE TABLE uploads (
    id      text   PRIMARY KEY,
    tenant  text   NOT NULL,
    digest  text   COLLATE "C",
    stored  bigint NOT NULL,
    touched bigint NOT NULL,
    UNIQUE (tenant, digest)
);

CREATE TABLE chunks (
    upload text    NOT NULL REFERENCES uploads ON DELETE CASCADE,
    n      integer NOT NULL,
    data   bytea   NOT NULL,
    PRIMARY KEY (upload, n)
);
-- Chunks are compressed already.
ALTER TABLE chunks ALTER data SET STORAGE EXTERNAL;
