-- Times are milliseconds since the epoch. States and reasons are the numbers of the wire contract.
-- JSON is stored as text, where a NUL is an escape that both databases keep.

-- The current row. It is leased (holder), queued (due_at, expires_at), or at rest.
CREATE TABLE transactions (
    id {id},
    scope TEXT NOT NULL,
    intent_id TEXT NOT NULL,
    provider TEXT NOT NULL,
    account TEXT NOT NULL,
    trace_id TEXT NOT NULL,
    version BIGINT NOT NULL,
    state BIGINT NOT NULL,
    reason BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    holder BIGINT,
    due_at BIGINT,
    expires_at BIGINT,
    resource_id TEXT,
    claim BIGINT,
    progress TEXT NOT NULL
);
CREATE UNIQUE INDEX transactions_identity ON transactions (scope, intent_id);
-- Finds a resource id, and lets a resource without a marker verify for one transaction only.
CREATE UNIQUE INDEX transactions_resource ON transactions (resource_id, claim) WHERE resource_id IS NOT NULL;
CREATE INDEX transactions_group ON transactions (state, reason, provider, account, scope, id);
CREATE INDEX transactions_trace ON transactions (trace_id);
CREATE INDEX transactions_leased ON transactions (holder) WHERE holder IS NOT NULL;
CREATE INDEX transactions_due ON transactions (provider, account, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX transactions_expiry ON transactions (provider, account, expires_at) WHERE expires_at IS NOT NULL;

-- Written once. Retention sets payload to NULL.
CREATE TABLE intents (id {id}, head TEXT NOT NULL, payload TEXT);
CREATE TABLE labels (digest BIGINT NOT NULL, id BIGINT NOT NULL, PRIMARY KEY (digest, id)) {clustered};
CREATE TABLE snapshots (id {id}, head TEXT NOT NULL, body TEXT NOT NULL);

-- Append-only. A decision has serial 0; what changes nothing is noted under the version it saw.
CREATE TABLE history (
    id BIGINT NOT NULL,
    version BIGINT NOT NULL,
    serial BIGINT NOT NULL,
    at BIGINT NOT NULL,
    events TEXT NOT NULL,
    PRIMARY KEY (id, version, serial)
) {clustered};

-- Each entry into a held or final state, in order.
CREATE TABLE outcomes (seq {serial}, id BIGINT NOT NULL, scope TEXT NOT NULL, state BIGINT NOT NULL, at BIGINT NOT NULL);

-- Running counts, kept by every commit. Replicas add to different shards, so as not to wait for each other.
CREATE TABLE tallies (
    state BIGINT NOT NULL,
    reason BIGINT NOT NULL,
    provider TEXT NOT NULL,
    account TEXT NOT NULL,
    scope TEXT NOT NULL,
    shard BIGINT NOT NULL,
    n BIGINT NOT NULL,
    PRIMARY KEY (state, reason, provider, account, scope, shard)
) {clustered};
CREATE TABLE minutes (
    minute BIGINT NOT NULL,
    state BIGINT NOT NULL,
    shard BIGINT NOT NULL,
    n BIGINT NOT NULL,
    PRIMARY KEY (minute, state, shard)
) {clustered};

CREATE TABLE replicas (id {id}, joined_at BIGINT NOT NULL, seen_at BIGINT NOT NULL, expires_at BIGINT NOT NULL);
CREATE TABLE throttles (provider TEXT NOT NULL, account TEXT NOT NULL, ends_at BIGINT NOT NULL, PRIMARY KEY (provider, account));
CREATE TABLE pauses (
    seq {serial},
    provider TEXT NOT NULL,
    account TEXT NOT NULL,
    started_at BIGINT NOT NULL,
    started_by TEXT NOT NULL,
    note TEXT NOT NULL,
    ended_at BIGINT,
    ended_by TEXT,
    end_note TEXT
);
CREATE UNIQUE INDEX pauses_open ON pauses (provider, account) WHERE ended_at IS NULL;
CREATE TABLE restores (
    seq {serial},
    backup_at BIGINT NOT NULL,
    started_at BIGINT NOT NULL,
    -- Set once every unfinished transaction has been put in doubt.
    ready_at BIGINT,
    ended_at BIGINT,
    ended_by TEXT,
    end_note TEXT
);
CREATE TABLE marks (name TEXT PRIMARY KEY, value BIGINT NOT NULL);
