package gate

import (
	"net/http"
	"net/url"
)

// Host is the server around one request.
type Host interface {
	// Placeholder returns a placeholder's value, or "".
	Placeholder(name string) string
	// Original returns the method and URL as the client sent them.
	Original() (method string, target *url.URL)
	// ClientIP returns the client's address.
	ClientIP() string
	// Next runs the handlers behind the gate.
	Next(w http.ResponseWriter, r *http.Request) error

	// ClearTrail forgets what handlers before the gate left, such as forward_auth.
	ClearTrail()
	// Trail says what the handlers behind the gate have done, given their error.
	Trail(err error) Trail
	// Upstream names the upstream being tried. Any goroutine may call it.
	Upstream() string
	// UpstreamSent reports whether the upstream's own response had this header.
	UpstreamSent(header string) bool
}

// Trail is what the handlers behind the gate have left behind.
type Trail struct {
	// Unrouted says that no handler took the request.
	Unrouted bool
	// Proxied says that reverse_proxy ran to its end.
	Proxied bool
	// Unanswered says that it did so with no response from an upstream.
	Unanswered bool
	// NoUpstream says that it never had an upstream to try.
	NoUpstream bool
	// Status is an upstream's or else the one that intercept saw, before any handler replaced it, or 0.
	Status int
}
