-- The changes of one create, in the order in which they take effect. A line only ever grows at its end.
CREATE TABLE lines (
    scope TEXT NOT NULL,
    subject TEXT NOT NULL,
    length BIGINT NOT NULL CHECK (length > 0),
    -- A JSON array of intent ids.
    changes TEXT NOT NULL,
    PRIMARY KEY (scope, subject)
);

-- The transactions whose latest audit found something.
CREATE TABLE findings (
    id BIGINT PRIMARY KEY,
    provider TEXT NOT NULL,
    verdict BIGINT NOT NULL CHECK (verdict > 0),
    detail TEXT NOT NULL,
    at BIGINT NOT NULL
);

-- Work that one replica does for all, such as a webhook's, and how far it has come.
CREATE TABLE chores (name TEXT PRIMARY KEY, holder BIGINT NOT NULL, expires_at BIGINT NOT NULL, position BIGINT NOT NULL);

-- A replica of format 4 would send what needs approval.
UPDATE marks SET value = 5 WHERE name = 'oldest_format_served';
