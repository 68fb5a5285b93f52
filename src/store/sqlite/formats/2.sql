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

-- Set while the run sleeps: when it is to be woken at the latest, in seconds since 1970.
ALTER TABLE runs ADD COLUMN wake_at REAL;
-- Start-up reads only this index, so it does not slow down as runs fall asleep.
CREATE INDEX awake_runs ON runs (principal) WHERE state <> 3 AND wake_at IS NULL;
CREATE INDEX sleeping_runs ON runs (wake_at) WHERE wake_at IS NOT NULL;

-- Set when a process that is no server writes the summary, so that the server can tell its watchers. It only rises.
ALTER TABLE runs ADD COLUMN guest_change INTEGER;
CREATE INDEX runs_by_guest_change ON runs (guest_change) WHERE guest_change IS NOT NULL;

-- What runs have used. Hours are counted from 1970, and cost is in micro-dollars.
CREATE TABLE usage (
  principal TEXT NOT NULL,
  hour INTEGER NOT NULL,
  profile TEXT NOT NULL,
  model TEXT NOT NULL,
  -- A JSON object of the labels that usage was kept by.
  labels TEXT NOT NULL,
  runs INTEGER NOT NULL,
  llm_calls INTEGER NOT NULL,
  input_tokens INTEGER NOT NULL,
  output_tokens INTEGER NOT NULL,
  cost INTEGER NOT NULL,
  PRIMARY KEY (principal, hour, profile, model, labels)
) STRICT, WITHOUT ROWID;
CREATE INDEX usage_by_hour ON usage (hour);

-- The same usage, summed as quotas read it.
CREATE TABLE spending (
  per TEXT NOT NULL,
  value TEXT NOT NULL,
  hour INTEGER NOT NULL,
  tokens INTEGER NOT NULL,
  cost INTEGER NOT NULL,
  PRIMARY KEY (per, value, hour)
) STRICT, WITHOUT ROWID;

-- What each process has set aside of a quota. `holder` is the name of a lock file under owners/.
CREATE TABLE holds (
  account BLOB NOT NULL,
  holder TEXT NOT NULL,
  amount INTEGER NOT NULL,
  waits INTEGER NOT NULL,
  PRIMARY KEY (account, holder)
) STRICT, WITHOUT ROWID;
CREATE INDEX waiting_holds ON holds (holder) WHERE waits;
