package integration

import (
	"context"
	"io"
	"net/http"
	"sync"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
)

const debitBody = `{"amount":500}`

// rig is a proxy before a ledger, with one protocol on both sides.
type rig struct {
	*harness.Proxy
	Client *harness.Client
	ledger *harness.Ledger
}

func upstreamOver(protocol harness.Protocol, addr string) string {
	if protocol == harness.HTTP2 {
		return "h2c://" + addr
	}
	return addr
}

func startRig(t testing.TB, protocol harness.Protocol, config harness.Config, ledger *harness.Ledger) rig {
	p := harness.Start(t, config)
	return rig{p, p.NewClient(protocol), ledger}
}

// eachRig runs a test over each protocol, with these settings in the directive.
func eachRig(t *testing.T, settings string, test func(*testing.T, rig)) {
	eachRigAt(t, func(upstream string) string { return harness.Directive(settings) + "reverse_proxy " + upstream }, test)
}

// eachRigAt runs a test over each protocol, on the site that is made for the ledger.
func eachRigAt(t *testing.T, site func(upstream string) string, test func(*testing.T, rig)) {
	t.Parallel()
	harness.EachProtocol(t, func(t *testing.T, protocol harness.Protocol) {
		ledger := harness.StartLedger(t, nil)
		config := harness.Config{Site: site(upstreamOver(protocol, ledger.Addr))}
		test(t, startRig(t, protocol, config, ledger))
	})
}

func (r rig) pay(key string, headers ...string) harness.Reply {
	return r.Client.Post(key, debitBody, headers...)
}

// payLater pays in the background.
func (r rig) payLater(key string) <-chan harness.Reply {
	reply := make(chan harness.Reply, 1)
	go func() { reply <- r.pay(key) }()
	return reply
}

// payAndHangUp leaves as soon as the ledger has the request.
func (r rig) payAndHangUp(t testing.TB, key string) {
	t.Helper()
	ctx, hangUp := context.WithCancel(t.Context())
	var client sync.WaitGroup
	client.Go(func() { r.Client.Do(r.Client.Request(http.MethodPost, "/pay", key, debitBody).WithContext(ctx)) })
	r.awaitExecution(t, key)
	hangUp()
	client.Wait()
}

// hold makes the ledger keep its answers back until release is called.
func (r rig) hold(t testing.TB, status int, body string) (release func()) {
	answer, release := harness.Hold(t, harness.Respond(status, body))
	r.ledger.Answer(answer)
	return release
}

func (r rig) awaitExecution(t testing.TB, key string) {
	t.Helper()
	harness.Eventually(t, "the ledger has "+key, func() bool { return r.ledger.Executions(key) > 0 })
}

func (r rig) wantExecutions(t testing.TB, key string, want int) {
	t.Helper()
	if got := r.ledger.Executions(key); got != want {
		t.Fatalf("the ledger executed %q %d times, want %d", key, got, want)
	}
}

// wantHeld fails unless the key ran once, is unknown for this cause, and is not sent again.
func (r rig) wantHeld(t testing.TB, key, body, cause string) {
	t.Helper()
	if record := r.AwaitState(key, "unknown"); record.Cause != cause {
		t.Errorf("the cause for %q is %q, want %q", key, record.Cause, cause)
	}
	wantOutcomeUnknown(t, r.Client.Post(key, body))
	r.wantExecutions(t, key, 1)
}

func wantOutcomeUnknown(t testing.TB, reply harness.Reply) {
	t.Helper()
	wantStateHeader(t, reply.WantProblem(t, http.StatusGatewayTimeout, "OUTCOME_UNKNOWN"), "unknown")
}

func wantStateHeader(t testing.TB, reply harness.Reply, state string) {
	t.Helper()
	if reply.State() != state {
		t.Fatalf("want the state %q, got %v", state, reply)
	}
}

// dieUnanswered closes the connection, or over HTTP/2 resets the stream.
func dieUnanswered(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func dieInBody(w http.ResponseWriter, _ *http.Request) {
	_, _ = w.Write([]byte(`{"entry":`))
	_ = http.NewResponseController(w).Flush()
	panic(http.ErrAbortHandler)
}

func echoRequestBody(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }
