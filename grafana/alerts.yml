# Prometheus alert rules. One `job` is one replica, with its followers. Each alert has a section of its name in docs/operations.md.
groups:
  - name: cart-replica
    rules:
      - alert: CartReplicaStale
        expr: cart_replica_staleness_seconds > cart_replica_max_staleness_seconds / 2
        for: 30s
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} is {{ $value | humanizeDuration }} behind, and fails reads past its max_staleness."

      - alert: CartReplicaIncomplete
        # The second part is a hole that only reads with `within` meet.
        expr: >
          max by (job) (cart_replica_holes) > 0
          or sum by (job) (increase(cart_replica_incomplete_reads_total[1m])) > 0
        for: 90s
        labels: { severity: page }
        annotations:
          summary: The replica knows that it lacks carts, and fails reads. `cart-replica holes list` says why.

      - alert: CartReplicaDown
        # Not by `up`, which vanishes with the pods, and which other programs in the same job keep at 1.
        expr: count by (job, role) (max_over_time(cart_replica_role[1d])) unless count by (job, role) (cart_replica_role)
        for: 1m
        labels: { severity: page }
        annotations:
          summary: "No {{ $labels.role }} answers Prometheus."

      - alert: CartReplicaProducerSilent
        expr: >
          time() - max by (job) (cart_replica_last_event_timestamp_seconds) > 900
          and min by (job) (cart_replica_staleness_seconds) < 60
        for: 2m
        labels: { severity: page }
        annotations:
          summary: The replica is fresh, but no event has come for 15 minutes.

      - alert: CartReplicaLagGrowing
        expr: >
          sum by (job) (max by (job, partition) (cart_replica_consumer_lag_records)) > 10000
          and sum by (job) (max by (job, partition) (deriv(cart_replica_consumer_lag_records[5m]))) > 0
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $value }} records are unread, and their number is growing."

      - alert: CartReplicaQueueBehind
        expr: max by (job) (cart_replica_queue_oldest_seconds) > 30
        for: 2m
        labels: { severity: ticket }
        annotations:
          summary: "The oldest task has waited {{ $value | humanizeDuration }}."

      - alert: CartReplicaRegistryFailing
        expr: sum by (job) (increase(cart_replica_registry_errors_total[1m])) > 0
        for: 90s
        labels: { severity: ticket }
        annotations:
          summary: The schema registry does not answer, so records with a new schema wait.

      - alert: CartReplicaFollowerCutOff
        expr: increase(cart_replica_actor_errors_total{actor="follower"}[1m]) > 0
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.instance }} keeps losing its upstream, or cannot reach one."

      - alert: CartReplicaSheddingClients
        expr: sum by (job, instance) (increase(cart_replica_clients_shed_total[5m])) > 0
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.instance }} keeps turning away readers, for want of memory or threads."

      - alert: CartReplicaDeadLetters
        expr: >
          max by (job) (delta(cart_replica_dead_letters[15m])) > 0
          or sum by (job) (increase(cart_replica_dead_letters_dropped_total[15m])) > 0
        labels: { severity: ticket }
        annotations:
          summary: Events were set aside or dropped, so some carts may be missing or out of date.

      - alert: CartReplicaVersionClashes
        expr: sum by (job, outcome) (increase(cart_replica_events_total{outcome=~"clash|regressed"}[15m])) > 0
        labels: { severity: ticket }
        annotations:
          summary: "The producer's versions are unsound: {{ $labels.outcome }}."

      - alert: CartReplicaActorRestarts
        expr: increase(cart_replica_actor_restarts_total[15m]) > 0
        labels: { severity: ticket }
        annotations:
          summary: "The {{ $labels.actor }} actor panicked on {{ $labels.instance }}."

      - alert: CartReplicaAuditDifferences
        expr: increase(cart_replica_audit_differences_total[1h]) > 0
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} served carts that differed from the store, until its audit repaired them."
