-- Format 2: an entry holds a kept document, and nothing that depends on the order of the indexes.
-- Positions know their leader epoch, and the schema keeps evidence of holes.
--
-- No cart is rewritten, so this takes a moment whatever the store's size. A blob in format 1 is read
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

-- For an entry that has just one state: its time in nanoseconds, and if Debezium sent it, a hash of
-- its source and its key, and its offset. They tell an upsert whether it may replace the entry whole.
ALTER TABLE carts ADD state_time bigint, ADD log_way bigint, ADD log_offset bigint;

-- The last writes that changed its `keys`, and that lowered its version. With these and the row's own
-- `xmin`, a new pod can tell a client what has happened since its cursor.
ALTER TABLE carts ADD moved xid8, ADD restarted xid8;
-- The epoch of the latter. A restored row names another cluster's writes, which could pass for this one's.
ALTER TABLE carts ADD restarted_in bigint;
-- An erasure leaves no row to tell that from.
ALTER TABLE epoch ADD last_erasure xid8;

-- Kafka keys that have had a null value, or a state of a cart that they do not name. Whoever writes
-- either locks the key's row first, so each sees the other.
CREATE TABLE record_keys (
    touched_at timestamptz NOT NULL DEFAULT now(),
    -- Of the partition's number and the key's bytes.
    hash       bytea PRIMARY KEY,
    -- The latest null value's incarnation, partition and offset, and the latest time of one in nanoseconds.
    null_place bigint[],
    null_time  bigint
) WITH (fillfactor = 90);
CREATE INDEX ON record_keys (touched_at);

-- The carts that have come under those keys.
CREATE TABLE keyed_carts (
    touched_at timestamptz NOT NULL DEFAULT now(),
    hash       bytea,
    id         bytea,
    -- The key's `null_place` and `null_time` when they were last merged into the cart.
    null_seen  bigint[],
    PRIMARY KEY (hash, id)
) WITH (fillfactor = 90);
CREATE INDEX ON keyed_carts (touched_at);

-- A hash of the registry's address or of the schema file that pods last had. Null if they have had neither.
ALTER TABLE replica ADD catalog bigint;

-- When a collector last took its turn.
ALTER TABLE epoch ADD collected_at timestamptz NOT NULL DEFAULT '-infinity';

-- See the function of that name.
ALTER TABLE epoch ADD recovered_at timestamptz;

-- A schema reads one topic. If it has had others, or is no longer filled from any, the migrating pod's settings hold.
DELETE FROM topics WHERE name <> current_setting('cart_replica.topic');
DELETE FROM positions WHERE incarnation NOT IN (SELECT incarnation FROM topics);
DELETE FROM probes WHERE incarnation NOT IN (SELECT incarnation FROM topics);
CREATE UNIQUE INDEX one_topic ON topics ((true));
ALTER TABLE topics ADD cluster_id text NOT NULL DEFAULT '';

-- A partition whose log is cut back gets an incarnation of its own.
ALTER TABLE positions
    DROP CONSTRAINT positions_pkey,
    ADD PRIMARY KEY (partition),
    -- The leader of this epoch had the records that have been queued. -1 if that is not known.
    ADD leader_epoch integer NOT NULL DEFAULT -1,
    -- Where the log ended when the incarnation began.
    ADD history_end bigint NOT NULL DEFAULT 0;

-- Those of the leaders that gave `ends`.
ALTER TABLE probes ADD leader_epochs integer[];
UPDATE probes SET leader_epochs = array_fill(-1, ARRAY[cardinality(ends)]);

-- Evidence of holes reaches the pods in the feed, with the changes that it is about or by itself.
ALTER TABLE feed ALTER changes DROP NOT NULL, ADD evidence bytea;

-- Under steady traffic these rows have a few kilobytes. They cost less whole than in a TOAST table, and a lease
-- costs less if it finds room on its task's page.
ALTER TABLE feed SET (toast_tuple_target = 8160);
ALTER TABLE tasks SET (toast_tuple_target = 4000, fillfactor = 50);

-- The evidence of the feed rows that are gone.
CREATE TABLE evidence (
    id       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    evidence bytea NOT NULL
);

-- The carts and the index keys that have been erased, for good.
CREATE TABLE erasures (
    -- What happened up to this time is dropped. In nanoseconds.
    until        bigint NOT NULL,
    -- SHA-256 of the index's fields and the key, or of the id.
    digest       bytea PRIMARY KEY,
    -- As JSON, and `null` for an id.
    index_fields text NOT NULL
);

-- The latest of those for each index. A write of later events need look no further.
CREATE TABLE erased_indexes (
    until        bigint NOT NULL,
    index_fields text PRIMARY KEY
);

-- The fenced pods will not finish what they have leased.
UPDATE tasks SET due_at = now(), holder = NULL WHERE holder IS NOT NULL;

-- Each now takes the version that its caller knows.
DROP FUNCTION IF EXISTS enter(text, boolean), expect(text, bigint), claim(text, bigint, bigint),
    advance(text, bigint, bigint[], integer[], bigint[], bigint[], integer[], bytea[]), follow(text, bigint, text, text);
