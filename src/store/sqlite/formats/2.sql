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

ALTER TABLE runs ADD COLUMN pending_questions INTEGER NOT NULL DEFAULT 0;
-- The `seq` of the root's `ended`.
ALTER TABLE runs ADD COLUMN ended_seq INTEGER;

-- A conversation is only its runs. `place` counts them from 1, and `after_run` is the id of the one that each goes on from.
ALTER TABLE runs ADD COLUMN conversation TEXT;
ALTER TABLE runs ADD COLUMN place INTEGER;
ALTER TABLE runs ADD COLUMN after_run TEXT;
ALTER TABLE runs ADD COLUMN interrupts INTEGER;

CREATE UNIQUE INDEX runs_by_conversation ON runs (conversation, principal, place) WHERE conversation IS NOT NULL;
CREATE INDEX unfinished_by_conversation ON runs (conversation, principal) WHERE conversation IS NOT NULL AND state <> 3;
CREATE INDEX runs_by_after_run ON runs (after_run) WHERE after_run IS NOT NULL;

CREATE TABLE earlier_turns (
  run INTEGER PRIMARY KEY,
  -- The run whose row has the messages that this one keeps.
  adds_to INTEGER,
  -- tenter.store.v1.EarlierTurns
  turns BLOB NOT NULL
) STRICT;
