-- Today's functions, installed after the last migration. A migration drops one whose signature changes.
--
-- They run many times a second on every pod. As functions they keep their plans, which prepared
-- statements cannot do behind PgBouncer.

-- Changes when the server restarts, or the tables are restored or emptied.
CREATE OR REPLACE FUNCTION server() RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()),
                     pg_relation_filenode('carts'), pg_relation_filenode('feed'));
END $$;

-- Changes when the server recovers from the crash of one backend, which throws its statistics away.
-- Without them (they are off, or their collector did not start), asking could take 10 s.
CREATE OR REPLACE FUNCTION recovered_at() RETURNS timestamptz LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT stats_reset FROM pg_stat_bgwriter WHERE current_setting('track_counts')::boolean);
END $$;

-- The epoch's id, or null if it has ended. A crash ends every session, so each looks for one only
-- once: before PostgreSQL 15, reading the statistics takes milliseconds.
CREATE OR REPLACE FUNCTION current_epoch() RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    current record;
BEGIN
    SELECT id, recovered_at INTO current FROM epoch WHERE server = server();
    IF current.id::text <> coalesce(current_setting('cart_replica.checked_epoch', true), '') THEN
        IF current.recovered_at IS DISTINCT FROM recovered_at() THEN
            RETURN NULL;
        END IF;
        PERFORM set_config('cart_replica.checked_epoch', current.id::text, false);
    END IF;
    RETURN current.id;
END $$;

-- Starts each transaction: bounds its waits, and returns the epoch, or null if that has ended.
--
-- It also fences off releases that cannot read what is stored here. `known_version` is the latest
-- schema that the caller knows, and those that know only the first do not say so. They take this
-- error for an outage, and so blame no task.
CREATE OR REPLACE FUNCTION enter(schema_name text, durable boolean, known_version integer DEFAULT 1)
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    oldest_version_that_works CONSTANT integer := 2;
    pod_lock_class CONSTANT integer := 1667330676;  -- "cart" in ASCII
BEGIN
    IF known_version < oldest_version_that_works THEN
        RAISE 'a later release of cart-replica has migrated this schema: upgrade this one too'
            USING ERRCODE = 'object_not_in_prerequisite_state';
    END IF;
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
            -- Marks the transaction as a pod's, for migrations and for `evict_frozen`.
            pg_advisory_xact_lock_shared(pod_lock_class, hashtext(schema_name)),
            CASE WHEN NOT durable THEN set_config('synchronous_commit', 'off', true)
                 -- Every other level waits at least for the disk, and says how to treat standbys.
                 WHEN current_setting('synchronous_commit') = 'off' THEN set_config('synchronous_commit', 'on', true)
            END;
    RETURN current_epoch();
END $$;

-- `advance`, `claim` and `follow` may each be a whole transaction, which saves two round trips.
-- So they are told their schema, and the version and the epoch that the caller knows, and start with this.
CREATE OR REPLACE FUNCTION expect(schema_name text, known_version integer, known_epoch bigint)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF enter(schema_name, false, known_version) IS DISTINCT FROM known_epoch THEN
        RAISE 'the database was restarted, restored, migrated or emptied'
            USING ERRCODE = 'object_not_in_prerequisite_state';
    END IF;
END $$;

-- For each partition, moves the position and queues the batch, or does neither if the position is
-- not the old one. Returns the places in the arrays of those that moved.
CREATE OR REPLACE FUNCTION advance(schema_name text, known_version integer, known_epoch bigint,
                                   incarnations bigint[], partitions integer[],
                                   old_offsets bigint[], new_offsets bigint[], new_epochs integer[],
                                   sizes integer[], batches bytea[],
                                   OUT moved integer[]) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('search_path', quote_ident(schema_name), true);
    PERFORM expect(schema_name, known_version, known_epoch);
    moved := '{}';
    FOR nth IN 1 .. cardinality(partitions) LOOP
        UPDATE positions SET next_offset = new_offsets[nth], leader_epoch = new_epochs[nth]
        WHERE incarnation = incarnations[nth] AND partition = partitions[nth] AND next_offset = old_offsets[nth];
        CONTINUE WHEN NOT FOUND;
        moved := moved || nth;
        INSERT INTO tasks (incarnation, partition, first_offset, size, batch)
        SELECT incarnations[nth], partitions[nth], old_offsets[nth], sizes[nth], batches[nth]
        WHERE sizes[nth] IS NOT NULL;
    END LOOP;
END $$;

-- Leases the oldest due tasks, or by itself one that has failed before. `more` says that others are due.
CREATE OR REPLACE FUNCTION claim(schema_name text, known_version integer, known_epoch bigint, claimant bigint)
RETURNS TABLE (id bigint, token text, arrived_at timestamptz, retries integer, failures integer,
               batch bytea, base_offset bigint, holds_partition boolean, more boolean) LANGUAGE plpgsql AS $$
#variable_conflict use_column
DECLARE
    lease CONSTANT interval := '10 s';
    max_bytes CONSTANT integer := 2.5 * 1024 * 1024;
