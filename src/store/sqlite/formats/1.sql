-- Format 1. A new store begins as this too, and is migrated like any other.

CREATE TABLE runs (
  no INTEGER PRIMARY KEY AUTOINCREMENT,
  id TEXT NOT NULL UNIQUE,
  principal TEXT NOT NULL,
  -- The process that runs it: the name of a lock file under owners/.
  owner TEXT NOT NULL,
  -- tenter.v1.RunState
  state INTEGER NOT NULL,
  session TEXT NOT NULL,
  pending_approvals INTEGER NOT NULL DEFAULT 0,
  -- Seconds since 1970.
  ended_at REAL,
  -- tenter.v1.Run
  summary BLOB NOT NULL
) STRICT;

-- Start-up reads only this index, so it does not slow down as runs end. Ids sort by time.
CREATE INDEX unfinished_runs ON runs (id) WHERE state <> 3;
CREATE INDEX ended_runs ON runs (ended_at) WHERE state = 3;
CREATE INDEX runs_by_principal ON runs (principal, id);
CREATE INDEX runs_by_session ON runs (session, id) WHERE session <> '';

CREATE TABLE labels (
  key TEXT NOT NULL,
  value TEXT NOT NULL,
  run INTEGER NOT NULL,
  PRIMARY KEY (key, value, run)
) STRICT, WITHOUT ROWID;

CREATE TABLE events (
  run INTEGER NOT NULL,
  seq INTEGER NOT NULL,
  -- tenter.store.v1.Record
  record BLOB NOT NULL,
  PRIMARY KEY (run, seq)
) STRICT, WITHOUT ROWID;

CREATE TABLE large_values (
  run INTEGER NOT NULL,
  key TEXT NOT NULL,
  -- tenter.v1.Value
  value BLOB NOT NULL,
  PRIMARY KEY (run, key)
) STRICT;

CREATE TABLE pins (
  hash TEXT PRIMARY KEY,
  content BLOB NOT NULL
) STRICT;

CREATE TABLE receipts (
  principal TEXT NOT NULL,
  request_id TEXT NOT NULL,
  run INTEGER NOT NULL,
  digest BLOB NOT NULL,
  thread_id TEXT NOT NULL,
  seq INTEGER NOT NULL,
  PRIMARY KEY (principal, request_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE memories (
  no INTEGER PRIMARY KEY,
  principal TEXT NOT NULL,
  session TEXT NOT NULL,
  path TEXT NOT NULL,
  run INTEGER NOT NULL,
  line TEXT NOT NULL
) STRICT;
CREATE INDEX memories_by_path ON memories (principal, session, path, no);

-- For deleting a run.
CREATE INDEX labels_by_run ON labels (run);
CREATE INDEX receipts_by_run ON receipts (run);
CREATE INDEX memories_by_run ON memories (run);

-- Written and emptied, to see whether the disk has room.
CREATE TABLE probe (filler BLOB NOT NULL) STRICT;
