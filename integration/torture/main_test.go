// Package torture runs the real binary under random faults, and has
// [checker.Check] judge what clients, operators and the backend saw.
//
// The usual run is short. For a long one:
//
//	go test ./integration/torture -run 'TestTorture$' -v -timeout 1h -torture.kills 1000 -torture.requests 1000000
//
// A seed fixes the choices of clients, backend and faults, but not how they interleave.
package torture

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
)

var (
	seed     = flag.Uint64("torture.seed", rand.Uint64(), "seed of the run; random by default")
	kills    = flag.Int("torture.kills", 10, "kill a proxy at least this often")
	requests = flag.Int("torture.requests", 12000, "send at least this many requests before the final pass")
	clients  = flag.Int("torture.clients", 48, "clients that send at once")
)

func TestMain(m *testing.M) {
	if flag.Parse(); min(*kills, *requests, *clients) < 1 {
		fmt.Fprintln(os.Stderr, "-torture.kills, -torture.requests and -torture.clients must be at least 1")
		os.Exit(2)
	}
	os.Exit(harness.Main(m))
}
