package integration

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
)

// failOnce makes each key's first execution fail. All else gets a 201.
func failOnce(ledger *harness.Ledger, fail http.HandlerFunc) {
	ledger.Answer(func(w http.ResponseWriter, r *http.Request) {
		if key := r.Header.Get("Idempotency-Key"); key != "" && ledger.Executions(key) == 1 {
			fail(w, r)
			return
		}
		harness.Respond(http.StatusCreated, "{}")(w, r)
	})
}

// warmUp leaves an idle connection to the backend.
func warmUp(t *testing.T, p *harness.Proxy) {
	t.Helper()
	p.Client.Do(p.Client.Request(http.MethodGet, "/", "", "")).WantFirst(t, http.StatusCreated)
}

func TestStockCaddyExecutesABodilessKeyedPostTwice(t *testing.T) {
	t.Parallel()
	ledger := harness.StartLedger(t, nil)
	failOnce(ledger, dieUnanswered)
	r := startRig(t, harness.HTTP1, harness.Config{Site: "reverse_proxy " + ledger.Addr}, ledger)
	warmUp(t, r.Proxy)
	r.Client.Post("k", "").WantFirst(t, http.StatusCreated)
	r.wantExecutions(t, "k", 2)
}

// protectingPay leaves /stock without the directive, to show what Caddy does alone.
const protectingPay = "idempotency /pay {\ncredential {header.Authorization}\n}\n"

// wantTwiceWithoutAndOnceWith shows that a config sends twice, and that the directive stops it.
func (r rig) wantTwiceWithoutAndOnceWith(t *testing.T, body, cause string) {
	t.Helper()
	warmUp(t, r.Proxy)
	r.Client.Do(r.Client.Request(http.MethodPost, "/stock", "stock", body)).WantFirst(t, http.StatusCreated)
	r.wantExecutions(t, "stock", 2)
	for i := range 10 {
		key := fmt.Sprint("k", i)
		warmUp(t, r.Proxy)
		wantOutcomeUnknown(t, r.Client.Post(key, body))
		r.wantHeld(t, key, body, cause)
	}
}

func TestEveryWayToSendTwiceSendsOnce(t *testing.T) {
	t.Parallel()
	const (
		retryPosts = "lb_retries 3\nlb_retry_match {\nmethod POST\n}\n"
		onFailure  = "@failed status 500\nhandle_response @failed {\n%s\n}\n"
		broken     = "broken_connection"
		replaced   = "replaced_response"
	)
	proxy := func(settings string) string { return "reverse_proxy LEDGER {\n" + settings + "\n}" }
	answer500 := harness.Respond(http.StatusInternalServerError, "{}")
	for name, c := range map[string]struct {
		site, body string
		fail       http.HandlerFunc
		cause      string
	}{
		"lb_retry_match":           {proxy(retryPosts), "", dieUnanswered, broken},
		"lb_try_duration":          {proxy("to LEDGER\nlb_try_duration 1m\nlb_try_interval 1ms\nlb_retry_match method POST"), "", dieUnanswered, broken},
		"request_buffers":          {proxy(retryPosts + "request_buffers 1MiB"), debitBody, dieUnanswered, broken},
		"lb_retry_match on status": {proxy("lb_retries 3\nlb_retry_match `{rp.status_code} == 500`"), "", answer500, replaced},
		"handle_response":          {proxy(fmt.Sprintf(onFailure, "reverse_proxy LEDGER")), "", answer500, replaced},
		"handle_response as a GET": {proxy(fmt.Sprintf(onFailure, proxy("method GET"))), debitBody, answer500, replaced},
		"handle_response, FastCGI": {proxy(fmt.Sprintf(onFailure, "reverse_proxy FASTCGI {\ntransport fastcgi\n}")), "", answer500, replaced},
		"intercept":                {"handle {\nintercept {\n" + fmt.Sprintf(onFailure, "reverse_proxy LEDGER") + "}\nreverse_proxy LEDGER\n}", "", answer500, replaced},
		"handle_errors":            {"reverse_proxy LEDGER" + "\nhandle_errors {\n" + proxy("method GET") + "\n}", debitBody, dieUnanswered, broken},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			harness.EachProtocol(t, func(t *testing.T, protocol harness.Protocol) {
				ledger := harness.StartLedger(t, nil)
				failOnce(ledger, c.fail)
				site := strings.NewReplacer("LEDGER", upstreamOver(protocol, ledger.Addr), "FASTCGI", serveFastCGI(t, ledger).addr).Replace(c.site)
				startRig(t, protocol, harness.Config{Site: protectingPay + site}, ledger).wantTwiceWithoutAndOnceWith(t, c.body, c.cause)
			})
		})
	}
}

