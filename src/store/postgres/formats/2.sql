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
    ADD COLUMN interrupts boolean;

CREATE TABLE tenter_earlier_turns (
    run bigint PRIMARY KEY,
    -- The run whose row has the messages that this one keeps.
    adds_to bigint,
    -- tenter.store.v1.EarlierTurns
    turns bytea NOT NULL
);

UPDATE tenter_format SET version = 2;
