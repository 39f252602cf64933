# Run with: promtool test rules alerts_test.yml
# Each case is quiet at first, and then has one alert firing.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a contradiction pages
    interval: 1m
    input_series:
      - series: caddy_idempotency_contradictions_total{namespace="pay"}
        values: 0x10 1x10
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 9m
      - expr: *firing
        eval_time: 12m
        exp_samples: [{ labels: '{alertname="IdempotencyLateContradiction"}', value: 1 }]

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
        exp_samples: [{ labels: '{alertname="IdempotencyStoreRefusing"}', value: 1 }]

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

  - name: unknowns of all causes add up
    interval: 1m
    input_series:
      - series: caddy_idempotency_became_unknown_total{namespace="pay",cause="status"}
        values: 0x5 8x10
      - series: caddy_idempotency_became_unknown_total{namespace="pay",cause="timeout"}
        values: 0x8 8x7
    promql_expr_test:
      - expr: *firing
        eval_time: 7m
      - expr: *firing
        eval_time: 10m
        exp_samples: [{ labels: '{alertname="IdempotencyUnknownRising"}', value: 1 }]

  - name: proxies that share a store warn once of an old record
    interval: 1m
    input_series:
      - series: caddy_idempotency_oldest_unknown_seconds{instance="a"}
        values: 0+60x70
      - series: caddy_idempotency_oldest_unknown_seconds{instance="b"}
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
        exp_samples: [{ labels: '{alertname="IdempotencyReleasedByReconcile"}', value: 1 }]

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
        exp_samples: [{ labels: '{alertname="IdempotencyBackendUnreachable"}', value: 1 }]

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
        exp_samples: [{ labels: '{alertname="IdempotencyLookupsFailing"}', value: 1 }]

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
        exp_samples: [{ labels: '{alertname="IdempotencyOnlyObserving"}', value: 1 }]
