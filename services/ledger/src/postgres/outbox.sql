-- INSERT INTO pubtx_outbox (request) VALUES ('{"publishIntentId": …}') in the transaction that decides to publish.
CREATE TABLE pubtx_outbox (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    created_at timestamptz NOT NULL DEFAULT now(),
    request json NOT NULL,
    -- pubtx writes these. The outcome is null until the row is taken.
    outcome text,
    transaction_id text,
    outputs json,
    error text
);
CREATE INDEX pubtx_outbox_new ON pubtx_outbox (id) WHERE outcome IS NULL;
CREATE INDEX pubtx_outbox_open ON pubtx_outbox (transaction_id) WHERE outcome IN ('working', 'held');
CREATE INDEX pubtx_outbox_held ON pubtx_outbox (transaction_id) WHERE outcome = 'held';

-- Without this, a row waits for up to a second.
CREATE OR REPLACE FUNCTION pubtx_outbox_notify() RETURNS trigger LANGUAGE plpgsql
    AS $$ BEGIN NOTIFY pubtx_outbox; RETURN NULL; END $$;
CREATE TRIGGER pubtx_outbox_notify AFTER INSERT ON pubtx_outbox EXECUTE FUNCTION pubtx_outbox_notify();
