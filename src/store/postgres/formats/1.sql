-- Format 1. A new store begins as this too, and is migrated like any other.
--
-- It is one statement, so that a replica which freezes half way holds no lock. Callers' texts are bytea, since they may
-- hold a zero byte.
DO $$ BEGIN
PERFORM pg_advisory_xact_lock(hashtext('tenter schema'));
-- to_regclass would answer from the session's cache, and so miss a table that was made during the wait for the lock.
IF EXISTS (SELECT FROM pg_tables WHERE tablename = 'tenter_format' AND schemaname = ANY (current_schemas(false))) THEN
    RETURN;
END IF;

CREATE TABLE tenter_format (version bigint NOT NULL, probe bytea);
INSERT INTO tenter_format VALUES (1);

-- The leases.
CREATE TABLE tenter_replicas (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    address text NOT NULL,
    expires_at timestamptz NOT NULL
);

CREATE TABLE tenter_runs (
    no bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id text COLLATE "C" NOT NULL UNIQUE,
    principal bytea NOT NULL,
    -- Of the Spawn that made it, so that two replicas cannot both act on one.
    request_id bytea,
    owner bigint REFERENCES tenter_replicas ON DELETE SET NULL,
    last_seq bigint NOT NULL,
    -- tenter.v1.RunState
    state integer NOT NULL,
    session bytea NOT NULL,
    pending_approvals integer NOT NULL,
    -- Seconds since 1970.
    ended_at double precision,
    -- tenter.v1.Run
    summary bytea NOT NULL
) WITH (fillfactor = 70);
CREATE UNIQUE INDEX ON tenter_runs (principal, request_id) WHERE request_id IS NOT NULL;
CREATE INDEX ON tenter_runs (owner, id) WHERE owner IS NOT NULL;
CREATE INDEX ON tenter_runs (no) WHERE owner IS NULL AND state <> 3;
CREATE INDEX ON tenter_runs (id) WHERE state <> 3;
CREATE INDEX ON tenter_runs (ended_at) WHERE state = 3;
CREATE INDEX ON tenter_runs (principal, id);
CREATE INDEX ON tenter_runs (session, id) WHERE session <> '';

CREATE TABLE tenter_events (
    run bigint NOT NULL,
    seq bigint NOT NULL,
    -- tenter.store.v1.Record
    record bytea NOT NULL,
    PRIMARY KEY (run, seq)
);

CREATE TABLE tenter_labels (run bigint NOT NULL, key bytea NOT NULL, value bytea NOT NULL, PRIMARY KEY (run, key));
CREATE INDEX ON tenter_labels (key, value);

CREATE TABLE tenter_values (
    run bigint NOT NULL,
    key text NOT NULL,
    -- tenter.v1.Value
    value bytea NOT NULL,
    PRIMARY KEY (run, key)
);

CREATE TABLE tenter_pins (hash text PRIMARY KEY, content bytea NOT NULL);

CREATE TABLE tenter_receipts (
    principal bytea NOT NULL,
    request_id bytea NOT NULL,
    run bigint NOT NULL,
    digest bytea NOT NULL,
    thread_id text NOT NULL,
    seq bigint NOT NULL,
    PRIMARY KEY (principal, request_id)
);
CREATE INDEX ON tenter_receipts (run);

CREATE TABLE tenter_memories (
    no bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    principal bytea NOT NULL,
    session bytea NOT NULL,
    path text NOT NULL,
    run bigint NOT NULL,
    line bytea NOT NULL
);
CREATE INDEX ON tenter_memories (principal, session, path, no);
CREATE INDEX ON tenter_memories (run);
END $$
