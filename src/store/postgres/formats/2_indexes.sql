-- These are made once the new columns are filled, which is faster.

CREATE INDEX ON tenter_runs (profile, id);
CREATE INDEX ON tenter_runs (config_hash, id);
CREATE INDEX ON tenter_runs (spawned_at);
-- Most runs end OK, and a scan finds those at once.
CREATE INDEX ON tenter_runs (outcome, id) WHERE outcome > 1;

CREATE UNIQUE INDEX ON tenter_runs (conversation, principal, place) WHERE conversation IS NOT NULL;
CREATE INDEX ON tenter_runs (conversation, principal) WHERE conversation IS NOT NULL AND state <> 3;
CREATE INDEX ON tenter_runs (after_run) WHERE after_run IS NOT NULL;
CREATE INDEX ON tenter_runs (no) WHERE interrupts AND state = 1;
