package storetest

import (
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
)

// Benchmark measures first-time requests: a read that finds nothing, a claim,
// and a result with a response of 400 bytes.
func Benchmark(b *testing.B, backend Backend) {
	response := noise(400)
	for _, callers := range []int{1, 64, 256} {
		b.Run(fmt.Sprintf("callers=%d", callers), func(b *testing.B) {
			f, ctx := newFixture(b, backend), b.Context()
			request := func(key string) error {
				r := Pending(key)
				if _, err := f.store.Get(ctx, r.ID, true); err != nil {
					return err
				}
				r, err := f.store.Swap(ctx, store.Change{Record: r})
				if err != nil {
					return err
				}
				_, err = f.store.Swap(ctx, store.Change{Record: Finished(r, record.OutcomeConfirmed, true), Response: response})
				return err
			}
			f.together(callers, func(i int) error { return request("warm-up " + strconv.Itoa(i)) })

			var started atomic.Int64
			b.ResetTimer()
			f.together(callers, func(int) error {
				for n := started.Add(1); n <= int64(b.N); n = started.Add(1) {
					if err := request(strconv.FormatInt(n, 10)); err != nil {
						return err
					}
				}
				return nil
			})
			b.StopTimer()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "pairs/s")
		})
	}
}
