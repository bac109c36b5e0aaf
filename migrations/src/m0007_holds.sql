-- State 8 is CLOSED, which keeps its address if an operator has accepted a difference in its content.
ALTER TABLE transactions DROP CONSTRAINT transactions_verify_a_resource;
ALTER TABLE transactions ADD CONSTRAINT transactions_publish_a_resource CHECK (
    progress_cbor IS NULL OR CASE WHEN state = 5 THEN resource_id IS NOT NULL ELSE state = 8 OR address IS NULL END
) {unchecked};

-- The other resources that have its marker, as a JSON array.
ALTER TABLE findings ADD COLUMN copies TEXT NOT NULL DEFAULT '[]';

-- The scope that each caller's token last came under. `token` is a fingerprint.
CREATE TABLE token_scopes (token BIGINT PRIMARY KEY, scope TEXT NOT NULL);

-- What a bulk action did to each page, so that a repeat of it can report the whole.
CREATE TABLE bulk_results (
    request BIGINT NOT NULL,
    page BIGINT NOT NULL,
    at BIGINT NOT NULL,
    counts {bytes} NOT NULL,
    PRIMARY KEY (request, page)
);

-- A replica of format 6 cannot read a transaction's stops.
UPDATE marks SET value = 7 WHERE name = 'oldest_format_served';
