package engine

import (
	"context"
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
	sweepWorkers = 256
)

// Sweep stores what time has done to one batch of records: deadlines that
// passed, and responses and keys that expired. No answer depends on it, since
// every step applies the time; lists, counts and the disk do.
func (e *Engine) Sweep(ctx context.Context) (more bool, err error) {
	ids, err := e.Store.Due(ctx, store.Timers, sweepBatch)
	if err != nil {
		return false, err
	}
	var group errgroup.Group
	group.SetLimit(sweepWorkers)
	var swept atomic.Bool
	for _, id := range ids {
		group.Go(func() error {
			result, err := e.Apply(ctx, id, record.Tick{}, nil)
			if result.Stored {
				swept.Store(true)
			}
			return err
		})
	}
	err = group.Wait()
	return len(ids) == sweepBatch && swept.Load(), err
}

// Repeat runs work until the context ends: at once while it has more to do,
// and otherwise a few times a second. It logs the first of a run of failures.
func (e *Engine) Repeat(ctx context.Context, name string, work func(context.Context) (more bool, err error)) {
	failing := false
	for ctx.Err() == nil {
		more, err := work(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			e.Log.Error(name+" failed, and will be retried", zap.Error(err))
		}
		if failing = err != nil; more {
			continue
		}
		select {
		case <-ctx.Done():
		case <-time.After(sweepInterval):
		}
	}
}
