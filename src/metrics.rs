//! Every metric. No label holds an id or a key.

use prometheus::core::Collector;
use prometheus::{
    Gauge, Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry,
};

use crate::event::Outcome;

pub const ACTORS: [&str; 10] = [
    "partitions",
    "reader",
    "enqueuer",
    "prober",
    "worker",
    "writer",
    "refresher",
    "sweeper",
    "collector",
    "monitor",
];

const SECONDS: [f64; 14] = [
    0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 2.5, 10.0,
];

pub struct Metrics {
    registry: Registry,

    pub ready: IntGauge,
    pub staleness: Gauge,
    pub max_staleness: Gauge,
    pub last_event: Gauge,

    pub assigned_partitions: IntGauge,
    pub consumer_lag: IntGaugeVec,
    pub records_queued: IntCounterVec,
    pub queue_tasks: IntGauge,
    pub queue_bytes: IntGauge,
    pub queue_oldest: Gauge,
    pub tasks: IntCounterVec,
    pub records_decoded: IntCounter,
    events: IntCounterVec,
    pub events_ignored: IntCounter,
    pub dead_letters: IntGauge,
    pub dead_letters_dropped: IntCounter,
    pub pool_connections: IntGaugeVec,
    pub rows_collected: IntCounterVec,

    pub refreshes: IntCounterVec,
    pub cache_changes: IntCounter,
    pub cache_entries: IntGauge,
    pub cache_bytes: IntGauge,
    pub audited_carts: IntCounter,
    pub audit_differences: IntCounter,

    pub answer_hits: IntCounter,
    pub answer_misses: IntCounter,
    pub answer_cache_bytes: IntGauge,
    pub watchers: IntGauge,
    pub http_duration: HistogramVec,

    pub actor_restarts: IntCounterVec,
    pub actor_errors: IntCounterVec,
    stage_duration: HistogramVec,
}

impl Default for Metrics {
    fn default() -> Self {
        let declare =
            Declare(Registry::new_custom(Some("cart_replica".to_owned()), None).expect("the prefix is valid"));
        #[cfg(target_os = "linux")]
        declare
            .0
            .register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))
            .expect("it is the first");
        let answers = declare.counters(
            "answer_cache_requests_total",
            "Reads by whether their answer was already rendered.",
            "result",
            &["hit", "miss"],
        );
        let stage_duration = declare.histograms(
            "stage_duration_seconds",
            "How long one piece of an actor's work takes.",
            &["actor"],
        );
        for actor in ["reader", "prober", "worker", "writer", "refresher", "collector"] {
            stage_duration.with_label_values(&[actor]);
        }
        Self {
            ready: declare.gauge("ready", "1 while /readyz answers 200."),
            staleness: declare.real(
                "staleness_seconds",
                "The age of Replica-As-Of, or of the pod while it has none.",
            ),
            max_staleness: declare.real("max_staleness_seconds", "The staleness past which reads get 503."),
            last_event: declare.real(
                "last_event_timestamp_seconds",
                "The time of the newest event that the cache has seen.",
            ),

            assigned_partitions: declare.gauge("assigned_partitions", "The partitions that this pod reads."),
            consumer_lag: declare.gauges(
                "consumer_lag_records",
                "Records not yet queued. Alike on every pod.",
                "partition",
                &["0"],
            ),
            records_queued: declare.counters(
                "records_queued_total",
                "Records that this pod put in the queue.",
                "source",
                &["kafka", "post"],
            ),
            queue_tasks: declare.gauge("queue_tasks", "Tasks in the queue. Alike on every pod."),
            queue_bytes: declare.gauge("queue_bytes", "The uncompressed size of the queue. Alike on every pod."),
            queue_oldest: declare.real(
                "queue_oldest_seconds",
                "The age of the oldest task. Alike on every pod.",
            ),
            tasks: declare.counters(
                "tasks_total",
                "Tasks that this pod worked on, by how that ended.",
                "result",
                &["done", "retried", "split", "buried"],
            ),
            records_decoded: declare.counter("records_decoded_total", "Records that this pod's workers decoded."),
            events: declare.counters(
                "events_total",
                "Events that this pod wrote or refused.",
                "outcome",
                &Outcome::ALL.map(Outcome::name),
            ),
            events_ignored: declare.counter("events_ignored_total", "Debezium messages that are about no row."),
            dead_letters: declare.gauge("dead_letters", "Events set aside. Alike on every pod."),
            dead_letters_dropped: declare.counter(
                "dead_letters_dropped_total",
                "Refused events that found no room among the dead letters.",
            ),
            pool_connections: declare.gauges(
                "pool_connections",
                "Postgres connections, and the callers waiting for one.",
                "state",
                &["busy", "idle", "awaited"],
            ),
            rows_collected: declare.counters(
                "rows_collected_total",
                "Rows that this pod's collector deleted.",
                "table",
                &["carts", "feed", "probes", "dead_letters"],
            ),

            refreshes: declare.counters(
                "refreshes_total",
                "Times that the cache caught up with the store.",
                "kind",
                &["full", "incremental"],
            ),
            cache_changes: declare.counter("cache_changes_total", "Changes that the cache took from the feed."),
            cache_entries: declare.gauge("cache_entries", "Active carts in the cache."),
            cache_bytes: declare.gauge("cache_bytes", "The memory that the cache's carts take."),
            audited_carts: declare.counter("audited_carts_total", "Cached carts that were compared with the store."),
            audit_differences: declare.counter(
                "audit_differences_total",
                "Carts that the audit found wrong and repaired.",
            ),

            answer_hits: answers.with_label_values(&["hit"]),
            answer_misses: answers.with_label_values(&["miss"]),
            answer_cache_bytes: declare.gauge("answer_cache_bytes", "The memory that rendered answers take."),
            watchers: declare.gauge("watchers", "Open /watch streams."),
            http_duration: declare.histograms(
                "http_request_duration_seconds",
                "From a request's arrival to its answer's head.",
                &["route", "status"],
            ),

            actor_restarts: declare.counters(
                "actor_restarts_total",
                "Actors that panicked and were started afresh.",
                "actor",
                &ACTORS,
            ),
            actor_errors: declare.counters(
                "actor_errors_total",
                "Turns that failed and will be tried again.",
                "actor",
                &ACTORS,
            ),
            stage_duration,
            registry: declare.0,
        }
    }
}

