package pgtest

import (
	"sync"
	"testing"
)

var shared struct {
	once    sync.Once
	allowed bool
	server  *Server
	err     error
}

// Main runs the tests, and then removes the server of [Shared]. Call it from TestMain:
//
//	func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }
func Main(m *testing.M) int {
	shared.allowed = true
	code := m.Run()
	if shared.server != nil {
		shared.server.remove()
	}
	return code
}

// Shared returns one server for the whole test binary, started at its first
// use. A test that stops or reconfigures a server needs its own, from [Start].
func Shared(t testing.TB) *Server {
	t.Helper()
	if !shared.allowed {
		t.Fatal("pgtest.Shared needs a TestMain that calls pgtest.Main")
	}
	bin := findPostgres(t)
	shared.once.Do(func() { shared.server, shared.err = start(bin, []string{"max_connections = 300"}) })
	must(t, shared.err)
	return shared.server
}
