-- A snapshot's body, compressed against its intent's payload, which it mostly repeats. `body` is then empty.
ALTER TABLE snapshots ADD COLUMN body_lz4 {bytes};

-- A replica of format 5 would show such a body as empty.
UPDATE marks SET value = 6 WHERE name = 'oldest_format_served';
