-- What format 2 adds to format 1. `migrate.rs` fills the first four columns for the runs that exist.

ALTER TABLE runs ADD COLUMN profile TEXT NOT NULL DEFAULT '';
-- The `hash` of its row in `pins`.
ALTER TABLE runs ADD COLUMN config_hash TEXT NOT NULL DEFAULT '';
-- Nanoseconds since 1970.
ALTER TABLE runs ADD COLUMN spawned_at INTEGER NOT NULL DEFAULT 0;
-- tenter.v1.Outcome
ALTER TABLE runs ADD COLUMN outcome INTEGER NOT NULL DEFAULT 0;
-- A parked run keeps the `state` that it had.
ALTER TABLE runs ADD COLUMN parked_reason TEXT;
-- tenter.v1.Usage so far. That of an ended run is in its `summary`.
ALTER TABLE runs ADD COLUMN usage BLOB;
-- tenter.store.v1.Outline
ALTER TABLE runs ADD COLUMN outline BLOB;

CREATE INDEX runs_by_profile ON runs (profile, id);
CREATE INDEX runs_by_config ON runs (config_hash, id);
CREATE INDEX runs_by_spawn ON runs (spawned_at);
-- Most runs end OK, and a scan finds those at once.
CREATE INDEX runs_not_ok ON runs (outcome, id) WHERE outcome > 1;
