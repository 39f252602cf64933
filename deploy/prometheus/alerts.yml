# Alerts for the idempotency module. The disk thresholds suit the default min_free
# of 256 MiB: new callers are refused below four times that.
#
# A Kubernetes scrape gives each series the pod's namespace, and renames the module's
# label to exported_namespace. Under either kind of scrape, the summary and the label
# idempotency_namespace name the module's.
groups:
  - name: idempotency
    rules:
      - alert: IdempotencyLateContradiction
        expr: increase(caddy_idempotency_contradictions_total[1h]) > 0
        labels:
          severity: critical
          idempotency_namespace: "{{ or $labels.exported_namespace $labels.namespace }}"
        annotations:
          summary: A late result contradicts a decision in namespace {{ or $labels.exported_namespace $labels.namespace }}.
          runbook: docs/operations.md#a-customer-says-that-they-were-charged-twice

      - alert: IdempotencyProxyDown
        expr: up == 0 and on (job, instance) last_over_time(caddy_idempotency_store_up[7d])
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: The proxy at {{ $labels.instance }} does not answer scrapes.
          runbook: docs/monitoring.md#a-proxy-is-down

      # A pod that is deleted, or never starts, has no target that could be down.
      - alert: IdempotencyProxyMissing
        expr: |
          group by (job, namespace) (last_over_time(caddy_idempotency_store_up[1d]))
            unless group by (job, namespace) (caddy_idempotency_store_up)
          or absent_over_time(caddy_idempotency_store_up[1d])
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No proxy reports its metrics.
          runbook: docs/monitoring.md#a-proxy-is-down

      - alert: IdempotencyInboxStuck
        expr: max by (job, namespace, exported_namespace) (caddy_idempotency_oldest_queued_seconds) > 900
        for: 5m
        labels:
          severity: critical
          idempotency_namespace: "{{ or $labels.exported_namespace $labels.namespace }}"
        annotations:
          summary: An acknowledged event in namespace {{ or $labels.exported_namespace $labels.namespace }} has waited over 15 minutes for delivery.
          runbook: docs/monitoring.md#events-wait-in-an-inbox

      # One proxy with the inbox is enough for all that share its store.
      - alert: IdempotencyInboxMissing
        expr: min by (job, namespace, exported_namespace) (caddy_idempotency_queued_without_inbox) > 0
        for: 5m
        labels:
          severity: critical
          idempotency_namespace: "{{ or $labels.exported_namespace $labels.namespace }}"
        annotations:
          summary: Namespace {{ or $labels.exported_namespace $labels.namespace }} has queued events, and no inbox in the config to deliver them.
          runbook: docs/monitoring.md#events-wait-in-an-inbox

      - alert: IdempotencyBackupFailing
        expr: increase(caddy_idempotency_backup_failures_total[15m]) > 0
        labels:
          severity: critical
        annotations:
          summary: A {{ $labels.operation }} to the backup failed. While writes fail, new keys get 503.
          runbook: docs/monitoring.md#the-backup-fails-or-is-old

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
          idempotency_namespace: "{{ or $labels.exported_namespace $labels.namespace }}"
        annotations:
          summary: Requests in namespace {{ or $labels.exported_namespace $labels.namespace }} get IDEMPOTENCY_STORE_UNAVAILABLE.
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
        expr: sum by (job, namespace, exported_namespace) (increase(caddy_idempotency_became_unknown_total[10m])) > 10
        labels:
          severity: critical
          idempotency_namespace: "{{ or $labels.exported_namespace $labels.namespace }}"
        annotations:
          summary: Over 10 outcomes became unknown in 10 minutes in namespace {{ or $labels.exported_namespace $labels.namespace }}.
          runbook: docs/operations.md#the-unknown-count-is-rising

      - alert: IdempotencyUnknownOld
        expr: max by (job, namespace) (caddy_idempotency_oldest_unknown_seconds) > 3600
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
          idempotency_namespace: "{{ or $labels.exported_namespace $labels.namespace }}"
        annotations:
          summary: Requests in namespace {{ or $labels.exported_namespace $labels.namespace }} did not run, and are lost unless they are sent again.
          runbook: docs/operations.md#requests-are-released-and-never-run

      - alert: IdempotencyBackendUnreachable
        expr: increase(caddy_idempotency_requests_total{decision="not_forwarded"}[1h]) > 0
        labels:
          severity: warning
          idempotency_namespace: "{{ or $labels.exported_namespace $labels.namespace }}"
        annotations:
          summary: Requests in namespace {{ or $labels.exported_namespace $labels.namespace }} could not be sent to the backend, and left no record.
          runbook: docs/operations.md#requests-are-released-and-never-run

      - alert: IdempotencyLookupsFailing
        expr: |
          sum without (result) (increase(caddy_idempotency_lookups_total{result="failed"}[30m]))
          > 0.5 * sum without (result) (increase(caddy_idempotency_lookups_total[30m]))
        for: 15m
        labels:
          severity: warning
          idempotency_namespace: "{{ or $labels.exported_namespace $labels.namespace }}"
        annotations:
          summary: Most look-ups fail in namespace {{ or $labels.exported_namespace $labels.namespace }}.
          runbook: docs/operations.md#the-unknown-count-is-rising

      - alert: IdempotencyDiskFilling
        expr: predict_linear(caddy_idempotency_disk_free_bytes[6h], 3 * 86400) < 1024 ^ 3
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: At this rate the store's disk has under 1 GiB free in three days.
          runbook: docs/operations.md#the-disk-is-filling

      - alert: IdempotencyNoRoomToCompact
        expr: caddy_idempotency_disk_free_bytes < caddy_idempotency_disk_tables_bytes
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: The store's tables take more than is free, so a compaction may not fit, and would stop new keys.
          runbook: docs/operations.md#the-disk-is-filling

      - alert: IdempotencyStoreSlow
        expr: histogram_quantile(0.99, rate(caddy_idempotency_store_duration_seconds_bucket{operation="swap"}[5m])) > 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The slowest 1% of writes take over half a second.
          runbook: docs/operations.md#requests-get-503

      - alert: IdempotencyInboxDeep
        expr: max by (job, namespace, exported_namespace) (caddy_idempotency_queued_records) > 10000
        for: 10m
        labels:
          severity: warning
          idempotency_namespace: "{{ or $labels.exported_namespace $labels.namespace }}"
        annotations:
          summary: Over 10,000 events are queued in namespace {{ or $labels.exported_namespace $labels.namespace }}.
          runbook: docs/monitoring.md#events-wait-in-an-inbox

      - alert: IdempotencyBackupOld
        expr: caddy_idempotency_backup_age_seconds > 1.25 * caddy_idempotency_backup_interval_seconds
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The backup's next snapshot is overdue.
          runbook: docs/monitoring.md#the-backup-fails-or-is-old

      - alert: IdempotencyConflicts
        expr: |
          increase(caddy_idempotency_requests_total{decision="conflict"}[1h]) > 0
          unless ignoring (decision) caddy_idempotency_observing == 1
        labels:
          severity: warning
          idempotency_namespace: "{{ or $labels.exported_namespace $labels.namespace }}"
        annotations:
          summary: Requests in namespace {{ or $labels.exported_namespace $labels.namespace }} reuse a key for something else, and get IDEMPOTENCY_CONFLICT.
          runbook: docs/monitoring.md#requests-conflict

      - alert: IdempotencyDescriptorsLow
        expr: process_open_fds > 0.8 * process_max_fds and on (job, instance) caddy_idempotency_store_up
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The proxy at {{ $labels.instance }} uses over 80% of its file descriptors.
          runbook: docs/monitoring.md#a-proxy-is-down

      - alert: IdempotencyOnlyObserving
        expr: caddy_idempotency_observing == 1
        for: 1d
        labels:
          severity: warning
          idempotency_namespace: "{{ or $labels.exported_namespace $labels.namespace }}"
        annotations:
          summary: Namespace {{ or $labels.exported_namespace $labels.namespace }} has only observed for a day, and protects nothing.
          runbook: docs/rollout.md
