package badger_test

import (
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/internal/store"
	"github.com/caddyidempotency/caddy-idempotency/internal/store/badger"
	"github.com/caddyidempotency/caddy-idempotency/internal/store/storetest"
)

func inTempDir(t testing.TB) func() (store.Store, error) {
	path := t.TempDir()
	return func() (store.Store, error) { return badger.Open(badger.Options{Path: path}) }
}

func TestConformance(t *testing.T) { storetest.Run(t, inTempDir) }

func BenchmarkStore(b *testing.B) { storetest.Benchmark(b, inTempDir) }
