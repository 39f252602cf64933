package postgres

import (
	"os"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/internal/pgtest"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
	"github.com/caddyidempotency/caddy-idempotency/internal/store/storetest"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

// via makes databases on the shared server, to be reached at an address.
func via(addr string) storetest.Backend {
	return func(t testing.TB) func() (store.Store, error) {
		dsn := pgtest.Via(pgtest.Shared(t).NewDatabase(t), addr)
		return func() (store.Store, error) { return Open(t.Context(), Options{DSN: dsn}) }
	}
}

func TestConformance(t *testing.T) {
	t.Parallel()
	storetest.Run(t, via(pgtest.Shared(t).Addr))
}

func TestConformanceBehindPgBouncer(t *testing.T) {
	t.Parallel()
	storetest.Run(t, via(pgtest.Shared(t).StartBouncer(t).Addr))
}

func BenchmarkStore(b *testing.B) { storetest.Benchmark(b, via(pgtest.Shared(b).Addr)) }

func BenchmarkStoreBehindPgBouncer(b *testing.B) {
	storetest.Benchmark(b, via(pgtest.Shared(b).StartBouncer(b).Addr))
}
