package engine

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
)

const (
	sweepInterval = 250 * time.Millisecond
	sweepBatch    = 1024
	// Writes share a sync only if they wait together.
	bulkWorkers = 256

	firstScan = time.Second
	lastScan  = 10 * time.Minute
)

// Sweep stores what time has done to one batch of records: deadlines that passed, and
// responses and keys that expired. No answer depends on it, since every step applies
// the time; lists, counts and the disk do. It also keeps strangers within their budget.
func (e *Engine) Sweep(ctx context.Context) (more bool, err error) {
	ids, err := e.Due(ctx, record.Queue{Kind: record.Timers}, sweepBatch)
	if err != nil {
		return false, err
	}
	swept, err := applyEach(ids, func(id record.ID) (Result, error) { return e.Apply(ctx, id, record.Tick{}, nil) })
	forgot, forgetErr := e.forgetStrangers(ctx)
	return len(ids) == sweepBatch && swept || forgot, errors.Join(err, forgetErr)
}

// applyEach changes many records at once, and reports whether any was stored.
func applyEach(ids []record.ID, apply func(record.ID) (Result, error)) (bool, error) {
	var group errgroup.Group
	group.SetLimit(bulkWorkers)
	var stored atomic.Bool
	for _, id := range ids {
		group.Go(func() error {
			result, err := apply(id)
			if result.Stored {
				stored.Store(true)
			}
			return err
		})
	}
	err := group.Wait()
	return stored.Load(), err
}

// Maintain does the engine's background work until the context ends.
func (e *Engine) Maintain(ctx context.Context) {
	var work sync.WaitGroup
	defer work.Wait()
	work.Go(func() { e.scheduleUnknown(ctx) })
	for failing := false; ctx.Err() == nil; {
		more, err := e.Sweep(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			e.Log.Error("expiry failed, and will be retried", zap.Error(err))
		}
		if failing = err != nil; !more {
			sleep(ctx, sweepInterval)
		}
	}
}

// scheduleUnknown gives look-ups and resends to the records that became unknown under a config
// with none. It looks again, ever less often, since an old config's calls outlast a reload.
func (e *Engine) scheduleUnknown(ctx context.Context) {
	for pause := firstScan; ctx.Err() == nil; pause = min(4*pause, lastScan) {
		for name, namespace := range e.Namespaces {
			if namespace.LookupAfter == 0 && namespace.RedeliverFor == 0 {
				continue
			}
			at := record.Moment{Now: time.Now(), Policy: namespace.Policy}
			for unknown, err := range store.All(ctx, e.store, store.Query{Namespace: name, State: record.Unknown, Limit: 500}) {
				if err == nil && unknown.NeedsSchedule(&at) {
					_, err = e.Apply(ctx, unknown.ID, record.Tick{}, nil)
				}
				if ctx.Err() != nil {
					return
				} else if err != nil {
					e.Log.Error("cannot schedule a look-up or a resend", zap.Error(err))
				}
			}
		}
		sleep(ctx, pause)
	}
}

func sleep(ctx context.Context, pause time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(pause):
	}
}
