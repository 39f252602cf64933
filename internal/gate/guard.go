package gate

import (
	"context"
	"fmt"
	"net"
	"net/http/httptrace"
	"strings"
	"sync"
)

// Both wrap context.Canceled, at which reverse_proxy stops trying upstreams.
var (
	errSecondSend = fmt.Errorf("the request was sent once already: %w", context.Canceled)
	errTimeout    = fmt.Errorf("no answer within the timeout: %w", context.Canceled)
)

// guard lets a request leave the proxy once.
//
// Left alone, http.Transport sends a request with an Idempotency-Key again
// when a reused connection dies, and so do lb_retry_match and handle_response.
// The guard counts the connections that the request is given, and cancels it
// before a second. Failing to get a first one costs nothing, so failover works.
type guard struct {
	cancel   context.CancelCauseFunc
	upstream func() string
	hooks    httptrace.ClientTrace

	// Hooks run on the transport's goroutines too.
	mu sync.Mutex
	journey
	// httpUpstream is where HTTP last looked for a connection.
	httpUpstream string
	usedHTTP     bool
	// forbidden is a second connection, which the request must not reach.
	forbidden net.Conn
}

// journey is how far a request got.
type journey struct {
	dialed, sent, blocked bool
	// fastCGI says that it was sent on a connection of its own, not by HTTP.
	fastCGI bool
}

func (g *guard) watch(ctx context.Context, cancel context.CancelCauseFunc, upstream func() string) context.Context {
	g.cancel, g.upstream = cancel, upstream
	g.hooks = httptrace.ClientTrace{
		GetConn: g.getConn, GotConn: g.gotConn, WroteHeaderField: g.wroteHeaderField,
		DNSStart: g.dnsStart, ConnectStart: g.connectStart, ConnectDone: g.connectDone,
	}
	return httptrace.WithClientTrace(ctx, &g.hooks)
}

func (g *guard) soFar() journey {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.journey
}

// blockIfSent is called with the lock held.
func (g *guard) blockIfSent() {
	if g.sent {
		g.blocked = true
		g.cancel(errSecondSend)
	}
}

// getConn does not count as sending: h2c calls it twice for one try.
func (g *guard) getConn(string) {
	upstream := g.upstream()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.dialed, g.usedHTTP, g.httpUpstream = true, true, upstream
	g.blockIfSent()
}

func (g *guard) gotConn(info httptrace.GotConnInfo) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.blockIfSent(); g.blocked {
		g.forbidden = info.Conn
	}
	g.sent = true
}

// wroteHeaderField closes a forbidden HTTP/1 connection, which may write a
// request that is already cancelled. Only HTTP/1 has a field spelled "Host",
// and it comes first. HTTP/2 and 3 heed the cancellation, and their
// connections carry other requests.
func (g *guard) wroteHeaderField(name string, _ []string) {
	if name != "Host" {
		return
	}
	g.mu.Lock()
	forbidden := g.forbidden
	g.mu.Unlock()
	if forbidden != nil {
		_ = forbidden.Close()
	}
}

func (g *guard) dnsStart(httptrace.DNSStartInfo) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.dialed = true
}

func (g *guard) connectStart(network, address string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ownConnection(network, address) {
		g.dialed = true
		g.blockIfSent()
	}
}

func (g *guard) connectDone(network, address string, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err == nil && g.ownConnection(network, address) {
		g.sent, g.fastCGI = true, true
	}
}

// ownConnection reports whether a dial is FastCGI's, which fires no other
// hook. HTTP's dials only feed a pool, and may outlast the try that began them.
func (g *guard) ownConnection(network, address string) bool {
	nameServer := strings.HasPrefix(network, "udp") || strings.HasSuffix(address, ":53")
	return !nameServer && (!g.usedHTTP || g.httpUpstream != g.upstream())
}
