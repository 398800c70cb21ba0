-- Today's functions, installed after the last migration. A migration drops one whose signature changes.
--
-- They run many times a second on every pod. As functions they keep their plans, which prepared
-- statements cannot do behind PgBouncer. They assign to `ignored` where they could PERFORM, which costs much more.
--
-- They read `tasks` in the order of its key, and so through its index: the table is mostly pages of dead rows.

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
    ignored text[];
BEGIN
    IF known_version < oldest_version_that_works THEN
        RAISE 'a later release of cart-replica has migrated this schema: upgrade this one too'
            USING ERRCODE = 'object_not_in_prerequisite_state';
    END IF;
    IF current_setting('transaction_read_only')::boolean THEN
        RAISE 'the database is read-only' USING ERRCODE = 'read_only_sql_transaction';
    END IF;
    ignored := ARRAY[
        set_config('search_path', quote_ident(schema_name), true),
        set_config('statement_timeout', '8s', true),
        set_config('lock_timeout', '3s', true),
        set_config('idle_in_transaction_session_timeout', '5s', true),
        -- The busy tables are often empty when they are analysed, which misleads the planner.
        set_config('enable_seqscan', 'off', true),
        set_config('jit', 'off', true),
        set_config('plan_cache_mode', 'force_generic_plan', true),
        -- Marks the transaction as a pod's, for migrations and for `evict_frozen`.
        pg_advisory_xact_lock_shared(pod_lock_class, hashtext(schema_name))::text,
        CASE WHEN NOT durable THEN set_config('synchronous_commit', 'off', true)
             -- Every other level waits at least for the disk, and says how to treat standbys.
             WHEN current_setting('synchronous_commit') = 'off' THEN set_config('synchronous_commit', 'on', true)
        END];
    RETURN current_epoch();
END $$;

-- `advance`, `claim`, `follow` and `overview` may each be a whole transaction, which saves two round trips. So they
-- are told their schema, and the version and the epoch that the caller knows. They set the search path and call this.
CREATE OR REPLACE FUNCTION expect(schema_name text, known_version integer, known_epoch bigint)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF enter(schema_name, false, known_version) IS DISTINCT FROM known_epoch THEN
        RAISE 'the database was restarted, restored, migrated or emptied'
            USING ERRCODE = 'object_not_in_prerequisite_state';
    END IF;
END $$;

-- For each partition, moves the position and queues the batch, or does neither if the position is
-- not the old one. `moved` has the places in the arrays of those that moved.
--
-- All pods call it at about the same moment, and one claim takes all their tasks. So only the pod that `is_first`
-- need claim. If that one does not, `follow` soon says that work waits.
CREATE OR REPLACE FUNCTION advance(schema_name text, known_version integer, known_epoch bigint,
                                   incarnations bigint[], partitions integer[],
                                   old_offsets bigint[], new_offsets bigint[], new_epochs integer[],
                                   sizes integer[], batches bytea[],
                                   OUT moved integer[], OUT is_first boolean) LANGUAGE plpgsql AS $$
DECLARE
    ignored text := set_config('search_path', quote_ident(schema_name), true);
    first_lock_class CONSTANT integer := 1718776692;  -- "frst" in ASCII
    same_moment CONSTANT interval := '5 ms';
    nearby_tasks CONSTANT integer := 64;
    own_task bigint;
BEGIN
    ignored := expect(schema_name, known_version, known_epoch);
    moved := '{}';
    FOR nth IN 1 .. cardinality(partitions) LOOP
        UPDATE positions SET next_offset = new_offsets[nth], leader_epoch = new_epochs[nth]
        WHERE incarnation = incarnations[nth] AND partition = partitions[nth] AND next_offset = old_offsets[nth];
        CONTINUE WHEN NOT FOUND;
        moved := moved || nth;
        CONTINUE WHEN sizes[nth] IS NULL;
        INSERT INTO tasks (incarnation, partition, first_offset, size, batch)
        VALUES (incarnations[nth], partitions[nth], old_offsets[nth], sizes[nth], batches[nth])
        RETURNING id INTO own_task;
    END LOOP;
    -- Last, or the other pod's claim could come before this commit. A row's `xmax` shows a claim that is under way.
    is_first := own_task IS NOT NULL AND pg_try_advisory_xact_lock(first_lock_class, hashtext(schema_name)) AND NOT EXISTS (
        SELECT FROM tasks
        WHERE id > own_task - nearby_tasks AND holder IS NULL AND xmax = '0'
          AND queued_at <> now() AND queued_at BETWEEN now() - same_moment AND clock_timestamp());
