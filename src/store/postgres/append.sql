-- Many runs' appends. Each is written only if it follows the run's last event and its writer holds the lease. An ended
-- run has no owner, and any replica may accept its change. Each later table names its append by its place `n`.
WITH given AS (
    SELECT * FROM unnest(
        $1::text[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bytea[], $6::bytea[], $7::bytea[], $8::bytea[],
        $9::bytea[], $10::bytea[], $11::text[], $12::bigint[],
        $13::integer[], $14::integer[], $15::integer[], $16::float8[], $17::bytea[]
    ) WITH ORDINALITY AS given (
        id, writer, first_seq, last_seq, principal, request_id, usage, outline,
        session, profile, config_hash, spawned_at,
        state, outcome, pending_approvals, ended_at, summary, n
    )
    WHERE writer IN (SELECT id FROM tenter_replicas WHERE expires_at > clock_timestamp())
), moved AS (
    UPDATE tenter_runs AS run SET
        last_seq = given.last_seq,
        owner = CASE WHEN coalesce(given.state, run.state) <> 3 THEN given.writer END,
        state = coalesce(given.state, run.state),
        pending_approvals = coalesce(given.pending_approvals, run.pending_approvals),
        ended_at = coalesce(given.ended_at, run.ended_at),
        summary = coalesce(given.summary, run.summary),
        outcome = coalesce(given.outcome, run.outcome),
        usage = coalesce(given.usage, run.usage),
        outline = coalesce(given.outline, run.outline),
        parked_reason = CASE WHEN given.summary IS NULL THEN run.parked_reason END,
        parked_by = CASE WHEN given.summary IS NULL THEN run.parked_by END
    FROM given
    WHERE run.id = ANY ($1) AND run.id = given.id AND run.last_seq = given.first_seq - 1
        AND (run.owner = given.writer OR run.state = 3)
    RETURNING given.n, run.no, run.principal
), born AS (
    INSERT INTO tenter_runs (
        id, owner, last_seq, principal, request_id, session, profile, config_hash, spawned_at,
        state, pending_approvals, summary
    )
    SELECT id, writer, last_seq, principal, request_id, session, profile, config_hash, spawned_at,
        state, pending_approvals, summary
    FROM given WHERE first_seq = 1
    -- One order on every replica, so that none waits for another that waits for it.
    ORDER BY principal, request_id
    ON CONFLICT DO NOTHING
    RETURNING id, no
), written AS (
    SELECT * FROM moved UNION ALL SELECT n, no, principal FROM born JOIN given USING (id)
), events AS (
    INSERT INTO tenter_events (run, seq, record)
    SELECT no, seq, record FROM unnest($18::bigint[], $19::bigint[], $20::bytea[]) AS one (n, seq, record)
    JOIN written USING (n)
), labels AS (
    INSERT INTO tenter_labels (run, key, value)
    SELECT no, key, value FROM unnest($21::bigint[], $22::bytea[], $23::bytea[]) AS one (n, key, value)
    JOIN written USING (n)
), large AS (
    INSERT INTO tenter_values (run, key, value)
    SELECT no, key, value FROM unnest($24::bigint[], $25::text[], $26::bytea[]) AS one (n, key, value)
    JOIN written USING (n)
    ON CONFLICT DO NOTHING
), receipts AS (
    INSERT INTO tenter_receipts (principal, request_id, run, digest, thread_id, seq)
    SELECT principal, request_id, no, digest, thread_id, seq
    FROM unnest($27::bigint[], $28::bytea[], $29::bytea[], $30::text[], $31::bigint[])
        AS one (n, request_id, digest, thread_id, seq)
    JOIN written USING (n)
    ON CONFLICT DO NOTHING
), memories AS (
    INSERT INTO tenter_memories (principal, session, path, run, line)
    SELECT principal, session, path, no, line
    FROM unnest($32::bigint[], $33::bytea[], $34::text[], $35::bytea[]) WITH ORDINALITY AS one (n, session, path, line, i)
    JOIN written USING (n)
    ORDER BY i
    RETURNING principal, session, path
), forgotten AS (
    -- This statement does not see the lines that it adds. One that another replica is deleting is left to it.
    DELETE FROM tenter_memories WHERE no IN (
        SELECT old.no
        FROM (SELECT principal, session, path, count(*) AS added FROM memories GROUP BY 1, 2, 3) AS place, LATERAL (
            SELECT no FROM tenter_memories WHERE no = ANY (ARRAY(
                SELECT no FROM tenter_memories AS line
                WHERE (line.principal, line.session, line.path) = (place.principal, place.session, place.path)
                ORDER BY no DESC OFFSET greatest($38::bigint - place.added, 0)
            )) FOR UPDATE SKIP LOCKED
        ) AS old
    )
), pins AS (
    INSERT INTO tenter_pins (hash, content) SELECT * FROM unnest($36::text[], $37::bytea[]) ON CONFLICT DO NOTHING
)
SELECT n FROM written
