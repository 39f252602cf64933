package integration

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
)

// receiver is a backend that notes each request.
type receiver struct {
	*harness.Ledger
	mu       sync.Mutex
	bodies   []string
	requests []*http.Request
	status   func(body string) int
}

func newReceiver(t testing.TB) *receiver {
	r := &receiver{}
	r.Ledger = harness.NewLedger(t, func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		r.mu.Lock()
		r.bodies, r.requests = append(r.bodies, string(body)), append(r.requests, request)
		decide, status := r.status, http.StatusOK
		r.mu.Unlock()
		if decide != nil {
			status = decide(string(body))
		}
		harness.Respond(status, `{"got":`+string(body)+`}`)(w, request)
	})
	return r
}

func (r *receiver) answerWith(status func(body string) int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status = status
}

func (r *receiver) received() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.bodies)
}

func (r *receiver) inbox(settings, inboxSettings string) harness.Config {
	return harness.Config{Site: fmt.Sprintf("idempotency {\ncredential sender\n%s\ninbox {\ndeliver {\nreverse_proxy %s\n}\n%s\n}\n}\nrespond behind 418",
		settings, r.Addr, inboxSettings)}
}

func startInbox(t *testing.T, settings, inboxSettings string) (*harness.Proxy, *receiver) {
	t.Parallel()
	r := newReceiver(t)
	r.Start()
	return harness.Start(t, r.inbox(settings, inboxSettings)), r
}

func notify(p *harness.Proxy, body string, headers ...string) harness.Reply {
	return p.Client.Post("", body, append([]string{"Content-Type", "application/json"}, headers...)...)
}

func awaitCount(t testing.TB, p *harness.Proxy, state string, count int) {
	t.Helper()
	harness.Eventually(t, fmt.Sprint(count, " records are ", state), func() bool { return p.Counts()[state] == count })
}

func settleAs(t testing.TB, p *harness.Proxy, key, outcome string) {
	t.Helper()
	harness.Eventually(t, key+" is "+outcome, func() bool { // a delivery may come between reading the version and deciding
		return desk{Proxy: p}.decide(p.Record(key), outcome, "").Status == http.StatusOK
	})
}

const keyedByID = "key {body.json.id}"

func TestAnAcknowledgedEventOutlastsAnOutageAndAKill(t *testing.T) {
	t.Parallel()
	r := newReceiver(t)
	p := harness.Start(t, r.inbox(keyedByID, `ack 202 text/plain "[accepted]"`))
	request := p.Client.Request(http.MethodPost, "/hooks/a%2Fb?x=1&y=%20", "", `{"id":"e1"}`, "Cookie", "session=s3cret", "X-Signature", "abc")
	first := p.Client.Do(request).WantFirst(t, 202)
	if first.Body != "[accepted]" || first.State() != "queued" {
		t.Fatalf("got %v", first)
	}
	p.Client.Do(p.Client.Request(http.MethodPost, "/hooks/a%2Fb?x=1&y=%20", "", `{"id":"e1"}`)).WantReplayOf(t, first)
	harness.Eventually(t, "the failure shows", func() bool {
		return strings.Contains(p.Admin(http.MethodGet, "/idempotency/records/"+p.Record("e1").ID, "").Body, "could not be reached")
	})
	p.Stop()
	p.Restart()
	r.Start()
	p.AwaitState("e1", "confirmed")
	p.Restart()
	p.Client.Do(p.Client.Request(http.MethodPost, "/hooks/a%2Fb?x=1&y=%20", "", `{"id":"e1"}`)).WantReplayOf(t, first)

	r.WantTotal(t, 1)
	got := r.requests[0]
	if got.RequestURI != "/hooks/a%2Fb?x=1&y=%20" || got.Host != p.Addr || r.bodies[0] != `{"id":"e1"}` ||
		got.Header.Get("X-Signature") != "abc" || got.Header.Get("Idempotency-Key") != "e1" {
		t.Errorf("the receiver got %+v", got)
	}
	wantNoneOfWords(t, fmt.Sprint(got.Header), "s3cret", harness.Token)
}

