-- What runs are listed by. It is made once the new columns are filled, which is faster. `listing.rs` has the numbers too.

-- The state, what the run waits for and its outcome as one number, so that one index serves all their filters.
ALTER TABLE runs ADD COLUMN status INTEGER GENERATED ALWAYS AS (
  CASE WHEN state = 3 THEN 9 + min(outcome, 7) ELSE
    CASE WHEN parked_reason IS NOT NULL THEN 0 WHEN state = 1 THEN 3 ELSE 6 END
    + CASE WHEN pending_approvals > 0 THEN 2 WHEN pending_questions > 0 THEN 1 ELSE 0 END
  END
) VIRTUAL;
-- An id begins with the milliseconds since 1970. This marks the few runs that were spawned over a second from then.
ALTER TABLE runs ADD COLUMN off_time INTEGER GENERATED ALWAYS AS (
  id NOT BETWEEN printf('%012x', spawned_at / 1000000 - 1000) AND printf('%012x', spawned_at / 1000000 + 1000)
) VIRTUAL;

CREATE INDEX runs_by_status ON runs (status, id);
CREATE INDEX runs_by_principal_status ON runs (principal, status, id);
CREATE INDEX runs_by_principal_session ON runs (principal, session, id) WHERE session <> '';
CREATE INDEX runs_by_profile ON runs (profile, id);
CREATE INDEX runs_by_principal_profile ON runs (principal, profile, id);
CREATE INDEX runs_by_config ON runs (config_hash, id);
CREATE INDEX off_time_runs ON runs (spawned_at, id) WHERE off_time;

-- A label gets its run's `id` and `principal`, so that a page of its runs is a range of an index.
ALTER TABLE labels RENAME TO earlier_labels;
CREATE TABLE labels (
  key TEXT NOT NULL,
  value TEXT NOT NULL,
  id TEXT NOT NULL,
  principal TEXT NOT NULL,
  run INTEGER NOT NULL,
  PRIMARY KEY (key, value, id)
) STRICT, WITHOUT ROWID;
INSERT INTO labels SELECT key, value, id, principal, run FROM earlier_labels JOIN runs ON no = run;
DROP TABLE earlier_labels;
CREATE INDEX labels_by_principal ON labels (principal, key, value, id);
CREATE INDEX labels_by_run ON labels (run);
