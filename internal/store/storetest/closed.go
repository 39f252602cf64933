package storetest

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
)

func testClosed(f *fixture) {
	r, ctx, s := f.put(Pending("key")), f.Context(), f.store
	f.must(s.Close())
	_, err := s.Get(ctx, r.ID, true)
	f.wantError("Get", err, store.ErrClosed)
	_, err = s.Swap(ctx, store.Change{Record: r})
	f.wantError("Swap", err, store.ErrClosed)
	_, err = s.Swap(ctx, store.Change{Audit: auditOf(r, past, record.ActionErase), AuditOnly: true})
	f.wantError("Swap with AuditOnly", err, store.ErrClosed)
	_, err = s.Due(ctx, store.Timers, 1)
	f.wantError("Due", err, store.ErrClosed)
	_, err = s.List(ctx, store.Query{Limit: 1})
	f.wantError("List", err, store.ErrClosed)
	_, err = s.Audit(ctx, nil, 1)
	f.wantError("Audit", err, store.ErrClosed)
	_, err = s.Stats(ctx)
	f.wantError("Stats", err, store.ErrClosed)
	f.wantError("Snapshot", s.Snapshot(ctx, &sink{}), store.ErrClosed)
	f.wantError("Advance", s.Advance(ctx, 1), store.ErrClosed)
	f.wantError("Close", s.Close(), store.ErrClosed)
}

// A swap that meets Close is either made and acknowledged, or refused and not made.
func testCloseUnderLoad(f *fixture) {
	const writers = 16
	var acknowledged atomic.Int64
	var failed atomic.Bool
	f.together(writers+1, func(i int) error {
		if i == writers {
			for acknowledged.Load() < 200 && !failed.Load() {
				time.Sleep(time.Millisecond)
			}
			return f.store.Close()
		}
		for n := 0; ; n++ {
			_, err := f.store.Swap(f.Context(), store.Change{Record: Pending(fmt.Sprint(i, "/", n))})
			if errors.Is(err, store.ErrClosed) {
				return nil
			} else if err != nil {
				failed.Store(true)
				return err
			}
			acknowledged.Add(1)
		}
	})
	reopened, err := f.open()
	f.must(err)
	f.store = reopened
	f.wantCounts(acknowledged.Load(), 0, 0, 0)
}
