-- The intents that a plan has named. A row is written before its intent, so it may have none.
CREATE TABLE plan_steps (
    scope TEXT NOT NULL,
    intent_id TEXT NOT NULL,
    plan TEXT NOT NULL,
    -- A digest of its target and content.
    content BIGINT NOT NULL,
    -- A time that was worked out from the clock: what was written, and what that came to.
    start_text TEXT,
    start_at BIGINT,
    end_text TEXT,
    end_at BIGINT,
    PRIMARY KEY (scope, intent_id)
);
CREATE INDEX plan_steps_content ON plan_steps (scope, plan, content);

-- A replica of format 8 would send a moved step at its old time.
UPDATE marks SET value = 9 WHERE name = 'oldest_format_served';