impl Metrics {
    pub fn events(&self, outcome: Outcome) -> IntCounter {
        self.events.with_label_values(&[outcome.name()])
    }

    pub fn stage_duration(&self, actor: &str) -> Histogram {
        self.stage_duration.with_label_values(&[actor])
    }

    pub fn text(&self) -> prometheus::Result<String> {
        prometheus::TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}

struct Declare(Registry);

impl Declare {
    fn add<M: Collector + Clone + 'static>(&self, metric: prometheus::Result<M>) -> M {
        let metric = metric.expect("metric names are valid");
        self.0.register(Box::new(metric.clone())).expect("metric names differ");
        metric
    }

    fn counter(&self, name: &str, help: &str) -> IntCounter {
        self.add(IntCounter::new(name, help))
    }

    fn gauge(&self, name: &str, help: &str) -> IntGauge {
        self.add(IntGauge::new(name, help))
    }

    fn real(&self, name: &str, help: &str) -> Gauge {
        self.add(Gauge::new(name, help))
    }

    fn counters(&self, name: &str, help: &str, label: &str, values: &[&str]) -> IntCounterVec {
        let counters = self.add(IntCounterVec::new(Opts::new(name, help), &[label]));
        values
            .iter()
            .for_each(|value| drop(counters.with_label_values(&[value])));
        counters
    }

    fn gauges(&self, name: &str, help: &str, label: &str, values: &[&str]) -> IntGaugeVec {
        let gauges = self.add(IntGaugeVec::new(Opts::new(name, help), &[label]));
        values.iter().for_each(|value| drop(gauges.with_label_values(&[value])));
        gauges
    }

    fn histograms(&self, name: &str, help: &str, labels: &[&str]) -> HistogramVec {
        self.add(HistogramVec::new(
            HistogramOpts::new(name, help).buckets(SECONDS.to_vec()),
            labels,
        ))
    }
}
