package integration

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
)

// streamedRequest has a body of the declared length, or of none if that is -1.
func streamedRequest(client *harness.Client, method, key string, body io.Reader, declared int64) *http.Request {
	request := client.Request(method, "/pay", key, "")
	request.Body, request.GetBody, request.ContentLength = io.NopCloser(body), nil, declared
	return request
}

func (r rig) postChunked(key, body string) harness.Reply {
	return r.Client.Do(streamedRequest(r.Client, http.MethodPost, key, strings.NewReader(body), -1))
}

func TestBodyIsTheSameHoweverItIsFramed(t *testing.T) {
	eachRig(t, "", func(t *testing.T, r rig) {
		r.ledger.Answer(func(w http.ResponseWriter, request *http.Request) {
			wantHeaderValues(t, request.Header, "Expect")
			_, _ = io.Copy(w, request.Body)
		})
		// The sizes lie around the one at which a body goes to disk.
		for _, size := range []int{0, 1, 64 << 10, 64<<10 + 1, 64<<10 + 2, 1 << 20} {
			key, body := fmt.Sprint(size), strings.Repeat("0123456", size)[:size]
			first := r.postChunked(key, body).WantFirst(t, http.StatusOK)
			if first.Body != body {
				t.Fatalf("the backend got %d other bytes for a body of %d", len(first.Body), size)
			}
			r.Client.Post(key, body).WantReplayOf(t, first)
			r.postChunked(key, body+"!").WantProblem(t, http.StatusUnprocessableEntity, "CONFLICT")
		}
		first := r.pay("expect", "Expect", "100-continue").WantFirst(t, http.StatusOK)
		r.pay("expect").WantReplayOf(t, first)
	})
}

func TestBodyOverALimitIsRefused(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]string{
		"max_request_body": harness.Directive("max_request_body 1000"),
		"request_body":     "request_body {\nmax_size 1000\n}\n" + harness.Directive(""),
	} {
		t.Run(name, func(t *testing.T) {
			eachRigAt(t, func(upstream string) string { return limit + "reverse_proxy " + upstream }, func(t *testing.T, r rig) {
				fits := strings.Repeat("x", 1000)
				// request_body refuses a declared length by itself, before the directive.
				if sized := r.Client.Post("k", fits+"x"); sized.Status != http.StatusRequestEntityTooLarge {
					t.Errorf("a declared length over the limit got %v", sized)
				}
				wantProblemShape(t, r.postChunked("k", fits+"x"), http.StatusRequestEntityTooLarge, "REQUEST_TOO_LARGE", false)
				first := r.postChunked("k", fits).WantFirst(t, http.StatusCreated)
				r.Client.Post("k", fits).WantReplayOf(t, first)
				r.ledger.WantTotal(t, 1)
			})
		})
	}
}

func TestClientThatAsksFirstIsSparedAnOversizedUpload(t *testing.T) {
	t.Parallel()
	p := harness.Start(t, harness.Before(harness.StartLedger(t, nil), "max_request_body 1000"))
	for length, want := range map[int]string{1000: "HTTP/1.1 100 ", 1001: "HTTP/1.1 413 "} {
		conn, err := net.Dial("tcp", p.Addr)
		if err != nil {
			t.Fatal(err)
		}
		_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
		_, _ = fmt.Fprintf(conn, "POST /pay HTTP/1.1\r\nHost: %s\r\nAuthorization: a\r\nIdempotency-Key: k\r\n"+
			"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n", p.Addr, length)
		if line, err := bufio.NewReader(conn).ReadString('\n'); !strings.HasPrefix(line, want) {
			t.Errorf("%d bytes: got %q (error: %v), want %q", length, line, err, want)
		}
		_ = conn.Close()
	}
}

func TestBrokenUploadClaimsNothing(t *testing.T) {
	site := func(upstream string) string { return "log\n" + harness.Directive("") + "reverse_proxy " + upstream }
	eachRigAt(t, site, func(t *testing.T, r rig) {
		for _, declared := range []int64{-1, 1 << 20} {
			key := fmt.Sprint("upload-of-", declared)
			half := io.MultiReader(strings.NewReader(strings.Repeat("x", 512<<10)), iotest.ErrReader(errors.New("unplugged")))
			r.Client.Do(streamedRequest(r.Client, http.MethodPost, key, half, declared))
			if report := loggedReportOf(t, r.Proxy, key); report.Code != "IDEMPOTENCY_KEY_INVALID" {
				t.Errorf("half a body was logged as %+v", report)
			}
			r.pay(key).WantFirst(t, http.StatusCreated)
		}
		r.ledger.WantTotal(t, 2)
	})
}

func TestKeylessRequestIsNotBuffered(t *testing.T) {
	t.Parallel()
	harness.EachProtocol(t, func(t *testing.T, protocol harness.Protocol) {
		// The client ends its upload only when the backend has seen the start.
		seen := make(chan struct{}, 1)
		backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			_, _ = io.CopyN(io.Discard, request.Body, 1)
			seen <- struct{}{}
			rest, _ := io.Copy(io.Discard, request.Body)
			_, _ = fmt.Fprint(w, 1+rest)
		}))
		t.Cleanup(backend.Close)
		site := harness.Directive("missing_key pass\nmax_request_body 1MiB") + "reverse_proxy " + backend.URL
		p := startRig(t, protocol, harness.Config{Site: site}, nil)
		for _, method := range []string{http.MethodPost, http.MethodPut} {
			body, upload := io.Pipe()
			reply := make(chan harness.Reply, 1)
			go func() { reply <- p.Client.Do(streamedRequest(p.Client, method, "", body, -1)) }()
			_, _ = upload.Write(make([]byte, 32<<10))
			harness.Eventually(t, "the backend sees the start", func() bool { return len(seen) == 1 })
			<-seen
			_, _ = upload.Write(make([]byte, 2<<20))
			_ = upload.Close()
			if got := (<-reply).WantFirst(t, http.StatusOK); got.Body != fmt.Sprint(32<<10+2<<20) {
				t.Errorf("the backend got %s bytes", got.Body)
			}
		}
	})
}
