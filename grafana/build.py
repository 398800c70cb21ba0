"""Prints dashboards/cart-replica.json, built with Grafana's Foundation SDK.

target/venv/bin/python grafana/build.py > grafana/dashboards/cart-replica.json
"""

import re

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models import dashboard as model

SOURCE = model.DataSourceRef(type_val="prometheus", uid="${datasource}")
COLUMNS = 24


def expand(query: str) -> str:
    """`@name{labels}` is one of our metrics on the chosen pods, and `[]` is Grafana's rate interval."""

    def selector(metric: re.Match[str]) -> str:
        labels = f", {metric[2]}" if metric[2] else ""
        return f'cart_replica_{metric[1]}{{job="$job", instance=~"$pod"{labels}}}'

    return re.sub(r"@(\w+)(?:\{(.*?)\})?", selector, query).replace("[]", "[$__rate_interval]")


def target(query: str, legend: str, nth: int) -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(SOURCE).ref_id("ABCDEFGH"[nth]).expr(expand(query)).legend_format(legend)


def gauge(title: str, unit: str, query: str, about: str, levels: tuple[float, float] | None) -> stat.Panel:
    """One number, which turns orange at the first level and red at the second."""
    steps = [model.Threshold(value=None, color="green")]
    steps += [model.Threshold(value=level, color=color) for level, color in zip(levels or (), ("orange", "red"))]
    panel = stat.Panel().title(title).description(about).unit(unit).datasource(SOURCE).height(4)
    panel.thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
    panel.color_mode(style.BigValueColorMode.BACKGROUND).reduce_options(common.ReduceDataOptions().calcs(["last"]))
    return panel.with_target(target(query, title, 0))


def graph(title: str, unit: str, about: str, queries: dict[str, str]) -> timeseries.Panel:
    panel = timeseries.Panel().title(title).description(about).unit(unit).datasource(SOURCE).span(6).height(7)
    legend = common.VizLegendOptions().show_legend(True).placement(style.LegendPlacement.BOTTOM)
    panel.legend(legend.display_mode(style.LegendDisplayMode.LIST)).min(0).fill_opacity(10)
    return panel.targets([target(query, name, nth) for nth, (name, query) in enumerate(queries.items())])


def rate_by(label: str, metric: str) -> dict[str, str]:
    return {f"{{{{{label}}}}}": f"sum by ({label}) (rate(@{metric}[]))"}


def by_pod(query: str) -> dict[str, str]:
    return {"{{instance}}": query}


def duration(actors: str) -> timeseries.Panel:
    buckets = f'rate(@stage_duration_seconds_bucket{{actor=~"{actors}"}}[])'
    query = f"histogram_quantile(0.99, sum by (actor, le) ({buckets}))"
    return graph("Duration, p99", "s", "How long one piece of this stage's work takes.", {"{{actor}}": query})


def errors(actors: str) -> timeseries.Panel:
    about = "Turns that failed and will be tried again. The pod's log has the cause."
    return graph("Errors", "ops", about, rate_by("actor", f'actor_errors_total{{actor=~"{actors}"}}'))


# Every pod reports the shared backlogs alike, so those take `max`, never `sum`.
LAG = "max by (partition) (@consumer_lag_records)"

