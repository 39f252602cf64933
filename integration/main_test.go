// Package integration tests the real binary as its users meet it.
package integration

import (
	"os"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }
