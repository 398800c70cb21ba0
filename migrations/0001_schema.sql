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
