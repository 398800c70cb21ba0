# promtool test rules grafana/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: only the stale pod is named, and a stalled replica is not taken for a silent producer
    interval: 1m
    input_series:
      - { series: 'cart_replica_staleness_seconds{job="a", instance="1"}', values: 0x20 }
      - { series: 'cart_replica_staleness_seconds{job="b", instance="2"}', values: 0+60x20 }
      - { series: 'cart_replica_max_staleness_seconds{job="a", instance="1"}', values: 120x20 }
      - { series: 'cart_replica_max_staleness_seconds{job="b", instance="2"}', values: 120x20 }
      - { series: 'cart_replica_last_event_timestamp_seconds{job="a", instance="1"}', values: 0x20 }
      - { series: 'cart_replica_last_event_timestamp_seconds{job="b", instance="2"}', values: 0x20 }
    alert_rule_test:
      - { alertname: CartReplicaStale, eval_time: 1m }
      - alertname: CartReplicaStale
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: page, job: b, instance: "2" }
            exp_annotations: { summary: "2 is 3m 0s behind, and fails reads past its max_staleness." }
      - { alertname: CartReplicaProducerSilent, eval_time: 14m }
      - alertname: CartReplicaProducerSilent
        eval_time: 19m
        exp_alerts:
          - exp_labels: { severity: page, job: a }
            exp_annotations: { summary: "The replica is fresh, but no event has come for 15 minutes." }

  - name: a hole alerts, also one that only short spans meet, and one that passes in a moment does not
    interval: 30s
    input_series:
      - { series: 'cart_replica_holes{job="a", instance="1", cause="lost"}', values: 0x3 1x20 }
      - { series: 'cart_replica_incomplete_reads_total{job="b", instance="2"}', values: 0x3 9+9x20 }
      - { series: 'cart_replica_incomplete_reads_total{job="c", instance="3"}', values: 0x3 9x20 }
    alert_rule_test:
      - { alertname: CartReplicaIncomplete, eval_time: 3m }
      - alertname: CartReplicaIncomplete
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: page, job: a }
            exp_annotations: &incomplete
              summary: The replica knows that it lacks carts, and fails reads. `cart-replica holes list` says why.
          - exp_labels: { severity: page, job: b }
            exp_annotations: *incomplete

  - name: a tier is down when all of it has vanished, whatever else is up in its job
    interval: 1m
    input_series:
      - { series: 'cart_replica_role{job="a", instance="1", role="pod"}', values: 1 stale }
      - { series: 'cart_replica_role{job="a", instance="2", role="pod"}', values: 1x4 stale }
      - { series: 'cart_replica_role{job="a", instance="3", role="follower"}', values: 1x90 }
      - { series: 'up{job="a", instance="another program"}', values: 1x90 }
    alert_rule_test:
      - { alertname: CartReplicaDown, eval_time: 4m }
      - &down
        alertname: CartReplicaDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: page, job: a, role: pod }
            exp_annotations: { summary: No pod answers Prometheus. }
      - { <<: *down, eval_time: 80m }

  - name: the registry, an upstream and shedding alert when they go on, and not for one mishap
    interval: 30s
    input_series:
      - { series: 'cart_replica_registry_errors_total{job="a", instance="1"}', values: 0+3x40 }
      - { series: 'cart_replica_registry_errors_total{job="b", instance="2"}', values: 0x19 3x20 }
      - { series: 'cart_replica_actor_errors_total{job="a", instance="1", actor="follower"}', values: 0+9x40 }
      - { series: 'cart_replica_actor_errors_total{job="b", instance="2", actor="follower"}', values: 0x19 2x20 }
      - { series: 'cart_replica_clients_shed_total{job="a", instance="1", how="refused"}', values: 0+1x40 }
      - { series: 'cart_replica_clients_shed_total{job="b", instance="2", how="refused"}', values: 0x19 500x20 }
    alert_rule_test:
      - alertname: CartReplicaRegistryFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: ticket, job: a }
            exp_annotations: { summary: "The schema registry does not answer, so records with a new schema wait." }
      - alertname: CartReplicaFollowerCutOff
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: ticket, job: a, instance: "1", actor: follower }
            exp_annotations: { summary: "1 keeps losing its upstream, or cannot reach one." }
      - alertname: CartReplicaSheddingClients
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: ticket, job: a, instance: "1" }
            exp_annotations: { summary: "1 keeps turning away readers, for want of memory or threads." }

  - name: lag that two pods report counts once, and lag that shrinks is no cause for alarm
    interval: 1m
    input_series:
      - { series: 'cart_replica_consumer_lag_records{job="a", instance="1", partition="0"}', values: 0+1000x20 }
      - { series: 'cart_replica_consumer_lag_records{job="a", instance="2", partition="0"}', values: 0+1000x20 }
      - { series: 'cart_replica_consumer_lag_records{job="b", instance="3", partition="0"}', values: 900000-1000x20 }
      - { series: 'cart_replica_queue_oldest_seconds{job="a", instance="1"}', values: 0 0 45 0 0+60x10 }
    alert_rule_test:
      - { alertname: CartReplicaLagGrowing, eval_time: 13m }
      - alertname: CartReplicaLagGrowing
        eval_time: 17m
        exp_alerts:
          - exp_labels: { severity: ticket, job: a }
            exp_annotations: { summary: "17000 records are unread, and their number is growing." }
      - { alertname: CartReplicaQueueBehind, eval_time: 4m }
      - alertname: CartReplicaQueueBehind
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: ticket, job: a }
            exp_annotations: { summary: The oldest task has waited 4m 0s. }

  - name: new dead letters alert, also when there is no room for them, and old ones do not
    interval: 1m
    input_series:
      - { series: 'cart_replica_dead_letters{job="a", instance="1"}', values: 5x4 6x30 }
      - { series: 'cart_replica_dead_letters{job="b", instance="2"}', values: 10000x35 }
      - { series: 'cart_replica_dead_letters_dropped_total{job="b", instance="2"}', values: 0x4 7x30 }
    alert_rule_test:
      - { alertname: CartReplicaDeadLetters, eval_time: 4m }
      - alertname: CartReplicaDeadLetters
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: ticket, job: a }
            exp_annotations: &set_aside
              summary: Events were set aside or dropped, so some carts may be missing or out of date.
          - exp_labels: { severity: ticket, job: b }
            exp_annotations: *set_aside
      - { alertname: CartReplicaDeadLetters, eval_time: 30m }

  - name: one clash, restart or audit difference alerts, and duplicates do not
    interval: 1m
    input_series:
      - { series: 'cart_replica_events_total{job="a", instance="1", outcome="duplicate"}', values: 0+50x10 }
      - { series: 'cart_replica_events_total{job="a", instance="1", outcome="clash"}', values: 0x4 1x5 }
      - { series: 'cart_replica_actor_restarts_total{job="a", instance="1", actor="writer"}', values: 0x4 1x5 }
      - { series: 'cart_replica_audit_differences_total{job="a", instance="1"}', values: 0x4 1x5 }
    alert_rule_test:
      - { alertname: CartReplicaVersionClashes, eval_time: 4m }
      - { alertname: CartReplicaActorRestarts, eval_time: 4m }
      - { alertname: CartReplicaAuditDifferences, eval_time: 4m }
      - alertname: CartReplicaVersionClashes
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: ticket, job: a, outcome: clash }
            exp_annotations: { summary: "The producer's versions are unsound: clash." }
      - alertname: CartReplicaActorRestarts
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: ticket, job: a, instance: "1", actor: writer }
            exp_annotations: { summary: The writer actor panicked on 1. }
      - alertname: CartReplicaAuditDifferences
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: page, job: a, instance: "1" }
            exp_annotations: { summary: "1 served carts that differed from the store, until its audit repaired them." }