func TestWhatEachAnswerDoesToAnEvent(t *testing.T) {
	p, r := startInbox(t, keyedByID+"\noutcome rejected 410", "")
	statuses := map[string]int{`{"id":"busy"}`: 429, `{"id":"lost"}`: 404, `{"id":"gone"}`: 410}
	r.answerWith(func(body string) int { return statuses[body] })
	for body := range statuses {
		notify(p, body).WantFirst(t, 200)
	}
	p.AwaitState("lost", "unknown")
	p.AwaitState("gone", "rejected")
	harness.Eventually(t, "the busy event is tried again", func() bool { return r.Executions("busy") > 1 })
	r.answerWith(nil)
	p.AwaitState("busy", "confirmed")
	for body := range statuses {
		if again := notify(p, body); again.Status != 200 || !again.Replayed() {
			t.Errorf("a redelivery of %s got %v", body, again)
		}
	}
	notify(p, `{"id":"lost","amount":2}`).WantProblem(t, 422, "CONFLICT")
	if got := r.Executions("lost"); got != 1 {
		t.Fatalf("an unknown event was sent %d times", got)
	}
	settleAs(t, p, "lost", "released")
	p.AwaitState("lost", "confirmed")
}

func TestResendSendsAnUnknownEventByItself(t *testing.T) {
	p, r := startInbox(t, keyedByID+"\non_unknown resend", "")
	r.answerWith(func(string) int { return map[bool]int{true: 200, false: 500}[r.Total() > 2] })
	notify(p, `{"id":"e"}`)
	p.AwaitState("e", "confirmed")
	r.WantTotal(t, 3)
}

func TestAFailingReceiverGetsOneEventAtATime(t *testing.T) {
	t.Parallel()
	r := newReceiver(t)
	p := harness.Start(t, r.inbox(keyedByID, "concurrency 4"))
	for i := range 100 {
		notify(p, fmt.Sprintf(`{"id":"e%d"}`, i)).WantFirst(t, 200)
	}
	r.answerWith(func(string) int { return 500 })
	r.Start()
	harness.Eventually(t, "two events are tried", func() bool { return r.Total() >= 2 })
	r.answerWith(nil)
	awaitCount(t, p, "queued", 0)
	awaitCount(t, p, "pending", 0)
	if counts := p.Counts(); counts["unknown"] > 10 || counts["unknown"]+counts["confirmed"] != 100 || r.Total() != 100 {
		t.Errorf("got %v after %d deliveries", counts, r.Total())
	}
}

func TestARegroupedBatchCreditsEachElementOnce(t *testing.T) {
	p, r := startInbox(t, "key {item.id} {digest.item.refunds}", "each json.pix\norder_by sender-{header.X-Account}")
	deliver := func(elements string) harness.Reply {
		return notify(p, `{"v":1, "pix":[`+elements+`]}`, "X-Account", "1", "Webhook-Id", "batch")
	}
	const a, b, c, refund = `{"id":"A"}`, `{"id":"B"}`, `{"id":"C"}`, `{"id":"A","refunds":[1]}`
	first := deliver(a).WantFirst(t, 200)
	deliver(c+`, { "id": "A" }`).WantFirst(t, 200)
	deliver(a+","+c).WantReplayOf(t, first)
	deliver("").WantFirst(t, 200)
	wantAllWords(t, deliver(b+","+b+`,{"id":"A","amount":9},`+refund).WantProblem(t, 422, "CONFLICT").Body, "index 2")
	wantAllWords(t, deliver(`{"id":"D"},{}`).WantProblem(t, 400, "KEY_MISSING").Body, "index 1")
	deliver(strings.Repeat(a+",", 4000)+a).WantProblem(t, 413, "REQUEST_TOO_LARGE")
	awaitCount(t, p, "confirmed", 5)

	var want []string
	for _, element := range []string{a, c, b, refund, `{"id":"D"}`} {
		want = append(want, `{"v":1, "pix":[`+element+`]}`)
	}
	if got := r.received(); !slices.Equal(got, want) {
		t.Errorf("the receiver got %q", got)
	}
	ids := map[string]bool{}
	for _, request := range r.requests {
		ids[request.Header.Get("Webhook-Id")] = true
	}
	if len(ids) != len(want) {
		t.Errorf("the elements have the ids %v", ids)
	}
}

