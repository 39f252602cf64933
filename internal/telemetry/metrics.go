// Package telemetry holds the module's metrics. Counters belong to the
// process, so they go on through a reload. Every label comes from the config
// or from a fixed list.
package telemetry

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
)

const prefix = "caddy_idempotency_"

// LookupFailed is the result of a look-up that got no answer, or could not be made.
const LookupFailed = "failed"

func counter(name, help string, labels ...string) *prometheus.CounterVec {
	return prometheus.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, labels)
}

// The counters.
var (
	Requests = counter("requests_total",
		"Requests, by what was decided or, under observe, would have been.", "namespace", "decision")
	BecameUnknown = counter("became_unknown_total",
		"Calls that ended with an unknown outcome.", "namespace", "cause")
	Resolved = counter("resolved_total",
		"Unknown records that were settled or released later.", "namespace", "outcome", "by")
	Contradictions = counter("contradictions_total",
		"Late results that contradict a decision.", "namespace")
	Lookups = counter("lookups_total",
		"Reconcile look-ups, by what they found.", "namespace", "result")

	storeErrors  = counter("store_errors_total", "Store calls that failed.", "operation")
	storeLatency = prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name:    prefix + "store_duration_seconds",
		Help:    "How long store calls take.",
		Buckets: prometheus.ExponentialBuckets(0.0001, 4, 9),
	}, []string{"operation"})
)

// The store calls of the request path.
var (
	StoreGet   = storeCall("get")
	StoreSwap  = storeCall("swap")
	StoreAdmit = storeCall("admit")
)

// StoreCall measures one kind of store call.
type StoreCall struct {
	latency prometheus.Observer
	Errors  prometheus.Counter
}

func storeCall(operation string) StoreCall {
	return StoreCall{storeLatency.WithLabelValues(operation), storeErrors.WithLabelValues(operation)}
}

// Done records a call that began at the given time.
func (c StoreCall) Done(began time.Time, failed bool) {
	c.latency.Observe(time.Since(began).Seconds())
	if failed {
		c.Errors.Inc()
	}
}

// Health is the state of a store, read at each scrape.
type Health struct {
	Pending, Unknown int64
	OldestUnknown    time.Duration
	// FreeBytes is negative if it is not known.
	FreeBytes int64
}

// Register adds all metrics to a config's registry. The map says of each
// namespace whether it only observes.
func Register(registry prometheus.Registerer, observing map[string]bool, health func(context.Context) (Health, error)) error {
	modes := prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: prefix + "observing", Help: "1 where a namespace only observes, and protects nothing.",
	}, []string{"namespace"})
	for namespace, observes := range observing {
		startAtZero(namespace)
		if mode := modes.WithLabelValues(namespace); observes {
			mode.Set(1)
		}
	}
	var err error
	for _, collector := range []prometheus.Collector{
		Requests, BecameUnknown, Resolved, Contradictions, Lookups, storeErrors, storeLatency, modes, gauges(health),
	} {
		err = errors.Join(err, registry.Register(collector))
	}
	return err
}

// startAtZero makes the series that alerts read: the first event of a new series is no increase.
func startAtZero(namespace string) {
	Contradictions.WithLabelValues(namespace)
	Lookups.WithLabelValues(namespace, LookupFailed)
	for _, outcome := range record.Outcomes {
		Lookups.WithLabelValues(namespace, string(outcome))
	}
	Requests.WithLabelValues(namespace, "store_unavailable")
	Requests.WithLabelValues(namespace, "not_forwarded")
	Resolved.WithLabelValues(namespace, string(record.OutcomeReleased), string(record.ByReconcile))
	for _, cause := range record.Causes {
		BecameUnknown.WithLabelValues(namespace, string(cause))
	}
}

var (
	upGauge      = prometheus.NewDesc(prefix+"store_up", "1 if the store answered this scrape.", nil, nil)
	pendingGauge = prometheus.NewDesc(prefix+"pending_records", "Requests that are running.", nil, nil)
	unknownGauge = prometheus.NewDesc(prefix+"unknown_records", "Records whose outcome is unknown.", nil, nil)
	oldestGauge  = prometheus.NewDesc(prefix+"oldest_unknown_seconds", "Age of the oldest unknown record, or 0.", nil, nil)
	freeGauge    = prometheus.NewDesc(prefix+"disk_free_bytes", "Free space on the store's disk.", nil, nil)
)

type gauges func(context.Context) (Health, error)

func (gauges) Describe(to chan<- *prometheus.Desc) {
	for _, gauge := range []*prometheus.Desc{upGauge, pendingGauge, unknownGauge, oldestGauge, freeGauge} {
		to <- gauge
	}
}

func (read gauges) Collect(to chan<- prometheus.Metric) {
	set := func(gauge *prometheus.Desc, value float64) {
		to <- prometheus.MustNewConstMetric(gauge, prometheus.GaugeValue, value)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	health, err := read(ctx)
	if err != nil {
		set(upGauge, 0)
		return
	}
	set(upGauge, 1)
	set(pendingGauge, float64(health.Pending))
	set(unknownGauge, float64(health.Unknown))
	set(oldestGauge, health.OldestUnknown.Seconds())
	if health.FreeBytes >= 0 {
		set(freeGauge, float64(health.FreeBytes))
	}
}