END $$;

-- Leases the oldest due tasks, or by itself one that has failed before. `more` says that others are due.
CREATE OR REPLACE FUNCTION claim(schema_name text, known_version integer, known_epoch bigint, claimant bigint)
RETURNS TABLE (id bigint, token text, arrived_at timestamptz, retries integer, failures integer,
               batch bytea, base_offset bigint, holds_partition boolean, more boolean) LANGUAGE plpgsql AS $$
#variable_conflict use_column
DECLARE
    lease CONSTANT interval := '10 s';
    max_tasks CONSTANT integer := 63;
    max_bytes CONSTANT integer := 2.5 * 1024 * 1024;
    ignored text := set_config('search_path', quote_ident(schema_name), true);
    due record;
    picked bigint[] := '{}';
    bytes bigint := 0;
    has_failed boolean := false;
    are_more_due boolean := false;
BEGIN
    ignored := expect(schema_name, known_version, known_epoch);
    FOR due IN SELECT id, size, retries FROM tasks WHERE due_at <= now() ORDER BY id FOR UPDATE SKIP LOCKED LOOP
        bytes := bytes + due.size;
        has_failed := has_failed OR due.retries > 0;
        are_more_due := picked <> '{}' AND (cardinality(picked) = max_tasks OR bytes >= max_bytes OR has_failed);
        EXIT WHEN are_more_due;
        picked := picked || due.id;
    END LOOP;
    RETURN QUERY
    UPDATE tasks SET due_at = now() + lease, holder = claimant WHERE id = ANY (picked)
    RETURNING id, token::text, arrived_at, retries, failures, batch, base_offset, incarnation IS NOT NULL, are_more_due;
END $$;

-- Keeps new erasures out until the transaction ends, and then reads how far the present ones reach.
CREATE OR REPLACE FUNCTION hold_erasures(lock_class integer, schema_name text)
RETURNS SETOF erased_indexes LANGUAGE plpgsql AS $$
DECLARE
    ignored text := pg_advisory_xact_lock_shared(lock_class, hashtext(schema_name));
BEGIN
    RETURN QUERY SELECT * FROM erased_indexes;
END $$;

-- Deletes the tasks, and returns those that nobody else has finished.
CREATE OR REPLACE FUNCTION finish_tasks(ids bigint[], tokens text[])
RETURNS TABLE (id bigint, token text) LANGUAGE plpgsql AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    DELETE FROM tasks
    WHERE id = ANY (ARRAY(SELECT id FROM tasks WHERE id = ANY (ids) AND token::text = ANY (tokens) ORDER BY id FOR UPDATE))
    RETURNING id, token::text;
END $$;

-- Inserts the rows, and replaces the stored ones that they beat, or all if they `are_merged` with those already.
-- It locks the others. Returns the ids of the rows that it wrote, or null if it wrote them all.
CREATE OR REPLACE FUNCTION upsert_carts(ids bytea[], versions bigint[], lowest_versions bigint[],
                                        active_times timestamptz[], digests bigint[], latest_times timestamptz[],
                                        have_nulls boolean[], all_keys bytea[], entries bytea[], state_times bigint[],
                                        log_ways bigint[], log_offsets bigint[], fields bytea, are_merged boolean,
                                        OUT only_these bytea[]) LANGUAGE plpgsql AS $$
BEGIN
    WITH written AS (
        INSERT INTO carts AS stored
            (id, version, lowest_version, active_at, digest, touched_at, has_nulls, keys, entry,
             state_time, log_way, log_offset, key_fields)
        SELECT unnest(ids), unnest(versions), unnest(lowest_versions), unnest(active_times), unnest(digests),
               greatest(unnest(latest_times), now()), unnest(have_nulls), unnest(all_keys), unnest(entries),
               unnest(state_times), unnest(log_ways), unnest(log_offsets), fields
        ON CONFLICT (id) DO UPDATE
        SET version = excluded.version, lowest_version = excluded.lowest_version,
            active_at = excluded.active_at, digest = excluded.digest, entry = excluded.entry,
            touched_at = greatest(excluded.touched_at, stored.touched_at), has_nulls = excluded.has_nulls,
            keys = coalesce(excluded.keys, stored.keys),
            key_fields = CASE WHEN excluded.keys IS NULL THEN stored.key_fields ELSE fields END,
            state_time = excluded.state_time, log_way = excluded.log_way, log_offset = excluded.log_offset,
            moved = CASE WHEN excluded.keys <> stored.keys OR (excluded.keys IS NOT NULL AND stored.key_fields <> fields)
                         THEN pg_current_xact_id() ELSE stored.moved END,
            restarted = CASE WHEN excluded.version < stored.version THEN pg_current_xact_id() ELSE stored.restarted END,
            restarted_in = CASE WHEN excluded.version < stored.version THEN (SELECT epoch.id FROM epoch)
                                ELSE stored.restarted_in END
        WHERE are_merged
           OR (excluded.lowest_version > stored.version AND excluded.state_time >= stored.state_time
               AND NOT excluded.has_nulls AND NOT stored.has_nulls
               AND (stored.log_way IS NULL
                    OR (excluded.log_way = stored.log_way AND excluded.log_offset > stored.log_offset)))
        RETURNING id
    )
    SELECT CASE WHEN count(*) < cardinality(ids) THEN coalesce(array_agg(id), '{}') END INTO only_these FROM written;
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
               FROM (SELECT * FROM tasks ORDER BY id) queued GROUP BY partition) pending USING (partition);
    -- Or tasks of a partition that the topic has lost, by being made anew.
    IF has_earlier_tasks OR (SELECT min(incarnation) FROM (SELECT * FROM tasks ORDER BY id) queued) < of_incarnation THEN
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
    IF probed IS NULL THEN
        RETURN NULL;
    END IF;
    RETURN (SELECT least(probed, min(queued_at)) FROM (SELECT * FROM tasks ORDER BY id) queued);
END $$;

