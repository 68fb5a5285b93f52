-- Many runs' appends. Each is written only if it follows the run's last event and its writer holds the lease. An ended
-- run has no owner, and any replica may accept its change. Each later table names its append by its place `n`.
WITH given AS (
    SELECT * FROM unnest(
        $1::text[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bytea[], $6::bytea[], $7::bytea[], $8::bytea[],
        $9::bytea[], $10::bytea[], $11::text[], $12::bigint[],
        $13::bytea[], $14::bigint[], $15::text[], $16::boolean[],
        $17::integer[], $18::integer[], $19::integer[], $20::integer[], $21::float8[], $22::bytea[]
    ) WITH ORDINALITY AS given (
        id, writer, first_seq, last_seq, principal, request_id, usage, outline,
        session, profile, config_hash, spawned_at,
        conversation, place, after_run, interrupts,
        state, outcome, pending_approvals, pending_questions, ended_at, summary, n
    )
    WHERE writer IN (SELECT id FROM tenter_replicas WHERE expires_at > clock_timestamp())
), sources AS (
    -- The runs whose values a new run gets. The lock keeps them from being deleted meanwhile.
    SELECT n, (SELECT no FROM tenter_runs WHERE id = one.id FOR KEY SHARE) AS source
    FROM unnest($47::bigint[], $48::text[]) AS one (n, id)
), moved AS (
    UPDATE tenter_runs AS run SET
        last_seq = given.last_seq,
        owner = CASE WHEN coalesce(given.state, run.state) <> 3 THEN given.writer END,
        state = coalesce(given.state, run.state),
        pending_approvals = coalesce(given.pending_approvals, run.pending_approvals),
        pending_questions = coalesce(given.pending_questions, run.pending_questions),
        ended_seq = CASE WHEN given.outline IS NULL THEN run.ended_seq ELSE given.last_seq END,
        ended_at = coalesce(given.ended_at, run.ended_at),
        summary = coalesce(given.summary, run.summary),
        changed_in = CASE WHEN given.summary IS NULL THEN run.changed_in ELSE pg_current_xact_id() END,
        changed_by = CASE WHEN given.summary IS NULL THEN run.changed_by ELSE given.writer END,
        outcome = coalesce(given.outcome, run.outcome),
        usage = coalesce(given.usage, run.usage),
        outline = coalesce(given.outline, run.outline),
        wake_at = NULL,
        parked_reason = CASE WHEN given.summary IS NULL THEN run.parked_reason END,
        parked_by = CASE WHEN given.summary IS NULL THEN run.parked_by END
    FROM given
    WHERE run.id = ANY ($1) AND run.id = given.id AND run.last_seq = given.first_seq - 1
        AND (run.owner = given.writer OR run.state = 3)
    RETURNING given.n, run.no, run.principal
), born AS (
    INSERT INTO tenter_runs (
        id, owner, last_seq, principal, request_id, session, profile, config_hash, spawned_at,
        conversation, place, after_run, interrupts, state, pending_approvals, summary, usage, changed_in, changed_by,
        outcome, ended_at, outline, ended_seq
    )
    -- A run can end in its first commit.
    SELECT id, CASE WHEN state <> 3 THEN writer END, last_seq, principal, request_id, session, profile, config_hash, spawned_at,
        conversation, place, after_run, interrupts, state, pending_approvals, summary, usage, pg_current_xact_id(), writer,
        outcome, ended_at, outline, CASE WHEN outline IS NOT NULL THEN last_seq END
    FROM given WHERE first_seq = 1
        -- A broken reference would fail the whole statement. The lock keeps that run from being deleted meanwhile.
        AND (after_run IS NULL
            OR EXISTS (SELECT FROM tenter_runs AS earlier WHERE earlier.id = given.after_run FOR KEY SHARE))
        AND n NOT IN (SELECT n FROM sources WHERE source IS NULL)
    -- One order on every replica, so that none waits for another that waits for it.
    ORDER BY principal, conversation, request_id
    ON CONFLICT DO NOTHING
    RETURNING id, no
), written AS (
    SELECT * FROM moved UNION ALL SELECT n, no, principal FROM born JOIN given USING (id)
), events AS (
    INSERT INTO tenter_events (run, seq, record)
    SELECT no, seq, record FROM unnest($23::bigint[], $24::bigint[], $25::bytea[]) AS one (n, seq, record)
    JOIN written USING (n)
), labels AS (
    INSERT INTO tenter_labels (run, key, value, id, principal)
    SELECT no, key, value, given.id, written.principal
    FROM unnest($26::bigint[], $27::bytea[], $28::bytea[]) AS one (n, key, value)
    JOIN written USING (n) JOIN given USING (n)
), large AS (
    INSERT INTO tenter_values (run, key, value)
    SELECT no, key, value FROM unnest($29::bigint[], $30::text[], $31::bytea[]) AS one (n, key, value)
    JOIN written USING (n)
    UNION ALL
    SELECT no, key, value FROM sources JOIN written USING (n) JOIN tenter_values ON run = source
    WHERE key LIKE 'sha256:%'
    ON CONFLICT DO NOTHING
), receipts AS (
    INSERT INTO tenter_receipts (principal, request_id, run, digest, thread_id, seq)
    SELECT principal, request_id, no, digest, thread_id, seq
    FROM unnest($32::bigint[], $33::bytea[], $34::bytea[], $35::text[], $36::bigint[])
        AS one (n, request_id, digest, thread_id, seq)
    JOIN written USING (n)
    ON CONFLICT DO NOTHING
), memories AS (
    INSERT INTO tenter_memories (principal, session, path, run, line)
    SELECT principal, session, path, no, line
    FROM unnest($37::bigint[], $38::bytea[], $39::text[], $40::bytea[]) WITH ORDINALITY AS one (n, session, path, line, i)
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
                ORDER BY no DESC OFFSET greatest($46::bigint - place.added, 0)
            )) FOR UPDATE SKIP LOCKED
        ) AS old
    )
), turns AS (
    INSERT INTO tenter_earlier_turns (run, adds_to, turns)
    SELECT no, (SELECT earlier.no FROM tenter_runs AS earlier WHERE earlier.id = adds_to), turns
    FROM unnest($41::bigint[], $42::text[], $43::bytea[]) AS one (n, adds_to, turns)
    JOIN written USING (n)
), pins AS (
    INSERT INTO tenter_pins (hash, content) SELECT * FROM unnest($44::text[], $45::bytea[]) ON CONFLICT DO NOTHING
), usage AS (
    INSERT INTO tenter_usage AS so_far
        (principal, hour, profile, model, labels, shard, runs, llm_calls, input_tokens, output_tokens, cost)
    SELECT written.principal, hour, one.profile, model, labels, writer % 16,
        sum(runs), sum(llm_calls), sum(input_tokens), sum(output_tokens), sum(cost)
    FROM unnest(
        $49::bigint[], $50::bigint[], $51::bytea[], $52::bytea[], $53::bytea[],
        $54::bigint[], $55::bigint[], $56::bigint[], $57::bigint[], $58::bigint[]
    ) AS one (n, hour, profile, model, labels, runs, llm_calls, input_tokens, output_tokens, cost)
    JOIN written USING (n) JOIN given USING (n)
    -- As above, the order keeps two replicas from waiting for each other.
    GROUP BY 1, 2, 3, 4, 5, 6 ORDER BY 1, 2, 3, 4, 5, 6
    ON CONFLICT (principal, hour, profile, model, sha256(labels), shard) DO UPDATE SET
        runs = so_far.runs + excluded.runs,
        llm_calls = so_far.llm_calls + excluded.llm_calls,
        input_tokens = so_far.input_tokens + excluded.input_tokens,
        output_tokens = so_far.output_tokens + excluded.output_tokens,
        cost = so_far.cost + excluded.cost
), spending AS (
    INSERT INTO tenter_spending AS so_far (per, value, hour, shard, tokens, cost)
    SELECT per, value, hour, writer % 16, sum(tokens), sum(cost)
    FROM unnest($59::bigint[], $60::bytea[], $61::bytea[], $62::bigint[], $63::bigint[], $64::bigint[])
        AS one (n, per, value, hour, tokens, cost)
    JOIN written USING (n) JOIN given USING (n)
    GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4
    ON CONFLICT (per, value, hour, shard) DO UPDATE SET
        tokens = so_far.tokens + excluded.tokens, cost = so_far.cost + excluded.cost
)
SELECT n FROM written
