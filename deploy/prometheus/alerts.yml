# Alerts for the idempotency module. The disk thresholds suit the default min_free
# of 256 MiB: new callers are refused below four times that.
groups:
  - name: idempotency
    rules:
      - alert: IdempotencyLateContradiction
        expr: increase(caddy_idempotency_contradictions_total[1h]) > 0
        labels:
          severity: critical
        annotations:
          summary: A late result contradicts a decision in namespace {{ $labels.namespace }}.
          runbook: docs/operations.md#a-customer-says-that-they-were-charged-twice

      - alert: IdempotencyStoreDown
        expr: caddy_idempotency_store_up == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: The store does not answer, so keyed requests get 503.
          runbook: docs/operations.md#requests-get-503

      - alert: IdempotencyStoreRefusing
        expr: increase(caddy_idempotency_requests_total{decision="store_unavailable"}[5m]) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Requests in namespace {{ $labels.namespace }} get IDEMPOTENCY_STORE_UNAVAILABLE.
          runbook: docs/operations.md#requests-get-503

      - alert: IdempotencyDiskLow
        expr: caddy_idempotency_disk_free_bytes < 2 * 1024 ^ 3
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The store's disk has under 2 GiB free.
          runbook: docs/operations.md#the-disk-is-filling

      - alert: IdempotencyUnknownRising
        expr: sum without (cause) (increase(caddy_idempotency_became_unknown_total[10m])) > 10
        labels:
          severity: critical
        annotations:
          summary: Over 10 outcomes became unknown in 10 minutes in namespace {{ $labels.namespace }}.
          runbook: docs/operations.md#the-unknown-count-is-rising

      - alert: IdempotencyUnknownOld
        expr: max without (instance) (caddy_idempotency_oldest_unknown_seconds) > 3600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A record has waited over an hour for a decision.
          runbook: docs/operations.md#the-unknown-count-is-rising

      - alert: IdempotencyReleasedByReconcile
        expr: increase(caddy_idempotency_resolved_total{outcome="released",by="reconcile"}[1h]) > 0
        labels:
          severity: warning
        annotations:
          summary: Requests in namespace {{ $labels.namespace }} did not run, and are lost unless they are sent again.
          runbook: docs/operations.md#requests-are-released-and-never-run

      - alert: IdempotencyBackendUnreachable
        expr: increase(caddy_idempotency_requests_total{decision="not_forwarded"}[1h]) > 0
        labels:
          severity: warning
        annotations:
          summary: Requests in namespace {{ $labels.namespace }} could not be sent to the backend, and left no record.
          runbook: docs/operations.md#requests-are-released-and-never-run

      - alert: IdempotencyLookupsFailing
        expr: |
          sum without (result) (increase(caddy_idempotency_lookups_total{result="failed"}[30m]))
          > 0.5 * sum without (result) (increase(caddy_idempotency_lookups_total[30m]))
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Most look-ups fail in namespace {{ $labels.namespace }}.
          runbook: docs/operations.md#the-unknown-count-is-rising

      - alert: IdempotencyDiskFilling
        expr: predict_linear(caddy_idempotency_disk_free_bytes[6h], 3 * 86400) < 1024 ^ 3
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: At this rate the store's disk has under 1 GiB free in three days.
          runbook: docs/operations.md#the-disk-is-filling

      - alert: IdempotencyStoreSlow
        expr: histogram_quantile(0.99, rate(caddy_idempotency_store_duration_seconds_bucket{operation="swap"}[5m])) > 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The slowest 1% of writes take over half a second.
          runbook: docs/operations.md#requests-get-503

      - alert: IdempotencyOnlyObserving
        expr: caddy_idempotency_observing == 1
        for: 1d
        labels:
          severity: warning
        annotations:
          summary: Namespace {{ $labels.namespace }} has only observed for a day, and protects nothing.
          runbook: docs/rollout.md