func TestTheLargestBatchIsStoredInOneCommit(t *testing.T) {
	t.Parallel()
	r := newReceiver(t)
	p := harness.Start(t, r.inbox("key {item.id}\nlabel payer {item.payer}\nunique_keys", "each json\norder_by {item.payer}"))
	elements := make([]string, 4000)
	for i := range elements {
		elements[i] = fmt.Sprintf(`{"id":"%d","payer":"%d"}`, i, i%1500)
	}
	notify(p, "["+strings.Join(elements, ",")+"]").WantFirst(t, 200)
	p.Stop()
	p.Restart()
	if counts := p.Counts(); counts["queued"]+counts["pending"] != len(elements) {
		t.Errorf("got %v", counts)
	}
}

func TestAnUnknownEventHoldsBackOnlyItsOwnLine(t *testing.T) {
	p, r := startInbox(t, keyedByID, "order_by {body.json.account}")
	r.answerWith(func(body string) int { return map[bool]int{true: 500, false: 200}[strings.Contains(body, "a1")] })
	for _, id := range []string{"a1", "a2", "b1", "a3", "a4", "b2"} {
		notify(p, fmt.Sprintf(`{"id":%q,"account":%q}`, id, id[:1])).WantFirst(t, 200)
	}
	p.AwaitState("b2", "confirmed")
	p.AwaitState("a1", "unknown")
	r.WantTotal(t, 3)
	settleAs(t, p, "a3", "rejected")
	settleAs(t, p, "a1", "confirmed")
	p.AwaitState("a4", "confirmed")
	if got := r.received()[3:]; len(got) != 2 || !strings.Contains(got[0], "a2") {
		t.Errorf("the rest arrived as %q", got)
	}
}

func TestAckBackendGivesTheLedgersAnswerOrSaysToRetry(t *testing.T) {
	p, r := startInbox(t, keyedByID+"\nwait 2s", "ack backend")
	harness.Eventually(t, "a quick answer is given", func() bool { return notify(p, fmt.Sprintf(`{"id":"%d"}`, r.Total())).Status == 200 })
	r.answerWith(func(string) int { return 429 })
	notify(p, `{"id":"win"}`).WantProblem(t, 409, "IN_PROGRESS")
	r.answerWith(nil)
	p.AwaitState("win", "confirmed")
	if retry := notify(p, `{"id":"win"}`); !retry.Replayed() || retry.Body != `{"got":{"id":"win"}}` {
		t.Errorf("got %v", retry)
	}
}

func TestAReloadOrAStopDuringDeliveriesMakesNoUnknown(t *testing.T) {
	p, r := startInbox(t, keyedByID, "")
	for i, interrupt := range []func(){func() { mustReload(t, p, r.inbox(keyedByID, "concurrency 2")) }, p.Stop} {
		proceed := make(chan struct{})
		r.answerWith(func(string) int { <-proceed; return 200 })
		notify(p, fmt.Sprintf(`{"id":"e%d"}`, i))
		harness.Eventually(t, "the delivery begins", func() bool { return r.Total() == i+1 })
		var interrupting sync.WaitGroup
		if i == 0 {
			interrupt()
		} else {
			interrupting.Go(interrupt)
			harness.Eventually(t, "the stop begins", func() bool { return strings.Contains(p.Log(), "shutting down") })
		}
		close(proceed)
		interrupting.Wait()
	}
	p.Restart()
	awaitCount(t, p, "confirmed", 2)
	r.WantTotal(t, 2)
}

func TestNodesShareTheQueue(t *testing.T) {
	t.Parallel()
	r := newReceiver(t)
	r.Start()
	a, b := twoNodes(t, r.inbox(keyedByID, "order_by {body.json.line}"))
	var senders sync.WaitGroup
	for line := range 8 {
		senders.Go(func() {
			for i := range 20 {
				if reply := notify([]*harness.Proxy{a, b}[i%2], fmt.Sprintf(`{"line":%d,"id":"%[1]d-%02d"}`, line, i)); reply.Status != 200 {
					t.Error(reply)
				}
			}
		})
	}
	senders.Wait()
	awaitCount(t, a, "confirmed", 160)
	r.WantTotal(t, 160)
	last := map[string]string{}
	for _, body := range r.received() {
		if line := body[:9]; body < last[line] {
			t.Errorf("%s came after %s", body, last[line])
		} else {
			last[line] = body
		}
	}
}

