-- What format 2 adds to format 1. `migrate.rs` fills the first four columns for the runs that exist.

-- Only leases that have run out are left.
DELETE FROM tenter_replicas;
-- It has no default, so a replica of format 1 can take no lease, and without one it can append nothing.
ALTER TABLE tenter_replicas ADD COLUMN format bigint NOT NULL;

ALTER TABLE tenter_runs
    ADD COLUMN profile bytea NOT NULL DEFAULT '',
    -- The `hash` of its row in `tenter_pins`.
    ADD COLUMN config_hash text NOT NULL DEFAULT '',
    -- Nanoseconds since 1970.
    ADD COLUMN spawned_at bigint NOT NULL DEFAULT 0,
    -- tenter.v1.Outcome
    ADD COLUMN outcome integer NOT NULL DEFAULT 0,
    -- A parked run keeps the `state` that it had.
    ADD COLUMN parked_reason text,
    -- The leases of the replicas that have parked it. Each other replica tries it once.
    ADD COLUMN parked_by bigint[],
    -- tenter.v1.Usage so far. That of an ended run is in its `summary`.
    ADD COLUMN usage bytea,
    -- tenter.store.v1.Outline
    ADD COLUMN outline bytea,
    ADD COLUMN pending_questions integer NOT NULL DEFAULT 0,
    -- The `seq` of the root's `ended`.
    ADD COLUMN ended_seq bigint,
    -- A conversation is only its runs. `place` counts them from 1.
    ADD COLUMN conversation bytea,
    ADD COLUMN place bigint,
    -- The run that it goes on from. The reference decides a race between a Spawn and a delete.
    ADD COLUMN after_run text COLLATE "C" REFERENCES tenter_runs (id),
    ADD COLUMN interrupts boolean,
    -- Set while the run sleeps: when it is to be woken at the latest, in seconds since 1970.
    ADD COLUMN wake_at double precision,
    -- The transaction and the lease that last wrote `summary`, so that the other replicas can tell their watchers.
    ADD COLUMN changed_in xid8,
    ADD COLUMN changed_by bigint;

CREATE INDEX tenter_runs_changed ON tenter_runs (changed_in) WHERE changed_in IS NOT NULL;

-- Replicas look for runs to claim twice a second, and must not read past the sleeping ones.
DROP INDEX tenter_runs_no_idx;
CREATE INDEX tenter_runs_to_claim ON tenter_runs (no) WHERE owner IS NULL AND state <> 3 AND wake_at IS NULL;
CREATE INDEX tenter_runs_awake ON tenter_runs (principal) WHERE state <> 3 AND wake_at IS NULL;
CREATE INDEX tenter_runs_asleep ON tenter_runs (wake_at) WHERE wake_at IS NOT NULL;

-- What runs have used. Hours are counted from 1970, and cost is in micro-dollars. Each replica adds to the rows of one
-- `shard`, so that the replicas' commits seldom wait for each other.
CREATE TABLE tenter_usage (
    principal bytea NOT NULL,
    hour bigint NOT NULL,
    profile bytea NOT NULL,
    model bytea NOT NULL,
    -- A JSON object of the labels that usage was kept by.
    labels bytea NOT NULL,
    shard bigint NOT NULL,
    runs bigint NOT NULL,
    llm_calls bigint NOT NULL,
    input_tokens bigint NOT NULL,
    output_tokens bigint NOT NULL,
    cost bigint NOT NULL
) WITH (fillfactor = 70);
-- The labels can be too long for an index.
CREATE UNIQUE INDEX ON tenter_usage (principal, hour, profile, model, sha256(labels), shard);
CREATE INDEX ON tenter_usage (hour);

-- The same usage, summed as quotas read it.
CREATE TABLE tenter_spending (
    per bytea NOT NULL,
    value bytea NOT NULL,
    hour bigint NOT NULL,
    shard bigint NOT NULL,
    tokens bigint NOT NULL,
    cost bigint NOT NULL,
    PRIMARY KEY (per, value, hour, shard)
) WITH (fillfactor = 70);

-- What each replica has set aside of a quota.
CREATE TABLE tenter_holds (
    account bytea NOT NULL,
    holder bigint NOT NULL REFERENCES tenter_replicas ON DELETE CASCADE,
    amount bigint NOT NULL,
    waits boolean NOT NULL,
    PRIMARY KEY (account, holder)
);
CREATE INDEX ON tenter_holds (waits, holder);

CREATE TABLE tenter_earlier_turns (
    run bigint PRIMARY KEY,
    -- The run whose row has the messages that this one keeps.
    adds_to bigint,
    -- tenter.store.v1.EarlierTurns
    turns bytea NOT NULL
);

UPDATE tenter_format SET version = 2;
