package integration

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
)

// refuseAfterExecuting speaks HTTP/2 to bodiless requests. It executes a keyed
// one and then claims to have refused it, which makes a transport send it again.
// The key "bystander" is answered only after a request for /release.
func refuseAfterExecuting(conn net.Conn, ledger *harness.Ledger) {
	defer func() { _ = conn.Close() }()
	_, _ = io.CopyN(io.Discard, conn, int64(len(http2.ClientPreface)))
	framer := http2.NewFramer(conn, conn)
	framer.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	_ = framer.WriteSettings()
	created := func(stream uint32) {
		status := []byte("\x08\x03201") // a literal value for the static table's :status
		_ = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: status, EndHeaders: true, EndStream: true})
	}
	var bystander uint32
	for {
		frame, err := framer.ReadFrame()
		if err != nil {
			return
		}
		if settings, ok := frame.(*http2.SettingsFrame); ok && !settings.IsAck() {
			_ = framer.WriteSettingsAck()
		}
		head, ok := frame.(*http2.MetaHeadersFrame)
		if !ok {
			continue
		}
		request := httptest.NewRequest(http.MethodPost, "/", nil)
		for _, field := range head.RegularFields() {
			request.Header.Add(field.Name, field.Value)
		}
		ledger.ServeHTTP(httptest.NewRecorder(), request)
		switch key := request.Header.Get("Idempotency-Key"); {
		case key == "bystander":
			bystander = head.StreamID
		case key != "" && ledger.Executions(key) == 1:
			_ = framer.WriteRSTStream(head.StreamID, http2.ErrCodeRefusedStream)
		case head.PseudoValue("path") == "/release" && bystander != 0:
			created(bystander)
			fallthrough
		default:
			created(head.StreamID)
		}
	}
}

func TestBlockedHTTP2ResendSparesOtherStreams(t *testing.T) {
	t.Parallel()
	for _, scheme := range []string{"h2c", "https"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			ledger := harness.NewLedger(t, nil)
			backend, settings := httptest.NewUnstartedServer(nil), ""
			t.Cleanup(backend.Close)
			if scheme == "h2c" {
				go func() {
					for conn, err := backend.Listener.Accept(); err == nil; conn, err = backend.Listener.Accept() {
						go refuseAfterExecuting(conn, ledger)
					}
				}()
			} else {
				backend.EnableHTTP2, settings = true, "transport http {\ntls_insecure_skip_verify\n}"
				backend.Config.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){
					"h2": func(_ *http.Server, conn *tls.Conn, _ http.Handler) { refuseAfterExecuting(conn, ledger) },
				}
				backend.StartTLS()
			}
			site := protectingPay + "reverse_proxy " + scheme + "://" + backend.Listener.Addr().String() + " {\n" + settings + "\n}"
			r := startRig(t, harness.HTTP1, harness.Config{Site: site}, ledger)

			bystander := make(chan harness.Reply, 1)
			go func() { bystander <- r.Client.Post("bystander", "") }()
			r.awaitExecution(t, "bystander")
			r.wantTwiceWithoutAndOnceWith(t, "", "broken_connection")
			r.Client.Do(r.Client.Request(http.MethodGet, "/release", "", "")).WantFirst(t, http.StatusCreated)
			wantStateHeader(t, (<-bystander).WantFirst(t, http.StatusCreated), "confirmed")
		})
	}
}

func TestTLSHTTP2ConnectionThatDiesSendsOnce(t *testing.T) {
	t.Parallel()
	ledger := harness.NewLedger(t, nil)
	backend := httptest.NewUnstartedServer(ledger)
	backend.EnableHTTP2 = true
	backend.StartTLS()
	t.Cleanup(backend.Close)
	failOnce(ledger, func(_ http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor != 2 {
			t.Errorf("the backend was called over %s", r.Proto)
		}
		backend.CloseClientConnections()
	})
	site := protectingPay + "reverse_proxy " + backend.URL +
		" {\nlb_retries 3\nlb_retry_match method POST\ntransport http {\ntls_insecure_skip_verify\n}\n}"
	startRig(t, harness.HTTP1, harness.Config{Site: site}, ledger).wantTwiceWithoutAndOnceWith(t, "", "broken_connection")
}
