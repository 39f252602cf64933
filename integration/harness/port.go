package harness

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/gofrs/flock"
)

// FreeAddr returns a loopback address that is this test's until it ends.
// Caddy shares ports with other Caddys without complaint, so each is held by a
// lock file, and lies below the range from which the system gives out ports.
func FreeAddr(t testing.TB) string {
	t.Helper()
	locks := filepath.Join(os.TempDir(), fmt.Sprint("idempotency-ports-", os.Getuid()))
	if err := os.MkdirAll(locks, 0o700); err != nil {
		t.Fatal(err)
	}
	for range 1000 {
		port := fmt.Sprint(20000 + rand.IntN(10000))
		lock := flock.New(filepath.Join(locks, port))
		if locked, _ := lock.TryLock(); !locked {
			continue
		}
		t.Cleanup(func() { _ = lock.Unlock() })
		// Not by listening: a child forked meanwhile would keep the port for a moment.
		connection, err := net.Dial("tcp", "127.0.0.1:"+port)
		if err != nil {
			return "127.0.0.1:" + port
		}
		_ = connection.Close()
	}
	t.Fatal("no port is free")
	return ""
}
