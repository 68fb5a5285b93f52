-- These are made once the new columns are filled, which is faster.

-- `listing.rs` has the numbers in these two columns too.
ALTER TABLE tenter_runs
    -- The state, what the run waits for and its outcome as one number, so that one index serves all their filters.
    ADD COLUMN status integer NOT NULL GENERATED ALWAYS AS (
        CASE WHEN state = 3 THEN 9 + least(outcome, 7) ELSE
            CASE WHEN parked_reason IS NOT NULL THEN 0 WHEN state = 1 THEN 3 ELSE 6 END
            + CASE WHEN pending_approvals > 0 THEN 2 WHEN pending_questions > 0 THEN 1 ELSE 0 END
        END
    ) STORED,
    -- An id begins with the milliseconds since 1970. This marks the few runs that were spawned over a second from then.
    ADD COLUMN off_time boolean NOT NULL GENERATED ALWAYS AS (
        id NOT BETWEEN lpad(to_hex(spawned_at / 1000000 - 1000), 12, '0')
            AND lpad(to_hex(spawned_at / 1000000 + 1000), 12, '0')
    ) STORED;

-- A key of several columns is one expression, so that no other index begins like it and tempts the planner. `list.rs`
-- must spell each the same.
CREATE INDEX ON tenter_runs (status, id);
CREATE INDEX tenter_runs_principal_status_idx ON tenter_runs ((principal || int4send(status)), id);
CREATE INDEX tenter_runs_principal_session_idx ON tenter_runs ((principal || '\xff'::bytea || session), id)
    WHERE session <> '';
CREATE INDEX ON tenter_runs (profile, id);
CREATE INDEX tenter_runs_principal_profile_idx ON tenter_runs ((principal || '\xff'::bytea || profile), id);
CREATE INDEX ON tenter_runs (config_hash, id);
CREATE INDEX ON tenter_runs (spawned_at) WHERE off_time;

-- A label gets its run's `id` and `principal`, so that a page of its runs is a range of an index.
DROP INDEX tenter_labels_key_value_idx;
ALTER TABLE tenter_labels ADD COLUMN id text COLLATE "C", ADD COLUMN principal bytea;
UPDATE tenter_labels SET id = its.id, principal = its.principal FROM tenter_runs AS its WHERE its.no = run;
CREATE INDEX tenter_labels_key_value_idx ON tenter_labels ((key || '\xff'::bytea || value), id);
CREATE INDEX tenter_labels_principal_key_value_idx
    ON tenter_labels ((principal || '\xff'::bytea || key || '\xff'::bytea || value), id);

CREATE UNIQUE INDEX ON tenter_runs (conversation, principal, place) WHERE conversation IS NOT NULL;
CREATE INDEX ON tenter_runs (conversation, principal, place) WHERE conversation IS NOT NULL AND state <> 3;
CREATE INDEX ON tenter_runs (after_run) WHERE after_run IS NOT NULL;
CREATE INDEX ON tenter_runs (no) WHERE interrupts AND state = 1;
