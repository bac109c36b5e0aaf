-- On PostgreSQL, its one row has the server on which the ledger was last known to be whole.
CREATE TABLE ledger_lineage (
    id BIGINT PRIMARY KEY CHECK (id = 1),
    -- The database, this table, and the server's start. Every commit compares it.
    server TEXT NOT NULL,
    -- The first two of those, which a dump does not keep.
    origin TEXT NOT NULL,
    -- Null where the server does not tell.
    cluster TEXT,
    timeline TEXT,
    -- Another server that has been seen since, and when it first was.
    next_server TEXT,
    next_seen_at BIGINT
);

-- A count of commits: on PostgreSQL one for each process, and on SQLite one for the file, whose id is the ledger's.
CREATE TABLE ledger_witnesses (id BIGINT PRIMARY KEY, commits BIGINT NOT NULL, at BIGINT NOT NULL);
ALTER TABLE replicas ADD COLUMN witness BIGINT;
-- The `next_server` on which it has found its last commit.
ALTER TABLE replicas ADD COLUMN vouches_for TEXT;

-- What showed the loss. `ready_at` is now cleared when restore mode ends, until every transaction has heeded that.
ALTER TABLE restores ADD COLUMN loss BIGINT NOT NULL DEFAULT 1;

-- It is in each cursor, so that one from a ledger that had this one's place is refused. An older ledger's stay valid.
INSERT INTO marks SELECT 'begun_at', {now} WHERE NOT EXISTS (SELECT 1 FROM transactions);

-- A replica of format 7 would go on sending after a loss.
UPDATE marks SET value = 8 WHERE name = 'oldest_format_served';