func TestReusedConnectionThatDiesSendsOnce(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]string{"plain": "", "lb_retries": "lb_retries 3", "request_buffers": "request_buffers 1MiB"} {
		for _, scheme := range []string{"http", "https"} {
			t.Run(name+" "+scheme, func(t *testing.T) {
				t.Parallel()
				ledger := harness.NewLedger(t, nil)
				failOnce(ledger, dieUnanswered)
				backend, transport := httptest.NewUnstartedServer(ledger), ""
				if scheme == "https" {
					backend.StartTLS()
					transport = "transport http {\ntls_insecure_skip_verify\n}"
				} else {
					backend.Start()
				}
				t.Cleanup(backend.Close)
				site := fmt.Sprintf("%sreverse_proxy %s {\n%s\n%s\n}", protectingPay, backend.URL, settings, transport)
				r := startRig(t, harness.HTTP1, harness.Config{Site: site}, ledger)
				r.wantTwiceWithoutAndOnceWith(t, "", "broken_connection")
				wantOutcomeUnknown(t, r.pay("with a body"))
				r.wantExecutions(t, "with a body", 1)
			})
		}
	}
}

func TestReplacedStatusSettlesNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		site   string
		status int
	}{
		"redirect":       {"reverse_proxy LEDGER {\n@failed status 500\nhandle_response @failed {\nredir * /sorry 302\n}\n}", 302},
		"replace_status": {"reverse_proxy LEDGER {\n@failed status 500\nreplace_status @failed 429\n}", 429},
		"copy_response":  {"reverse_proxy LEDGER {\n@failed status 500\nhandle_response @failed {\ncopy_response 402\n}\n}", 402},
		"intercept":      {"handle {\nintercept {\n@failed status 500\nhandle_response @failed {\nrespond ok 200\n}\n}\nreverse_proxy LEDGER\n}", 200},
	} {
		t.Run(name, func(t *testing.T) {
			site := func(upstream string) string {
				return harness.Directive("") + strings.ReplaceAll(c.site, "LEDGER", upstream)
			}
			eachRigAt(t, site, func(t *testing.T, r rig) {
				wantStateHeader(t, r.pay("untouched").WantFirst(t, http.StatusCreated), "confirmed")
				r.ledger.Answer(harness.Respond(http.StatusInternalServerError, "{}"))
				wantStateHeader(t, r.pay("k").WantFirst(t, c.status), "unknown")
				r.wantHeld(t, "k", debitBody, "replaced_response")
			})
		})
	}
}

func TestBufferingDoesNotHideACutBody(t *testing.T) {
	t.Parallel()
	for _, settings := range []string{"response_buffers 1MiB", "response_buffers unlimited", "flush_interval -1", "handle_response {\ncopy_response\n}"} {
		t.Run(strings.Join(strings.Fields(settings), " "), func(t *testing.T) {
			site := func(upstream string) string {
				return harness.Directive("") + "reverse_proxy " + upstream + " {\n" + settings + "\n}"
			}
			eachRigAt(t, site, func(t *testing.T, r rig) {
				for key, length := range map[string][]string{"chunked": nil, "sized": {"100"}} {
					r.ledger.Answer(func(w http.ResponseWriter, request *http.Request) {
						w.Header()["Content-Length"] = length
						dieInBody(w, request)
					})
					wantOutcomeUnknown(t, r.pay(key))
					r.wantHeld(t, key, debitBody, "cut_body")
				}
			})
		})
	}
}

func TestFailoverFromADeadUpstreamStillWorks(t *testing.T) {
	dead := harness.FreeAddr(t)
	site := func(upstream string) string {
		scheme, _, _ := strings.Cut(upstream, "127.")
		return harness.Directive("") + "reverse_proxy " + scheme + dead + " " + upstream + " {\nlb_policy round_robin\nlb_retries 2\n}"
	}
	eachRigAt(t, site, func(t *testing.T, r rig) {
		r.ledger.Answer(echoRequestBody)
		for i, body := range []string{"", "", debitBody, debitBody, strings.Repeat("x", 1<<20)} {
			key := fmt.Sprint("k", i)
			if reply := r.Client.Post(key, body).WantFirst(t, http.StatusOK); reply.Body != body {
				t.Errorf("the backend got %d bytes of %d", len(reply.Body), len(body))
			}
			r.wantExecutions(t, key, 1)
		}
	})
}

func TestDialErrorAfterASendDoesNotFreeTheKey(t *testing.T) {
	site := func(upstream string) string {
		return harness.Directive("") + "reverse_proxy " + upstream + " {\nlb_retries 2\nlb_retry_match method POST\n}"
	}
	eachRigAt(t, site, func(t *testing.T, r rig) {
		r.hold(t, http.StatusCreated, "{}")
		reply := r.payLater("k")
		r.awaitExecution(t, "k")
		r.ledger.Stop()
		wantOutcomeUnknown(t, <-reply)
		r.ledger.Start()
		r.wantHeld(t, "k", debitBody, "broken_connection")
	})
}