func TestOnlyAStoredEventGetsA200(t *testing.T) {
	t.Parallel()
	r := newReceiver(t)
	r.Start()
	config := r.inbox("key {item.id}\nnamespace hooks", "each json")
	config.Site = "idempotency {\ncredential c\nmissing_key pass\n}\nhandle {\n" + strings.TrimSuffix(config.Site, "respond behind 418") + "}"
	p := harness.Start(t, config)
	send := func(method, target, body string) harness.Reply {
		return p.Client.Do(p.Client.Request(method, target, "", body, "Content-Type", "application/json"))
	}
	send(http.MethodPut, "/", "["+strings.Repeat(`{"id":1},`, 4000)+`{"id":1}]`).WantProblem(t, 413, "REQUEST_TOO_LARGE")
	send(http.MethodPut, "/", "{}").WantFirst(t, 404)
	send(http.MethodGet, "/", "").WantFirst(t, 404)

	first := p.Client.Post("a key that the outer directive would take", `[{"id":"A"}]`).WantFirst(t, 200)
	p.AwaitState("A", "confirmed")
	send(http.MethodPost, "/again?try=2", `[{"id":"A"}]`).WantReplayOf(t, first)
}

func TestALineOutlastsARenamedNamespace(t *testing.T) {
	p, r := startInbox(t, keyedByID+"\nnamespace old", "order_by all")
	r.answerWith(func(string) int { return 500 })
	notify(p, `{"id":"1"}`)
	p.AwaitState("1", "unknown")
	r.answerWith(nil)
	notify(p, `{"id":"2"}`)
	mustReload(t, p, r.inbox(after(keyedByID+"\nnamespace new", "namespace old"), "order_by all"))
	notify(p, `{"id":"3"}`).WantFirst(t, 200)
	settleAs(t, p, "1", "released")
	p.AwaitState("3", "confirmed")
	if got := strings.Join(r.received(), ""); got != `{"id":"1"}{"id":"1"}{"id":"2"}{"id":"3"}` {
		t.Errorf("the receiver got %s", got)
	}
}

func TestReleasingAnEventWhoseRequestIsGoneNeedsForce(t *testing.T) {
	t.Parallel()
	p := harness.Start(t, newReceiver(t).inbox(keyedByID+"\nkeep_response off", ""))
	notify(p, `{"id":"e"}`)
	settleAs(t, p, "e", "rejected")
	wantAdminReply(t, desk{Proxy: p}.decide(p.Record("e"), "released", ""), http.StatusConflict, "no longer stored")
}

func TestALabelOfAnEarlierDeliverysAnswerGoesWithTheNext(t *testing.T) {
	p, r := startInbox(t, "label job {http.response.header.X-Job}\nlabel order {header.X-Order}", "")
	r.Answer(func(w http.ResponseWriter, _ *http.Request) {
		r.Answer(harness.Respond(http.StatusBadGateway, "{}"))
		w.Header().Set("X-Job", "first")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	p.Client.Post("e", "1", "X-Order", "7")
	p.AwaitState("e", "unknown")
	if len(p.Records("label=job:first")) != 0 || len(p.Records("label=order:7")) != 1 {
		t.Errorf("a look-up would ask about the first delivery: %+v", p.Record("e"))
	}
}

func TestAStoredRequestIsShownWithoutTheSecretsInItsQuery(t *testing.T) {
	r := startReceiver(t, http.StatusOK)
	config := r.inbox("", "")
	config.Site = strings.Replace(config.Site, "credential sender", "credential {query.from}", 1)
	d := desk{Proxy: harness.Start(t, config)}
	postTo(d.Proxy, "/hooks?from=s3cret&type=paid&access_token=s3cret", "e")
	d.cli("show", d.Record("e").ID).succeeds(t, "/hooks?from=[hidden]&type=paid&access_token=[hidden]")
}

func TestBatchesPastTheMemoryBudgetWaitTheirTurn(t *testing.T) {
	t.Parallel()
	p := harness.Start(t, newReceiver(t).inbox("key {item.id}", "each json.events"))
	var senders sync.WaitGroup
	for sender := range 6 {
		senders.Go(func() {
			batch := fmt.Sprintf(`{"note":%q,"events":[{"id":"%[2]d-1"},{"id":"%[2]d-2"}]}`, strings.Repeat("x", 7<<20), sender)
			if reply := notify(p, batch); reply.Status != http.StatusOK {
				t.Errorf("got %v", reply)
			}
		})
	}
	senders.Wait()
	if counts := p.Counts(); counts["queued"]+counts["pending"] != 12 {
		t.Errorf("got %v", counts)
	}
}
