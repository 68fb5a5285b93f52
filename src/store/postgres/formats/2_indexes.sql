-- These are made once the new columns are filled, which is faster.

CREATE INDEX ON tenter_runs (profile, id);
CREATE INDEX ON tenter_runs (config_hash, id);
CREATE INDEX ON tenter_runs (spawned_at);
-- Most runs end OK, and a scan finds those at once.
CREATE INDEX ON tenter_runs (outcome, id) WHERE outcome > 1;
