-- Format 2: an entry holds a kept document, and nothing that depends on the order of the indexes.
--
-- No row is rewritten, so this takes a moment whatever the store's size. A blob in format 1 is read
-- as it is, and replaced at its cart's next change.

-- Waits for the transactions that pods have begun. Later ones meet the fence in `enter`.
SELECT pg_advisory_xact_lock(1667330676, hashtext(current_schema()));

-- The fields whose values are in `keys`, joined by NUL as those are. The rows that are already
-- there have those of the recorded rules, in the order of their indexes' names.
DO $$
BEGIN
    EXECUTE format('ALTER TABLE carts ADD key_fields bytea DEFAULT %L', (
        SELECT string_agg(convert_to(value, 'UTF8'), '\x00' ORDER BY key COLLATE "C")
        FROM replica, json_each_text(rules::json)
        WHERE key LIKE 'indexes.%'));
END $$;
ALTER TABLE carts ALTER key_fields DROP DEFAULT;

-- See the function of that name.
ALTER TABLE epoch ADD recovered_at timestamptz;

-- The fenced pods will not finish what they have leased.
UPDATE tasks SET due_at = now(), holder = NULL WHERE holder IS NOT NULL;

-- Each now takes the version that its caller knows.
DROP FUNCTION IF EXISTS enter(text, boolean), expect(text, bigint), claim(text, bigint, bigint),
    advance(text, bigint, bigint[], integer[], bigint[], bigint[], integer[], bytea[]), follow(text, bigint, text, text);
