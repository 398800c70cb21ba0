-- Every table has a primary key: a pod that finds one without takes it for a restore under way.
-- Every blob starts with a byte that names its format.

-- One row: what this replica is, and the rules that its carts were stored under.
CREATE TABLE replica (
    id    text PRIMARY KEY,
    rules text NOT NULL
);

-- One row: an unbroken run of this database's history. Transaction ids, and so the feed, mean
-- something only within one. Being unlogged, the row is lost in a crash or a failover; a restart
-- or a restore changes `server`.
CREATE UNLOGGED TABLE epoch (
    id        bigint PRIMARY KEY,
    server    text NOT NULL,
    -- The feed rows visible in `mark` go at the next trim.
    trims     bigint NOT NULL DEFAULT 0,
    mark      pg_snapshot NOT NULL DEFAULT pg_current_snapshot(),
    marked_at timestamptz NOT NULL DEFAULT now(),
    -- Where the collector's walk through `carts` stands, and when it began.
    next_page bigint,
    walked_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE topics (
    name        text PRIMARY KEY,
    topic_id    text NOT NULL,
    incarnation bigint NOT NULL
);

-- Every record before `next_offset` has been queued.
CREATE TABLE positions (
    incarnation bigint,
    partition   integer,
    next_offset bigint NOT NULL,
    PRIMARY KEY (incarnation, partition)
) WITH (fillfactor = 20);

-- Every record that Kafka had acknowledged by `at` lies before its partition's offset in `ends`.
CREATE TABLE probes (
    incarnation bigint,
    at          timestamptz,
    ends        bigint[] NOT NULL,
    PRIMARY KEY (incarnation, at)
) WITH (vacuum_truncate = false);

-- Orders posted events: a request's offsets start at its number.
CREATE SEQUENCE posts INCREMENT 4194304;

CREATE TABLE tasks (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- A restored database gives out ids again, so a task is known by both.
    token        uuid NOT NULL DEFAULT gen_random_uuid(),
    -- Null unless the task holds back a partition: posted and replayed events do not.
    incarnation  bigint,
    partition    integer,
    first_offset bigint,
    -- Added to the offsets in `batch`.
    base_offset  bigint NOT NULL DEFAULT 0,
    arrived_at   timestamptz NOT NULL DEFAULT now(),
    queued_at    timestamptz NOT NULL DEFAULT now(),
    -- The end of its lease or of its back-off.
    due_at       timestamptz NOT NULL DEFAULT now(),
    holder       bigint,
    -- Writes that failed for any reason, and those that failed for a reason of the task's own.
    retries      integer NOT NULL DEFAULT 0,
    failures     integer NOT NULL DEFAULT 0,
    size         integer NOT NULL,
    batch        bytea NOT NULL
) WITH (vacuum_truncate = false, toast.vacuum_truncate = false);
ALTER TABLE tasks ALTER batch SET STORAGE EXTERNAL;

-- `entry` is the truth; the other columns repeat what SQL needs from it. With no other index and
-- room on each page, an update touches one page.
CREATE TABLE carts (
    version        bigint,
    -- The lowest version among the events of the row's last write.
    lowest_version bigint,
    -- The time and the hash of the cart to serve. Null for a removal.
    active_at      timestamptz,
    digest         bigint,
    -- The latest of its writes and of its states' times.
    touched_at     timestamptz NOT NULL,
    has_nulls      boolean NOT NULL,
    id             bytea PRIMARY KEY,
    -- Its last known index keys, joined by NUL. They outlive a removal, for `explain`.
    keys           bytea,
    entry          bytea NOT NULL
) WITH (fillfactor = 80);

-- What one transaction changed in `carts`. `seq` is drawn while it holds their row locks, so it
-- orders the changes to each cart. The key serves `follow`.
CREATE TABLE feed (
    xid     xid8 PRIMARY KEY DEFAULT pg_current_xact_id(),
    seq     bigint GENERATED ALWAYS AS IDENTITY,
    changes bytea NOT NULL
) WITH (vacuum_truncate = false, toast.vacuum_truncate = false);
ALTER TABLE feed ALTER changes SET STORAGE EXTERNAL;

CREATE TABLE dead_letters (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    arrived_at timestamptz NOT NULL,
    buried_at  timestamptz NOT NULL DEFAULT now(),
    "offset"   bigint,
    partition  integer,
    cause      bytea NOT NULL,
    -- Null for records that were lost unread.
    batch      bytea
);
ALTER TABLE dead_letters ALTER batch SET STORAGE EXTERNAL;

-- The functions below run many times a second on every pod. As functions they keep their plans,
-- which prepared statements cannot do behind PgBouncer.

CREATE FUNCTION server() RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()),
                     pg_relation_filenode('carts'), pg_relation_filenode('feed'));
