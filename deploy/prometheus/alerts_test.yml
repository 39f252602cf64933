# Run with: promtool test rules alerts_test.yml
# Each case is quiet at first, and then has one alert firing. Most have no proxy that reports,
# so IdempotencyProxyMissing has cases of its own.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a contradiction pages
    interval: 1m
    input_series:
      - series: caddy_idempotency_contradictions_total{namespace="pay"}
        values: 0x10 1x10
    promql_expr_test:
      - expr: &firing count by (alertname, idempotency_namespace) (ALERTS{alertstate="firing",alertname!="IdempotencyProxyMissing"})
        eval_time: 9m
      - expr: *firing
        eval_time: 12m
        exp_samples: [{ labels: '{alertname="IdempotencyLateContradiction",idempotency_namespace="pay"}', value: 1 }]

  - name: a store that is down pages
    interval: 1m
    input_series:
      - series: caddy_idempotency_store_up
        values: 1x5 0 1x5 0x5
    promql_expr_test:
      - expr: *firing
        eval_time: 7m
      - expr: *firing
        eval_time: 16m
        exp_samples: [{ labels: '{alertname="IdempotencyStoreDown"}', value: 1 }]

  - name: refused requests page
    interval: 1m
    input_series:
      - series: caddy_idempotency_requests_total{namespace="pay",decision="store_unavailable"}
        values: 0x10 1x10
      - series: caddy_idempotency_requests_total{namespace="pay",decision="forwarded"}
        values: 0+9x20
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
      - expr: *firing
        eval_time: 13m
        exp_samples: [{ labels: '{alertname="IdempotencyStoreRefusing",idempotency_namespace="pay"}', value: 1 }]

  - name: a low disk pages
    interval: 1m
    input_series:
      - series: caddy_idempotency_disk_free_bytes
        values: 9e9x10 2e9x10
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
      - expr: *firing
        eval_time: 18m
        exp_samples: [{ labels: '{alertname="IdempotencyDiskLow"}', value: 1 }]

  - name: unknowns of all causes and proxies add up
    interval: 1m
    input_series:
      - series: caddy_idempotency_became_unknown_total{namespace="pay",cause="status",instance="a"}
        values: 0x5 8x10
      - series: caddy_idempotency_became_unknown_total{namespace="pay",cause="timeout",instance="b"}
        values: 0x8 8x7
    promql_expr_test:
      - expr: *firing
        eval_time: 7m
      - expr: *firing
        eval_time: 10m
        exp_samples: [{ labels: '{alertname="IdempotencyUnknownRising",idempotency_namespace="pay"}', value: 1 }]

  - name: proxies that share a store warn once of an old record
    interval: 1m
    input_series:
      - series: caddy_idempotency_oldest_unknown_seconds{namespace="prod",instance="a",pod="a"}
        values: 0+60x70
      - series: caddy_idempotency_oldest_unknown_seconds{namespace="prod",instance="b",pod="b"}
        values: 0+60x70
    promql_expr_test:
      - expr: *firing
        eval_time: 60m
      - expr: *firing
        eval_time: 68m
        exp_samples: [{ labels: '{alertname="IdempotencyUnknownOld"}', value: 1 }]

  - name: a release by reconcile warns, and other decisions do not
    interval: 1m
    input_series:
      - series: caddy_idempotency_resolved_total{namespace="pay",outcome="released",by="reconcile"}
        values: 0x10 1x10
      - series: caddy_idempotency_resolved_total{namespace="pay",outcome="released",by="operator"}
        values: 0+1x20
      - series: caddy_idempotency_resolved_total{namespace="pay",outcome="confirmed",by="reconcile"}
        values: 0+1x20
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
      - expr: *firing
        eval_time: 12m
        exp_samples: [{ labels: '{alertname="IdempotencyReleasedByReconcile",idempotency_namespace="pay"}', value: 1 }]

  - name: a backend that cannot be reached warns
    interval: 1m
    input_series:
      - series: caddy_idempotency_requests_total{namespace="pay",decision="not_forwarded"}
        values: 0x10 1x10
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
      - expr: *firing
        eval_time: 12m
        exp_samples: [{ labels: '{alertname="IdempotencyBackendUnreachable",idempotency_namespace="pay"}', value: 1 }]

  - name: look-ups warn when most fail
    interval: 1m
    input_series:
      - series: caddy_idempotency_lookups_total{namespace="pay",result="failed"}
        values: 0+1x40 40+9x40
      - series: caddy_idempotency_lookups_total{namespace="pay",result="confirmed"}
        values: 0+3x81
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
      - expr: *firing
        eval_time: 80m
        exp_samples: [{ labels: '{alertname="IdempotencyLookupsFailing",idempotency_namespace="pay"}', value: 1 }]

  - name: a disk that will fill warns
    interval: 1m
    input_series:
      - series: caddy_idempotency_disk_free_bytes
        values: 9e10x120 9e10-1e8x240
    promql_expr_test:
      - expr: *firing
        eval_time: 2h
      - expr: *firing
        eval_time: 6h
        exp_samples: [{ labels: '{alertname="IdempotencyDiskFilling"}', value: 1 }]

  - name: tables that outgrow the free space warn
    interval: 1m
    input_series:
      - series: caddy_idempotency_disk_free_bytes
        values: 5e10x180
      - series: caddy_idempotency_disk_tables_bytes
        values: 4e10x89 6e10x90
    promql_expr_test:
      - expr: *firing
        eval_time: 2h
      - expr: *firing
        eval_time: 3h
        exp_samples: [{ labels: '{alertname="IdempotencyNoRoomToCompact"}', value: 1 }]

  - name: slow writes warn
    interval: 1m
    input_series:
      - series: caddy_idempotency_store_duration_seconds_bucket{operation="swap",le="0.4"}
        values: 0+100x20 2000+50x20
      - series: caddy_idempotency_store_duration_seconds_bucket{operation="swap",le="1.6"}
        values: 0+100x41
      - series: caddy_idempotency_store_duration_seconds_bucket{operation="swap",le="+Inf"}
        values: 0+100x41
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
      - expr: *firing
        eval_time: 40m
        exp_samples: [{ labels: '{alertname="IdempotencyStoreSlow"}', value: 1 }]

  - name: a forgotten dry run warns
    interval: 4m
    input_series:
      - series: caddy_idempotency_observing{namespace="pay"}
        values: 1x400
    promql_expr_test:
      - expr: *firing
        eval_time: 23h
      - expr: *firing
        eval_time: 25h
        exp_samples: [{ labels: '{alertname="IdempotencyOnlyObserving",idempotency_namespace="pay"}', value: 1 }]

  - name: a dead proxy pages, and another dead program does not
    interval: 1m
    input_series:
      - series: up{job="pods",instance="proxy"}
        values: 1x10 0x10
      - series: caddy_idempotency_store_up{job="pods",instance="proxy"}
        values: 1x10 stale
      - series: up{job="pods",instance="other"}
        values: 0x21
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
      - expr: *firing
        eval_time: 15m
        exp_samples: [{ labels: '{alertname="IdempotencyProxyDown"}', value: 1 }]

  - name: an old event pages once for all proxies
    interval: 1m
    input_series:
      - series: caddy_idempotency_oldest_queued_seconds{namespace="prod",exported_namespace="pay",pod="a"}
        values: 0+60x30
      - series: caddy_idempotency_oldest_queued_seconds{namespace="prod",exported_namespace="pay",pod="b"}
        values: 0+60x30
    promql_expr_test:
      - expr: *firing
        eval_time: 19m
      - expr: *firing
        eval_time: 22m
        exp_samples: [{ labels: '{alertname="IdempotencyInboxStuck",idempotency_namespace="pay"}', value: 1 }]

  - name: a deep queue warns, and a burst does not
    interval: 1m
    input_series:
      - series: caddy_idempotency_queued_records{namespace="pay"}
        values: 20000x5 0x5 20000x15
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
      - expr: *firing
        eval_time: 24m
        exp_samples: [{ labels: '{alertname="IdempotencyInboxDeep",idempotency_namespace="pay"}', value: 1 }]

  - name: queued events page once no proxy has their inbox
    interval: 1m
    input_series:
      - series: caddy_idempotency_queued_without_inbox{namespace="prod",exported_namespace="pay",pod="a"}
        values: 3x20
      - series: caddy_idempotency_queued_without_inbox{namespace="prod",exported_namespace="pay",pod="b"}
        values: 0x10 3x10
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
      - expr: *firing
        eval_time: 18m
        exp_samples: [{ labels: '{alertname="IdempotencyInboxMissing",idempotency_namespace="pay"}', value: 1 }]

  - name: a failed write to the backup pages
    interval: 1m
    input_series:
      - series: caddy_idempotency_backup_failures_total{operation="write"}
        values: 0x10 1x10
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
      - expr: *firing
        eval_time: 12m
        exp_samples: [{ labels: '{alertname="IdempotencyBackupFailing"}', value: 1 }]

  - name: an overdue snapshot warns
    interval: 1m
    input_series:
      - series: caddy_idempotency_backup_age_seconds
        values: 0+60x100
      - series: caddy_idempotency_backup_interval_seconds
        values: 3600x100
    promql_expr_test:
      - expr: *firing
        eval_time: 80m
      - expr: *firing
        eval_time: 95m
        exp_samples: [{ labels: '{alertname="IdempotencyBackupOld"}', value: 1 }]

  - name: conflicts warn, except in a dry run
    interval: 1m
    input_series:
      - series: caddy_idempotency_requests_total{namespace="pay",decision="conflict"}
        values: 0x10 1x10
      - series: caddy_idempotency_observing{namespace="pay"}
        values: 0x20
      - series: caddy_idempotency_requests_total{namespace="trial",decision="conflict"}
        values: 0+1x20
      - series: caddy_idempotency_observing{namespace="trial"}
        values: 1x20
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
      - expr: *firing
        eval_time: 12m
        exp_samples: [{ labels: '{alertname="IdempotencyConflicts",idempotency_namespace="pay"}', value: 1 }]

  - name: few descriptors warn
    interval: 1m
    input_series:
      - series: process_open_fds{instance="a"}
        values: 100x5 900x10
      - series: process_max_fds{instance="a"}
        values: 1000x15
      - series: caddy_idempotency_store_up{instance="a"}
        values: 1x15
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
      - expr: *firing
        eval_time: 13m
        exp_samples: [{ labels: '{alertname="IdempotencyDescriptorsLow"}', value: 1 }]

  - name: the last pod of one deployment goes, while another deployment reports
    interval: 1m
    input_series:
      - series: caddy_idempotency_store_up{job="pods",namespace="prod",pod="old"}
        values: 1x5 stale
      - series: caddy_idempotency_store_up{job="pods",namespace="prod",pod="new"}
        values: _x6 1x10 stale
      - series: caddy_idempotency_store_up{job="pods",namespace="staging",pod="a"}
        values: 1x30
    promql_expr_test:
      - expr: &missing count by (namespace) (ALERTS{alertstate="firing",alertname="IdempotencyProxyMissing"})
        eval_time: 16m
      - expr: *missing
        eval_time: 25m
        exp_samples: [{ labels: '{namespace="prod"}', value: 1 }]

  - name: no proxy has ever reported
    promql_expr_test:
      - expr: *missing
        eval_time: 10m
        exp_samples: [{ labels: "{}", value: 1 }]

  - name: the summary names the module's namespace under both kinds of scrape
    interval: 1m
    input_series:
      - series: caddy_idempotency_observing{job="static",namespace="pay"}
        values: 0x10
      - series: caddy_idempotency_requests_total{job="static",namespace="pay",decision="conflict"}
        values: 0+1x10
      - series: caddy_idempotency_requests_total{job="pods",namespace="prod",exported_namespace="pay",decision="conflict"}
        values: 0+1x10
    alert_rule_test:
      - alertname: IdempotencyConflicts
        eval_time: 5m
        exp_alerts:
          - exp_labels: { job: static, namespace: pay, idempotency_namespace: pay, decision: conflict, severity: warning }
            exp_annotations: &conflicts
              summary: Requests in namespace pay reuse a key for something else, and get IDEMPOTENCY_CONFLICT.
              runbook: docs/monitoring.md#requests-conflict
          - exp_labels: { job: pods, namespace: prod, exported_namespace: pay, idempotency_namespace: pay, decision: conflict, severity: warning }
            exp_annotations: *conflicts