ROWS: dict[str, list[stat.Panel | timeseries.Panel]] = {
    "Is it right and fresh?": [
        gauge("Staleness", "s", "max(@staleness_seconds)", "The age of the stalest pod's Replica-As-Of.", (10, 60)),
        gauge(
            "Newest event",
            "s",
            "time() - max(@last_event_timestamp_seconds)",
            "Its age. If this grows while the pods are fresh, the producer is silent.",
            (300, 900),
        ),
        gauge(
            "Holes",
            "short",
            "sum(max by (cause) (@holes))",
            "Stretches of the window that are known to be wrong. Reads that meet one get 503.",
            (0.5, 1),
        ),
        gauge("Dead letters", "short", "max(@dead_letters)", "Events that no answer reflects.", (1, 1000)),
        gauge(
            "Version clashes",
            "short",
            'sum(increase(@events_total{outcome=~"clash|regressed"}[1h]))',
            "In the last hour: two states with one version, or a lower version with a later time.",
            (1, 100),
        ),
        gauge(
            "Audit differences",
            "short",
            "sum(increase(@audit_differences_total[1h]))",
            "In the last hour: carts that a cache had wrong. It should always be zero.",
            (0.5, 1),
        ),
        gauge("Pods not ready", "short", "count(@ready) - sum(@ready)", "Pods that are loading or draining.", (1, 2)),
    ],
    "Which stage is behind? Look at the last one that is not green": [
        gauge("1. Kafka: unread", "short", f"sum({LAG})", "Records that are not yet queued.", (10_000, 100_000)),
        gauge(
            "1. Kafka: errors",
            "ops",
            'sum(rate(@actor_errors_total{actor=~"prober|partitions"}[]))',
            "Failures to reach the brokers. While they are away, the unread count stands still.",
            (0.01, 0.1),
        ),
        gauge("2. Queue: oldest task", "s", "max(@queue_oldest_seconds)", "How long it has waited.", (5, 30)),
        gauge(
            "2. Registry: errors",
            "ops",
            "sum(rate(@registry_errors_total[]))",
            "Tasks that are put off because the schema registry does not answer.",
            (0.01, 0.1),
        ),
        gauge(
            "3. Postgres: errors",
            "ops",
            'sum(rate(@actor_errors_total{actor=~"monitor|writer"}[]))',
            "Failures to reach or write to Postgres.",
            (0.01, 0.1),
        ),
        gauge(
            "4. Cache: stalled pods",
            "short",
            "sum(sum by (instance) (rate(@refreshes_total[])) == bool 0)",
            "Pods whose cache is not following the store.",
            (0.5, 1),
        ),
        gauge(
            "5. Followers: errors",
            "ops",
            'sum(rate(@actor_errors_total{actor="follower"}[]))',
            "Failures to follow an upstream.",
            (0.1, 1),
        ),
        gauge("Active carts", "short", "max(@cache_entries)", "The carts in the window.", None),
    ],
    "1. Kafka and the readers": [
        graph("Records queued", "ops", "By where they came from.", rate_by("source", "records_queued_total")),
        graph("Unread records", "short", "By partition.", {"{{partition}}": LAG}),
        duration("reader|prober"),
        errors("partitions|reader|prober"),
    ],
    "2. The queue and the workers": [
        graph("Tasks", "ops", "By how they ended. Splitting hunts for a culprit.", rate_by("result", "tasks_total")),
        graph("Queue", "short", "At 10,000 tasks or 256 MiB, readers pause.", {"tasks": "max(@queue_tasks)"}),
        duration("worker"),
        errors("worker"),
    ],
    "3. The writer and Postgres": [
        graph("Events", "ops", "By what the version guard made of them.", rate_by("outcome", "events_total")),
        graph(
            "Connections",
            "short",
            "All pools together. `awaited` counts callers that wait for a connection.",
            {"{{state}}": "sum by (state) (@pool_connections)"},
        ),
        duration("writer"),
        errors("writer|monitor"),
    ],
    "4. The refresher and the cache": [
        graph("Changes", "ops", "Every pod takes every change.", by_pod("rate(@cache_changes_total[])")),
        graph("Staleness by pod", "s", "The age of Replica-As-Of.", by_pod("@staleness_seconds")),
        duration("refresher"),
        errors("refresher"),
    ],
    "5. Followers": [
        graph("Pods and followers", "short", "Those that Prometheus reaches.", {"{{role}}": "sum by (role) (@role)"}),
        graph("Followers by upstream", "short", "With mirrors. Each counts where it follows.", by_pod("@followers")),
        graph(
            "Staleness by role",
            "s",
            "The stalest of each. Followers should lie just above the pods.",
            {"{{role}}": "max by (role) (@role * on (instance) group_left @staleness_seconds)"},
        ),
        errors("follower|timekeeper"),
    ],
    "Clients that are turned away": [
        graph("Holes by cause", "short", "`holes list` says more.", {"{{cause}}": "max by (cause) (@holes)"}),
        graph("Reads that met a hole", "reqps", "Each got 503.", {"reads": "sum(rate(@incomplete_reads_total[]))"}),
        graph("Shed clients", "ops", "Reads refused, and watches ended.", rate_by("how", "clients_shed_total")),
        graph("Held for slow clients", "bytes", "Shedding starts at 32 MiB or more.", by_pod("@held_bytes")),
    ],
    "Upkeep": [
        graph("Rows collected", "ops", "By table.", rate_by("table", "rows_collected_total")),
        graph("Actor restarts", "ops", "Each is a panic, and so a bug.", rate_by("actor", "actor_restarts_total")),
        duration("collector"),
        errors("collector"),
    ],
    "The API": [
        graph("Requests", "reqps", "By status.", rate_by("status", "http_request_duration_seconds_count")),
        graph(
            "Latency, p99",
            "s",
            "By route. A client's own max_staleness may make it wait up to 5 s.",
            {
                "{{route}}": "histogram_quantile(0.99, sum by (route, le) "
                '(rate(@http_request_duration_seconds_bucket{route=~"/(get|count|events).*"}[])))'
            },
        ),
        graph("Rendered answers", "ops", "A miss renders one.", rate_by("result", "answer_cache_requests_total")),
        graph("Watchers", "short", "Open /watch streams.", by_pod("@watchers")),
    ],
    "Pods": [
        graph("CPU", "percentunit", "Of one core.", by_pod("rate(@process_cpu_seconds_total[])")),
        graph("Memory", "bytes", "Resident.", by_pod("@process_resident_memory_bytes")),
        graph(
            "Caches",
            "bytes",
            "On the pod where each is largest.",
            {
                "carts": "max(@cache_bytes)",
                "rendered answers": "max(@answer_cache_bytes)",
            },
        ),
        graph("Partitions", "short", "Those that each pod reads.", by_pod("@assigned_partitions")),
    ],
}


def variable(name: str, label: str, query: str) -> dashboard.QueryVariable:
    refresh = model.VariableRefresh.ON_TIME_RANGE_CHANGED
    return dashboard.QueryVariable(name).label(label).datasource(SOURCE).query(query).refresh(refresh)


def main() -> None:
    board = dashboard.Dashboard("cart-replica").uid("cart-replica").refresh("10s").time("now-1h", "now")
    board.tooltip(model.DashboardCursorSync.CROSSHAIR)
    board.with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
    board.with_variable(variable("job", "Replica", "label_values(cart_replica_ready, job)"))
    pods = variable("pod", "Pod", 'label_values(cart_replica_ready{job="$job"}, instance)')
    everything = model.VariableOption(selected=True, text="All", value="$__all")
    board.with_variable(pods.multi(True).include_all(True).all_value(".*").current(everything))
    for number, (title, panels) in enumerate(ROWS.items(), 1):
        board.with_row(dashboard.Row(title).id(100 * number))
        for nth, panel in enumerate(panels, 1):
            if isinstance(panel, stat.Panel):
                panel.span(COLUMNS // len(panels))
            board.with_panel(panel.id(100 * number + nth))
    print(JSONEncoder(sort_keys=True, indent=1).encode(board.build()))


if __name__ == "__main__":
    main()