END $$;

-- Starts each transaction: bounds its waits, and returns the epoch, or null if that has ended.
CREATE FUNCTION enter(schema_name text, durable boolean) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('transaction_read_only')::boolean THEN
        RAISE 'the database is read-only' USING ERRCODE = 'read_only_sql_transaction';
    END IF;
    PERFORM set_config('search_path', quote_ident(schema_name), true),
            set_config('statement_timeout', '8s', true),
            set_config('lock_timeout', '3s', true),
            set_config('idle_in_transaction_session_timeout', '5s', true),
            -- The busy tables are often empty when they are analysed, which misleads the planner.
            set_config('enable_seqscan', 'off', true),
            set_config('jit', 'off', true),
            set_config('plan_cache_mode', 'force_generic_plan', true),
            -- Marks the transaction as a pod's, for `evict_frozen`.
            pg_advisory_xact_lock_shared(1667330676, hashtext(schema_name)),
            CASE WHEN NOT durable THEN set_config('synchronous_commit', 'off', true) END;
    RETURN (SELECT id FROM epoch WHERE server = server());
END $$;

-- `advance`, `claim` and `follow` may each be a whole transaction, which saves two round trips.
-- So they are told their schema and the epoch that the caller knows, and start with this.
CREATE FUNCTION expect(schema_name text, known_epoch bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF enter(schema_name, false) IS DISTINCT FROM known_epoch THEN
        RAISE 'the database was restarted, restored or emptied' USING ERRCODE = 'object_not_in_prerequisite_state';
    END IF;
END $$;

-- For each partition, moves the position and queues the batch, or does neither if the position is
-- not the old one. Returns the places in the arrays of those that moved.
CREATE FUNCTION advance(schema_name text, known_epoch bigint, incarnations bigint[], partitions integer[],
                        olds bigint[], news bigint[], sizes integer[], batches bytea[],
                        OUT moved integer[]) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('search_path', quote_ident(schema_name), true);
    PERFORM expect(schema_name, known_epoch);
    moved := '{}';
    FOR nth IN 1 .. cardinality(partitions) LOOP
        UPDATE positions SET next_offset = news[nth]
        WHERE incarnation = incarnations[nth] AND partition = partitions[nth] AND next_offset = olds[nth];
        CONTINUE WHEN NOT FOUND;
        moved := moved || nth;
        INSERT INTO tasks (incarnation, partition, first_offset, size, batch)
        SELECT incarnations[nth], partitions[nth], olds[nth], sizes[nth], batches[nth] WHERE sizes[nth] IS NOT NULL;
    END LOOP;
END $$;

-- Leases the oldest due tasks for 10 s: up to 2.5 MiB of them, or by itself one that has failed before.
CREATE FUNCTION claim(schema_name text, known_epoch bigint, claimant bigint)
RETURNS TABLE (id bigint, token text, arrived_at timestamptz, retries integer, failures integer,
               batch bytea, base_offset bigint, more boolean) LANGUAGE plpgsql AS $$
#variable_conflict use_column
BEGIN
    PERFORM set_config('search_path', quote_ident(schema_name), true);
    PERFORM expect(schema_name, known_epoch);
    RETURN QUERY
    WITH due AS MATERIALIZED (
        SELECT id, size, retries FROM tasks WHERE due_at <= now() ORDER BY id LIMIT 64 FOR UPDATE SKIP LOCKED
    ), running AS (
        SELECT id, row_number() OVER so_far AS nth, sum(size) OVER so_far AS size, max(retries) OVER so_far AS retries
        FROM due WINDOW so_far AS (ORDER BY id)
    ), picked AS (
        SELECT id FROM running WHERE nth = 1 OR (nth < 64 AND size < 5 << 19 AND retries = 0)
    )
    UPDATE tasks SET due_at = now() + interval '10 s', holder = claimant
    WHERE id = ANY (ARRAY(SELECT id FROM picked))
    RETURNING id, token::text, arrived_at, retries, failures, batch, base_offset,
              (SELECT count(*) FROM due) > (SELECT count(*) FROM picked);
END $$;

-- The time of the latest probe whose records are all in `carts` or `dead_letters`.
CREATE FUNCTION topic_as_of(of_incarnation bigint) RETURNS timestamptz LANGUAGE plpgsql STABLE AS $$
DECLARE
    stored bigint[];
BEGIN
    IF EXISTS (SELECT FROM tasks WHERE incarnation < of_incarnation) THEN
        RETURN NULL;
    END IF;
    stored := ARRAY(
        SELECT least(next_offset, pending.first_offset)
        FROM positions
        LEFT JOIN (SELECT partition, min(first_offset) AS first_offset
                   FROM tasks WHERE incarnation = of_incarnation GROUP BY partition) pending USING (partition)
        WHERE incarnation = of_incarnation
        ORDER BY partition);
    RETURN (
        SELECT at FROM probes
        WHERE incarnation = of_incarnation
          -- After the clock has stepped back, a probe may claim a time that is yet to come.
          AND at <= now()
          AND NOT EXISTS (SELECT FROM unnest(ends, stored) AS pair(needed, reached) WHERE needed > reached)
        ORDER BY at DESC LIMIT 1);
END $$;

-- Everything acknowledged before this time is stored. Null while no such time is known.
CREATE FUNCTION store_as_of(topic text) RETURNS timestamptz LANGUAGE plpgsql STABLE AS $$
DECLARE
    probed timestamptz := now();
BEGIN
    IF topic IS NOT NULL THEN
        probed := topic_as_of((SELECT incarnation FROM topics WHERE name = topic));
    END IF;
    RETURN CASE WHEN probed IS NOT NULL THEN least(probed, (SELECT min(queued_at) FROM tasks)) END;
END $$;

-- The feed rows that this snapshot sees and `seen` did not, oldest first, and the store's state in
-- the same snapshot. `news` is null if a full load would be the lighter way to catch up.
CREATE FUNCTION follow(schema_name text, known_epoch bigint, topic text, seen text,
                       OUT snapshot text, OUT trims bigint, OUT now timestamptz, OUT as_of timestamptz,
                       OUT work_waits boolean, OUT news bytea[]) LANGUAGE plpgsql STABLE AS $$
DECLARE
    later xid8 := pg_snapshot_xmax(seen::pg_snapshot);
    running xid8[] := ARRAY(SELECT pg_snapshot_xip(seen::pg_snapshot));
BEGIN
    PERFORM set_config('search_path', quote_ident(schema_name), true);
    PERFORM expect(schema_name, known_epoch);
    -- The function is STABLE, so all that follows sees the snapshot of the statement that called it.
    snapshot := pg_current_snapshot();
    trims := (SELECT epoch.trims FROM epoch);
    now := now();
    as_of := store_as_of(topic);
    work_waits := EXISTS (SELECT FROM tasks WHERE due_at < now() - interval '20 ms');
    IF (SELECT coalesce(sum(octet_length(changes)), 0) FROM feed WHERE xid >= later OR xid = ANY (running)) < 32 << 20 THEN
        news := ARRAY(SELECT changes FROM feed WHERE xid >= later OR xid = ANY (running) ORDER BY seq);
    END IF;
END $$;
