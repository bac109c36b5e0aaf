-- Commits a whole batch of decisions; sqlite/commit.rs is its twin. Zero and '' stand for "none".
WITH asked AS (
    SELECT * FROM unnest(
        $1::bigint[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bigint[], $7::bigint[], $8::bigint[],
        $9::bigint[], $10::bigint[], $11::bigint[], $12::bigint[], $13::bigint[], $14::bigint[], $15::bigint[], $16::bigint[],
        $17::text[], $18::text[], $19::text[], $20::text[], $21::text[], $22::text[], $23::text[], $24::text[],
        $25::bytea[], $26::bytea[], $27::bytea[], $28::bytea[], $29::bytea[]
    ) AS w (
        id, version, state, reason, updated_at, replica, due_at, expires_at, address, old_state, old_reason, is_outcome,
        features, wake_at, is_in_batch, account_version,
        scope, provider, account, resource_id, intent_id, trace_id, payload, labels,
        progress, events, head, snapshot, snapshot_body
    )
),
-- Nothing is written on a server that this process has not checked, in another era, or where its last commit is missing.
whole AS MATERIALIZED (
    SELECT FROM ledger_lineage WHERE id = 1 AND server = $31 AND server = {server}
        AND (cardinality($1) = 0 OR $32 = (SELECT coalesce(max(coalesce(ended_at, started_at)), 0) FROM restores))
        AND $34 <= coalesce((SELECT commits FROM ledger_witnesses WHERE id = $33), 0)
),
-- No attempt is recorded under a secret that has been replaced. The lock makes its replacement wait for this commit.
writes AS MATERIALIZED (
    SELECT * FROM asked w WHERE EXISTS (SELECT FROM whole) AND (account_version = 0 OR EXISTS (
        SELECT FROM accounts a WHERE (a.provider, a.account, a.edition) = (w.provider, w.account, w.account_version) FOR SHARE
    ))
),
-- The fence.
inserted AS (
    INSERT INTO transactions (
        id, scope, intent_id, provider, account, trace_id, version, state, reason, updated_at, replica, due_at,
        expires_at, resource_id, address, progress_cbor, features, wake_at
    )
    SELECT id, scope, intent_id, provider, account, trace_id, 1, state, reason, updated_at, nullif(replica, 0),
        nullif(due_at, 0), nullif(expires_at, 0), nullif(resource_id, ''), nullif(address, 0), progress, features,
        nullif(wake_at, 0)
    FROM writes WHERE version = 1
    ON CONFLICT DO NOTHING RETURNING id
),
updated AS (
    UPDATE transactions t
    SET version = w.version, state = w.state, reason = w.reason, updated_at = w.updated_at,
        replica = nullif(w.replica, 0), due_at = nullif(w.due_at, 0), expires_at = nullif(w.expires_at, 0),
        resource_id = nullif(w.resource_id, ''), address = nullif(w.address, 0), progress = NULL,
        progress_cbor = w.progress, features = w.features, wake_at = nullif(w.wake_at, 0)
    FROM writes w WHERE w.version > 1 AND t.id = w.id AND t.version = w.version - 1
    RETURNING t.id
),
applied AS MATERIALIZED (
    SELECT * FROM writes WHERE id = ANY (ARRAY(SELECT id FROM inserted UNION ALL SELECT id FROM updated))
),
counted AS (
    INSERT INTO ledger_witnesses SELECT $33, $35, floor(extract(epoch FROM statement_timestamp()) * 1000)
    FROM whole WHERE $36 OR EXISTS (SELECT FROM applied)
    ON CONFLICT (id) DO UPDATE SET commits = greatest(ledger_witnesses.commits, excluded.commits), at = excluded.at
),
new_intents AS (INSERT INTO intents (id, head_cbor, payload) SELECT id, head, nullif(payload, '') FROM applied WHERE version = 1),
new_labels AS (
    INSERT INTO labels SELECT json_array_elements_text(labels::json)::bigint, id FROM applied WHERE labels <> ''
),
new_history AS (
    INSERT INTO history (id, version, serial, at, events_cbor)
    SELECT id, version, 0, updated_at, events FROM applied WHERE events <> ''
),
new_snapshots AS (
    INSERT INTO snapshots (id, head_cbor, body, body_lz4)
    SELECT id, snapshot, '', snapshot_body FROM applied WHERE snapshot <> ''
    ON CONFLICT (id) DO UPDATE SET head = NULL, head_cbor = excluded.head_cbor, body = '', body_lz4 = excluded.body_lz4
),
-- Taken before a sequence number is drawn, so that a reader can wait for all that are outstanding.
gate AS MATERIALIZED (SELECT pg_advisory_xact_lock_shared(123649465284610)),
new_outcomes AS (
    INSERT INTO outcomes (id, scope, state, at) SELECT id, scope, state, updated_at FROM applied, gate WHERE is_outcome = 1
),
new_minutes AS (
    INSERT INTO minutes SELECT updated_at / 60000, state, $30, count(*) FROM applied WHERE is_outcome = 1
    GROUP BY 1, 2 ORDER BY 1, 2
    ON CONFLICT (minute, state, shard) DO UPDATE SET n = minutes.n + excluded.n
),
-- Feature 8 marks a stored account, and a provider's are counted together.
new_tallies AS (
    INSERT INTO tallies
    SELECT state, reason, provider, CASE WHEN features & 8 = 0 THEN account ELSE '*' END, scope, $30, sum(n) FROM (
        SELECT state, reason, provider, account, features, scope, 1 AS n FROM applied
        UNION ALL
        SELECT old_state, old_reason, provider, account, features, scope, -1 FROM applied WHERE version > 1
    ) moves
    GROUP BY 1, 2, 3, 4, 5 ORDER BY 1, 2, 3, 4, 5
    ON CONFLICT (state, reason, provider, account, scope, shard) DO UPDATE SET n = tallies.n + excluded.n
)
-- The refused ids. One of a batch is divided by zero, which is how a statement can undo all that it has done.
-- Zero says that the ledger is not known to be whole.
SELECT id / (1 - is_in_batch) FROM unnest($1::bigint[], $15::bigint[]) w (id, is_in_batch)
WHERE EXISTS (SELECT FROM whole) AND id <> ALL (ARRAY(SELECT id FROM applied))
UNION ALL SELECT 0 WHERE NOT EXISTS (SELECT FROM whole)