-- The feed rows that this snapshot sees and `seen` did not, oldest first, and the store's state in
-- the same snapshot. `changes` is null if they are too many for one reply.
--
-- `as_of` is also null if it could be no later than `known_as_of`. `oldest_read` is when the oldest of the readers'
-- tasks was queued.
CREATE OR REPLACE FUNCTION follow(schema_name text, known_version integer, known_epoch bigint,
                                  topic text, seen text, known_as_of timestamptz,
                                  OUT snapshot text, OUT trims bigint, OUT now timestamptz, OUT as_of timestamptz,
                                  OUT work_waits boolean, OUT oldest_read timestamptz,
                                  OUT changes bytea[], OUT stamps xid[], OUT evidence bytea[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    max_bytes CONSTANT integer := 8 * 1024 * 1024;
    -- By then a task has usually been claimed.
    unclaimed_after CONSTANT interval := '5 ms';
    ignored text := set_config('search_path', quote_ident(schema_name), true);
    later xid8 := pg_snapshot_xmax(seen::pg_snapshot);
    running xid8[] := string_to_array(split_part(seen, ':', 3), ',');
    has_later_probe boolean;
    each_row record;
    bytes bigint := 0;
BEGIN
    ignored := expect(schema_name, known_version, known_epoch);
    -- The function is STABLE, so all that follows sees the snapshot of the statement that called it.
    snapshot := pg_current_snapshot();
    now := now();
    SELECT (SELECT epoch.trims FROM epoch), EXISTS (SELECT FROM probes WHERE at > known_as_of)
    INTO trims, has_later_probe;
    -- The clock may have stepped back.
    IF has_later_probe OR topic IS NULL OR known_as_of IS NULL OR known_as_of > now THEN
        as_of := store_as_of(topic);
    END IF;
    SELECT coalesce(min(due_at) < now - unclaimed_after, false), min(queued_at) FILTER (WHERE incarnation IS NOT NULL)
    INTO work_waits, oldest_read FROM (SELECT * FROM tasks ORDER BY id) queued;
    changes := '{}';
    stamps := '{}';
    FOR each_row IN SELECT * FROM feed WHERE xid >= later OR xid = ANY (running) ORDER BY seq LOOP
        IF each_row.evidence IS NOT NULL THEN
            evidence := evidence || each_row.evidence;
        END IF;
        bytes := bytes + coalesce(octet_length(each_row.changes), 0);
        IF bytes >= max_bytes THEN
            changes := NULL;
        ELSIF each_row.changes IS NOT NULL THEN
            changes := changes || each_row.changes;
            stamps := stamps || each_row.xid::xid;
        END IF;
    END LOOP;
END $$;

-- The ledger, and if it `counts`, the backlog and the number of dead letters in the same snapshot.
CREATE OR REPLACE FUNCTION overview(schema_name text, known_version integer, known_epoch bigint, counts boolean,
                                    OUT now timestamptz, OUT replica_id text,
                                    OUT topic text, OUT topic_id text, OUT cluster_id text, OUT incarnation bigint,
                                    OUT logs bigint[], OUT offsets bigint[], OUT epochs integer[], OUT history bigint[],
                                    OUT probed_at timestamptz, OUT ends bigint[], OUT end_epochs integer[],
                                    OUT tasks bigint, OUT task_bytes bigint, OUT oldest_task timestamptz,
                                    OUT dead_letters bigint) LANGUAGE plpgsql STABLE AS $$
DECLARE
    ignored text := set_config('search_path', quote_ident(schema_name), true);
BEGIN
    ignored := expect(schema_name, known_version, known_epoch);
    now := now();
    SELECT id INTO replica_id FROM replica;
    SELECT name, topics.topic_id, topics.cluster_id, topics.incarnation
    INTO topic, topic_id, cluster_id, incarnation FROM topics;
    SELECT array_agg(sorted.incarnation), array_agg(next_offset), array_agg(leader_epoch), array_agg(history_end)
    INTO logs, offsets, epochs, history FROM (SELECT * FROM positions ORDER BY partition) sorted;
    SELECT at, probes.ends, leader_epochs INTO probed_at, ends, end_epochs
    FROM probes WHERE probes.incarnation = overview.incarnation ORDER BY at DESC LIMIT 1;
    IF counts THEN
        SELECT count(*), coalesce(sum(size), 0), coalesce(min(queued_at), now)
        INTO tasks, task_bytes, oldest_task FROM (SELECT * FROM tasks ORDER BY id) queued;
        SELECT count(*) INTO dead_letters FROM dead_letters;
    END IF;
END $$;

-- Ends the sessions of pods that froze in the middle of a message while holding this schema's
-- rows, or that died while a commit waited for a standby. Postgres's own timeouts cover neither.
CREATE OR REPLACE FUNCTION evict_frozen(pod_lock_class integer, schema_name text, OUT sessions bigint)
LANGUAGE plpgsql AS $$
DECLARE
    -- A pod that is alive gives up on a transaction after 10 s.
    given_up_after CONSTANT interval := '11 s';
BEGIN
    SELECT count(pg_terminate_backend(pid)) INTO sessions FROM pg_stat_activity
    WHERE usename = session_user AND datname = current_database()
      AND state = 'active' AND (wait_event_type = 'Client' OR wait_event = 'SyncRep')
      AND xact_start < now() - given_up_after
      AND backend_xid IS NOT NULL
      AND pid IN (SELECT pid FROM pg_locks
                  WHERE locktype = 'advisory' AND classid = pod_lock_class::oid AND objid = hashtext(schema_name)::oid);
END $$;
