// Package reconcile asks the ledger what became of unknown records.
package reconcile

import (
	"cmp"
	"context"
	"net/http"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/caddyidempotency/caddy-idempotency/internal/engine"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
	"github.com/caddyidempotency/caddy-idempotency/internal/telemetry"
)

const (
	// MaxConcurrent is how many look-ups one proxy makes at a time.
	MaxConcurrent = 16
	// Timeout bounds one look-up.
	Timeout = 10 * time.Second
	// MaxBody is the largest answer that a look-up reads.
	MaxBody = 1 << 20

	// A lease outlasts its look-up, so no two nodes make the same one.
	lease = Timeout + 5*time.Second

	firstScan = time.Second
	lastScan  = 10 * time.Minute
)

type reconciler struct {
	*engine.Engine
	ledgers map[string]*Ledger
	client  *http.Client
	slots   chan struct{}
	running sync.WaitGroup
}

// Run makes look-ups until the context ends. Ledgers are by namespace.
func Run(ctx context.Context, e *engine.Engine, ledgers map[string]*Ledger) {
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true,
		MaxIdleConnsPerHost: MaxConcurrent, IdleConnTimeout: 30 * time.Second,
	}
	defer transport.CloseIdleConnections()
	r := &reconciler{Engine: e, ledgers: ledgers, slots: make(chan struct{}, MaxConcurrent), client: &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	defer r.running.Wait()
	if len(ledgers) > 0 {
		r.running.Go(func() { r.adopt(ctx) })
	}
	e.Repeat(ctx, "starting look-ups", r.startDue)
}

// adopt schedules the records that became unknown under a config without
// reconcile. It looks again, ever less often, since an old config's calls
// outlast a reload.
func (r *reconciler) adopt(ctx context.Context) {
	for pause := firstScan; ; pause = min(4*pause, lastScan) {
		for namespace := range r.ledgers {
			query := store.Query{Namespace: namespace, State: record.Unknown, Limit: 500}
			for unknown, err := range store.All(ctx, r.Store, query) {
				if err == nil && unknown.Lookup.Next.IsZero() && !unknown.Lookup.Paused {
					_, err = r.Apply(ctx, unknown.ID, record.Tick{}, nil)
				}
				if ctx.Err() != nil {
					return
				} else if err != nil {
					r.Log.Error("cannot schedule a look-up", zap.Error(err))
				}
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

func (r *reconciler) startDue(ctx context.Context) (more bool, failure error) {
	ids, failure := r.Store.Due(ctx, store.Lookups, 8*MaxConcurrent)
	for _, id := range ids {
		select {
		case r.slots <- struct{}{}:
		case <-ctx.Done():
			return false, nil
		}
		leased, err := r.Apply(ctx, id, record.Lease{For: lease}, nil)
		more, failure = more || leased.Stored, cmp.Or(failure, err)
		if err != nil || leased.Verdict != record.Applied {
			<-r.slots
			continue
		}
		r.running.Go(func() {
			defer func() { <-r.slots }()
			r.reconcile(ctx, &leased)
		})
	}
	return more, failure
}

func (r *reconciler) reconcile(ctx context.Context, leased *engine.Result) {
	unknown := &leased.Record
	ledger := r.ledgers[unknown.Namespace]
	finding := record.Finding{Version: unknown.Version, Began: leased.Now, ReleaseAfter: ledger.ReleaseAfter}

	limited, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	answer, err := r.lookUp(limited, ledger, unknown, &finding)
	result := string(finding.Outcome)
	if err != nil {
		result, finding.Outcome, finding.Summary = telemetry.LookupFailed, record.OutcomeUnknown, err.Error()
		r.Log.Warn("look-up settled nothing", zap.Stringer("id", unknown.ID), zap.String("key", unknown.Key), zap.Error(err))
	}
	telemetry.Lookups.WithLabelValues(unknown.Namespace, result).Inc()

	// Stored even at a stop, so that the next look-up need not wait out the lease.
	if _, err := r.Apply(context.WithoutCancel(ctx), unknown.ID, &finding, answer); err != nil {
		r.Log.Error("cannot store what a look-up found", zap.Stringer("id", unknown.ID), zap.Error(err))
	}
}
