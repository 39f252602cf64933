package integration

import (
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
)

func listenUDP(t *testing.T) net.PacketConn {
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = socket.Close() })
	return socket
}

func overHTTP3(socket net.PacketConn, settings string) string {
	return "reverse_proxy " + socket.LocalAddr().String() + " {\n" + settings + "\ntransport http {\nversions 3\ntls_insecure_skip_verify\n}\n}"
}

// quic-go sends a bodiless request again when the backend claims to have rejected it.
func TestHTTP3StreamThatIsRejectedAfterExecutingSendsOnce(t *testing.T) {
	t.Parallel()
	ledger := harness.NewLedger(t, func(w http.ResponseWriter, _ *http.Request) {
		w.(http3.HTTPStreamer).HTTPStream().CancelWrite(quic.StreamErrorCode(http3.ErrCodeRequestRejected))
	})
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	socket, backend := listenUDP(t), &http3.Server{Handler: ledger, TLSConfig: certified.TLS}
	go func() { _ = backend.Serve(socket) }()
	t.Cleanup(func() { _ = backend.Close() })

	site := harness.Directive("") + overHTTP3(socket, "lb_retries 3\nlb_retry_match method POST")
	r := startRig(t, harness.HTTP1, harness.Config{Site: site}, ledger)
	r.Client.Post("k", "").WantProblem(t, http.StatusGatewayTimeout, "OUTCOME_UNKNOWN")
	r.wantExecutions(t, "k", 1)
}

// Requests share one HTTP/3 dial, which ends with the one that began it. For
// the others, reverse_proxy then writes 499 and returns no error.
func TestADialThatAnotherRequestCancelsIsNoAnswer(t *testing.T) {
	t.Parallel()
	silent := listenUDP(t)
	p := harness.Start(t, harness.Config{Site: "idempotency /hasty {\ncredential {header.Authorization}\nnamespace hasty\ntimeout 1s\n}\n" +
		"idempotency /pay {\ncredential {header.Authorization}\nnamespace patient\n}\n" + overHTTP3(silent, "")})
	go func() {
		p.Client.Do(p.Client.Request(http.MethodPost, "/hasty", "first", debitBody))
		_ = silent.SetReadDeadline(time.Now()) // on a stalled machine it may never dial
	}()
	_, _, _ = silent.ReadFrom(make([]byte, 1)) // until its dial has begun

	p.Client.Post("second", debitBody).WantProblem(t, http.StatusBadGateway, "NOT_FORWARDED")
	if records := p.Records("key=second"); len(records) > 0 {
		t.Errorf("the key is not free: %+v", records)
	}
}
