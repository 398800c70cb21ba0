//! The metrics' names and descriptions.

use prometheus::{HistogramVec, IntCounter, IntGauge, Registry};

use super::declare::Declare;
use super::parts::{Collector, Events, Monitor, Posts, Reader, Reads, Refresher, Scraped, Worker, Writer};
use crate::event::Outcome;
use crate::holes::Cause;
use crate::runtime::Counters;

/// The values of the label `actor` in a follower, and in a pod.
pub const FOLLOWER_ACTORS: [&str; 3] = ["follower", "timekeeper", "cache_writer"];
pub const ACTORS: [&str; 10] = [
    "partitions",
    "reader",
    "enqueuer",
    "prober",
    "worker",
    "writer",
    "refresher",
    "cache_writer",
    "collector",
    "monitor",
];

/// All of one pod's metrics.
pub struct Metrics {
    registry: Registry,
    pub supervisor: Counters,
    pub assigned_partitions: IntGauge,
    pub reader: Reader,
    pub probe_duration: prometheus::Histogram,
    pub worker: Worker,
    pub writer: Writer,
    pub refresher: Refresher,
    pub watchers: IntGauge,
    pub followers: IntGauge,
    pub monitor: Monitor,
    pub collector: Collector,
    pub http_duration: HistogramVec,
    pub reads: Reads,
    pub incomplete_reads: IntCounter,
    pub shed_requests: IntCounter,
    pub shed_watchers: IntCounter,
    pub posts: Posts,
    pub scraped: Scraped,
}

impl Metrics {
    pub fn text(&self) -> prometheus::Result<String> {
        prometheus::TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}

impl Default for Metrics {
    fn default() -> Self {
        let declare = Declare::new();
        let help = "Reads that were refused, and watches that were ended, for want of memory or threads.";
        let shed = declare.counters("clients_shed_total", help, "how", &[]);
        let supervisor = supervisor(&declare);
        let events = events(&declare);

        let help = "How long one piece of an actor's work takes.";
        let durations = declare.histograms("stage_duration_seconds", help, &["actor"]);
        let duration = |actor| durations.with_label_values(&[actor]);
        let help = "Records that this pod put in the queue.";
        let queued = declare.counters("records_queued_total", help, "source", &[]);
        let help = "Tasks that this pod worked on, by how that ended.";
        let tasks = declare.counters("tasks_total", help, "result", &[]);

        Self {
            assigned_partitions: declare.gauge("assigned_partitions", "The partitions that this pod reads."),
            reader: Reader {
                records_queued: queued.with_label_values(&["kafka"]),
                duration: duration("reader"),
            },
            probe_duration: duration("prober"),
            worker: Worker {
                records_decoded: declare.counter("records_decoded_total", "Records that this pod's workers decoded."),
                registry_errors: declare.counter(
                    "registry_errors_total",
                    "Times that a task was put off because the schema registry did not answer.",
                ),
                tasks_retried: tasks.with_label_values(&["retried"]),
                tasks_split: tasks.with_label_values(&["split"]),
                tasks_buried: tasks.with_label_values(&["buried"]),
                duration: duration("worker"),
            },
            writer: Writer {
                tasks_done: tasks.with_label_values(&["done"]),
                tasks_buried: tasks.with_label_values(&["buried"]),
                events: events.clone(),
                events_ignored: declare.counter("events_ignored_total", "Records that gave no event."),
                errors: supervisor.errors.with_label_values(&["writer"]),
                duration: duration("writer"),
            },
            refresher: refresher(&declare, &durations),
            watchers: declare.gauge("watchers", "Open /watch streams."),
            followers: declare.gauge(
                "followers",
                "Followers and mirrors that follow this pod or follower directly.",
            ),
            monitor: monitor(&declare),
            collector: Collector {
                rows: declare.counters(
                    "rows_collected_total",
                    "Rows that this pod's collector deleted.",
                    "table",
                    &["carts", "record_keys", "feed", "probes", "dead_letters"],
                ),
                duration: duration("collector"),
            },
            http_duration: declare.histograms(
                "http_request_duration_seconds",
                "From a request's arrival to its answer's head.",
                &["route", "status"],
            ),
            shed_requests: shed.with_label_values(&["refused"]),
            shed_watchers: shed.with_label_values(&["ended"]),
            reads: reads(&declare),
            incomplete_reads: declare.counter("incomplete_reads_total", "Reads that got 503 because they met a hole."),
            posts: Posts {
                records_queued: queued.with_label_values(&["post"]),
                events_refused: events.with(Outcome::Refused),
            },
            scraped: scraped(&declare),
            supervisor,
            registry: declare.0,
        }
    }
}

fn supervisor(declare: &Declare) -> Counters {
    let by_actor = |name, help| declare.counters(name, help, "actor", &[&ACTORS[..], &FOLLOWER_ACTORS].concat());
    Counters {
        errors: by_actor("actor_errors_total", "Turns that failed and will be tried again."),
        restarts: by_actor("actor_restarts_total", "Actors that panicked and were started afresh."),
    }
}

fn events(declare: &Declare) -> Events {
    Events {
        outcomes: declare.counters(
            "events_total",
            "Events that this pod wrote or refused.",
            "outcome",
            &Outcome::ALL.map(Outcome::name),
        ),
        dead_letters_dropped: declare.counter(
            "dead_letters_dropped_total",
            "Refused events that found no room among the dead letters.",
        ),
    }
}

fn refresher(declare: &Declare, durations: &HistogramVec) -> Refresher {
    let help = "Times that the cache caught up with the store.";
    let refreshes = declare.counters("refreshes_total", help, "kind", &[]);
    Refresher {
        full_refreshes: refreshes.with_label_values(&["full"]),
        incremental_refreshes: refreshes.with_label_values(&["incremental"]),
        changes: declare.counter("cache_changes_total", "Changes that the cache took from the feed."),
        audited_carts: declare.counter("audited_carts_total", "Cached carts that were compared with the store."),
        audit_differences: declare.counter(
            "audit_differences_total",
            "Carts that the audit found wrong and repaired.",
        ),
        duration: durations.with_label_values(&["refresher"]),
    }
}

fn monitor(declare: &Declare) -> Monitor {
    let lag_help = "Records not yet queued. Alike on every pod.";
    Monitor {
        consumer_lag: declare.gauges("consumer_lag_records", lag_help, "partition", &["0"]),
        queue_tasks: declare.gauge("queue_tasks", "Tasks in the queue. Alike on every pod."),
        queue_bytes: declare.gauge("queue_bytes", "The uncompressed size of the queue. Alike on every pod."),
        queue_oldest: declare.float_gauge(
            "queue_oldest_seconds",
            "The age of the oldest task. Alike on every pod.",
        ),
        dead_letters: declare.gauge("dead_letters", "Events set aside. Alike on every pod."),
    }
}

fn reads(declare: &Declare) -> Reads {
    let help = "Reads by whether their answer was already rendered.";
    let requests = declare.counters("answer_cache_requests_total", help, "result", &[]);
    Reads {
        hits: requests.with_label_values(&["hit"]),
        misses: requests.with_label_values(&["miss"]),
    }
}

fn scraped(declare: &Declare) -> Scraped {
    Scraped {
        role: declare.gauges("role", "1, with `pod` or `follower` as its label.", "role", &[]),
        ready: declare.gauge("ready", "1 while /readyz answers 200."),
        staleness: declare.float_gauge(
            "staleness_seconds",
            "The age of Replica-As-Of, or of the pod while it has none.",
        ),
        max_staleness: declare.float_gauge("max_staleness_seconds", "The staleness past which reads get 503."),
        last_event: declare.float_gauge(
            "last_event_timestamp_seconds",
            "The time of the newest event that the cache has seen.",
        ),
        holes: declare.gauges(
            "holes",
            "Holes that a read of the whole window meets. Alike on every pod.",
            "cause",
            &Cause::NAMES,
        ),
        pool_connections: declare.gauges(
            "pool_connections",
            "Postgres connections, and the callers waiting for one.",
            "state",
            &["busy", "idle", "awaited"],
        ),
        cache_entries: declare.gauge("cache_entries", "Active carts in the cache."),
        cache_bytes: declare.gauge("cache_bytes", "The memory that the cache's carts take."),
        unusable: declare.gauge(
            "cache_entries_with_unusable_value",
            "Active carts with a value that an index or a sum cannot use.",
        ),
        answer_cache_bytes: declare.gauge("answer_cache_bytes", "The memory that rendered answers take."),
        held_bytes: declare.gauge(
            "held_bytes",
            "The memory that is kept only for clients that are still reading.",
        ),
    }
}