BEGIN
    PERFORM set_config('search_path', quote_ident(schema_name), true);
    PERFORM expect(schema_name, known_version, known_epoch);
    RETURN QUERY
    WITH due AS MATERIALIZED (
        -- One more than may be picked, to learn whether there are more.
        SELECT id, size, retries FROM tasks WHERE due_at <= now() ORDER BY id LIMIT 64 FOR UPDATE SKIP LOCKED
    ), running AS (
        SELECT id, row_number() OVER so_far AS nth, sum(size) OVER so_far AS size, max(retries) OVER so_far AS retries
        FROM due WINDOW so_far AS (ORDER BY id)
    ), picked AS (
        SELECT id FROM running WHERE nth = 1 OR (nth < 64 AND size < max_bytes AND retries = 0)
    )
    UPDATE tasks SET due_at = now() + lease, holder = claimant
    WHERE id = ANY (ARRAY(SELECT id FROM picked))
    RETURNING id, token::text, arrived_at, retries, failures, batch, base_offset, incarnation IS NOT NULL,
              (SELECT count(*) FROM due) > (SELECT count(*) FROM picked);
END $$;

-- Keeps new erasures out until the transaction ends, and then reads how far the present ones reach.
CREATE OR REPLACE FUNCTION hold_erasures(lock_class integer, schema_name text)
RETURNS SETOF erased_indexes LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(lock_class, hashtext(schema_name));
    RETURN QUERY SELECT * FROM erased_indexes;
END $$;

-- The time of the latest probe whose records are all in `carts` or `dead_letters`.
--
-- A position that was reached under an earlier leader than the probe's proves nothing: that leader's
-- log may have had other records. It counts once a record or a prober has brought it to the probe's epoch.
CREATE OR REPLACE FUNCTION topic_as_of(of_incarnation bigint) RETURNS timestamptz LANGUAGE plpgsql STABLE AS $$
DECLARE
    stored bigint[];
    stored_epochs integer[];
    has_earlier_tasks boolean;
BEGIN
    SELECT array_agg(least(next_offset, pending.first_offset) ORDER BY partition),
           array_agg(nullif(leader_epoch, -1) ORDER BY partition),
           bool_or(pending.incarnation < positions.incarnation)
    INTO stored, stored_epochs, has_earlier_tasks
    FROM positions
    LEFT JOIN (SELECT partition, min(first_offset) AS first_offset, min(incarnation) AS incarnation
               FROM tasks GROUP BY partition) pending USING (partition);
    -- Or tasks of a partition that the topic has lost, by being made anew.
    IF has_earlier_tasks OR EXISTS (SELECT FROM tasks WHERE incarnation < of_incarnation) THEN
        RETURN NULL;
    END IF;
    RETURN (
        SELECT at FROM probes
        WHERE incarnation = of_incarnation
          -- After the clock has stepped back, a probe may claim a time that is yet to come.
          AND at <= now()
          AND NOT EXISTS (
              SELECT FROM unnest(ends, leader_epochs, stored, stored_epochs)
                  AS each_partition(needed, needed_epoch, reached, reached_epoch)
              WHERE needed > reached OR needed_epoch > reached_epoch)
        ORDER BY at DESC LIMIT 1);
END $$;

-- Everything acknowledged before this time is stored. Null while no such time is known.
-- A caller that names no topic is still held to the schema's.
CREATE OR REPLACE FUNCTION store_as_of(topic text) RETURNS timestamptz LANGUAGE plpgsql STABLE AS $$
DECLARE
    probed timestamptz := now();
BEGIN
    IF topic IS NOT NULL OR EXISTS (SELECT FROM topics) THEN
        probed := topic_as_of((SELECT incarnation FROM topics WHERE name = coalesce(topic, name)));
    END IF;
    RETURN CASE WHEN probed IS NOT NULL THEN least(probed, (SELECT min(queued_at) FROM tasks)) END;
END $$;

-- The feed rows that this snapshot sees and `seen` did not, oldest first, and the store's state in
-- the same snapshot. `changes` is null if they are too many for one reply.
CREATE OR REPLACE FUNCTION follow(schema_name text, known_version integer, known_epoch bigint, topic text, seen text,
                                  OUT snapshot text, OUT trims bigint, OUT now timestamptz, OUT as_of timestamptz,
                                  OUT work_waits boolean, OUT changes bytea[], OUT stamps xid[],
                                  OUT evidence bytea[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    max_bytes CONSTANT integer := 8 * 1024 * 1024;
    -- By then the pod that queued a task has usually claimed it.
    unclaimed_after CONSTANT interval := '20 ms';
    later xid8 := pg_snapshot_xmax(seen::pg_snapshot);
    running xid8[] := ARRAY(SELECT pg_snapshot_xip(seen::pg_snapshot));
    bytes bigint;
BEGIN
    PERFORM set_config('search_path', quote_ident(schema_name), true);
    PERFORM expect(schema_name, known_version, known_epoch);
    -- The function is STABLE, so all that follows sees the snapshot of the statement that called it.
    snapshot := pg_current_snapshot();
    trims := (SELECT epoch.trims FROM epoch);
    now := now();
    as_of := store_as_of(topic);
    work_waits := EXISTS (SELECT FROM tasks WHERE due_at < now() - unclaimed_after);
    SELECT coalesce(sum(octet_length(feed.changes)), 0), array_agg(feed.evidence) FILTER (WHERE feed.evidence IS NOT NULL)
    INTO bytes, evidence
    FROM feed WHERE xid >= later OR xid = ANY (running);
    IF bytes = 0 THEN
        changes := '{}';
        stamps := '{}';
    ELSIF bytes < max_bytes THEN
        SELECT array_agg(feed.changes ORDER BY seq), array_agg(xid::xid ORDER BY seq) INTO changes, stamps
        FROM feed WHERE (xid >= later OR xid = ANY (running)) AND feed.changes IS NOT NULL;
    END IF;
END $$;
