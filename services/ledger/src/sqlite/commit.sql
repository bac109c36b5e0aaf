-- Lets one INSERT commit a whole batch of decisions; postgres/commit.sql is its twin. The view lives
-- in the connection, so it is no part of the ledger's format. NULL stands for "none" and for zero.
CREATE TEMP VIEW writes (
    id, version, state, reason, updated_at, replica, due_at, expires_at, address, old_state, old_reason, is_outcome,
    features, wake_at, is_in_batch, account_edition,
    scope, provider, account, resource_id, intent_id, trace_id, payload, labels,
    progress, events, head, snapshot, snapshot_body
) AS SELECT 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0;

CREATE TEMP TABLE refused (id INTEGER);

CREATE TEMP TRIGGER apply INSTEAD OF INSERT ON writes WHEN NEW.id IS NOT NULL BEGIN
    -- No attempt is recorded under a secret that has been replaced.
    INSERT INTO refused SELECT NEW.id WHERE NEW.account_edition IS NOT NULL AND NOT EXISTS (
        SELECT 1 FROM accounts WHERE provider = NEW.provider AND account = NEW.account AND edition = NEW.account_edition
    );
    SELECT RAISE(IGNORE) WHERE changes() = 1;

    -- The fence. A write is an insert or an update, so the two change one row or none.
    INSERT INTO transactions (
        id, scope, intent_id, provider, account, trace_id, version, state, reason, updated_at, replica, due_at,
        expires_at, resource_id, address, progress_cbor, features, wake_at
    )
        SELECT NEW.id, NEW.scope, NEW.intent_id, NEW.provider, NEW.account, coalesce(NEW.trace_id, ''), 1, NEW.state,
            coalesce(NEW.reason, 0), NEW.updated_at, NEW.replica, NEW.due_at, NEW.expires_at, NEW.resource_id,
            NEW.address, NEW.progress, coalesce(NEW.features, 0), NEW.wake_at
        WHERE NEW.version = 1
        ON CONFLICT DO NOTHING;
    SELECT RAISE(ABORT, 'a member of a batch is recorded already') WHERE NEW.is_in_batch AND changes() = 0;
    INSERT INTO refused SELECT NEW.id WHERE NEW.version = 1 AND changes() = 0;
    SELECT RAISE(IGNORE) WHERE changes() = 1;
    UPDATE transactions
        SET version = NEW.version, state = NEW.state, reason = coalesce(NEW.reason, 0), updated_at = NEW.updated_at,
            replica = NEW.replica, due_at = NEW.due_at, expires_at = NEW.expires_at, resource_id = NEW.resource_id,
            address = NEW.address, progress = NULL, progress_cbor = NEW.progress,
            features = coalesce(NEW.features, 0), wake_at = NEW.wake_at
        WHERE NEW.version > 1 AND id = NEW.id AND version = NEW.version - 1;
    INSERT INTO refused SELECT NEW.id WHERE NEW.version > 1 AND changes() = 0;
    SELECT RAISE(IGNORE) WHERE changes() = 1;

    INSERT INTO intents (id, head_cbor, payload) SELECT NEW.id, NEW.head, NEW.payload WHERE NEW.version = 1;
    INSERT INTO labels SELECT value, NEW.id FROM json_each(NEW.labels) WHERE NEW.labels IS NOT NULL;
    INSERT INTO history (id, version, serial, at, events_cbor)
        SELECT NEW.id, NEW.version, 0, NEW.updated_at, NEW.events WHERE NEW.events IS NOT NULL;
    INSERT INTO snapshots (id, head_cbor, body, body_lz4)
        SELECT NEW.id, NEW.snapshot, '', NEW.snapshot_body WHERE NEW.snapshot IS NOT NULL
        ON CONFLICT (id) DO UPDATE SET head = NULL, head_cbor = excluded.head_cbor, body = '', body_lz4 = excluded.body_lz4;
    INSERT INTO outcomes (id, scope, state, at) SELECT NEW.id, NEW.scope, NEW.state, NEW.updated_at WHERE NEW.is_outcome;
    INSERT INTO minutes SELECT NEW.updated_at / 60000, NEW.state, 0, 1 WHERE NEW.is_outcome
        ON CONFLICT DO UPDATE SET n = n + 1;
    -- Feature 8 marks a stored account, and a provider's are counted together.
    INSERT INTO tallies
        VALUES (NEW.state, coalesce(NEW.reason, 0), NEW.provider, iif(NEW.features & 8, '*', NEW.account), NEW.scope, 0, 1)
        ON CONFLICT DO UPDATE SET n = n + 1;
    UPDATE tallies SET n = n - 1
        WHERE state = NEW.old_state AND reason = coalesce(NEW.old_reason, 0) AND provider = NEW.provider
            AND account = iif(NEW.features & 8, '*', NEW.account) AND scope = NEW.scope AND shard = 0;
END;
