package integration

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
)

func TestObserveConfirmsARecordWhoseDuplicateSucceeds(t *testing.T) {
	t.Parallel()
	ledger := harness.StartLedger(t, nil)
	r := startRig(t, harness.HTTP1, harness.Before(ledger, "observe"), ledger)
	successes := map[string]harness.Reply{}
	for state, status := range map[string]int{"rejected": http.StatusPaymentRequired, "unknown": http.StatusInternalServerError} {
		failOnce(ledger, harness.Respond(status, "{}"))
		r.pay(state).WantFirst(t, status)
		r.AwaitState(state, state)
		ledger.Answer(nil)
		successes[state] = r.pay(state).WantFirst(t, http.StatusCreated)
		r.AwaitState(state, "confirmed")
	}

	// The first request frees the key while its duplicate is still running.
	releaseFirst := r.hold(t, http.StatusTooManyRequests, "{}")
	first := r.payLater("freed")
	r.awaitExecution(t, "freed")
	r.AwaitState("freed", "pending")
	releaseDuplicate := r.hold(t, http.StatusCreated, "{}")
	duplicate := r.payLater("freed")
	harness.Eventually(t, "the duplicate arrives", func() bool { return ledger.Executions("freed") == 2 })
	releaseFirst()
	<-first
	r.AwaitState("freed", "")
	releaseDuplicate()
	successes["freed"] = <-duplicate
	r.AwaitState("freed", "confirmed")

	if err := r.Reload(harness.Before(ledger, "")); err != nil {
		t.Fatal(err)
	}
	for key, success := range successes {
		r.pay(key).WantReplayOf(t, success)
	}
}

func TestObserveDoubtsARejectionWhoseDuplicateMayHaveRun(t *testing.T) {
	t.Parallel()
	ledger := harness.StartLedger(t, nil)
	r := startRig(t, harness.HTTP1, harness.Before(ledger, "observe"), ledger)
	cases := map[string]struct {
		first     int
		duplicate http.HandlerFunc
		state     string
	}{
		"rejected, then an error":   {http.StatusPaymentRequired, harness.Respond(http.StatusInternalServerError, "{}"), "unknown"},
		"rejected, then no answer":  {http.StatusPaymentRequired, dieInBody, "unknown"},
		"rejected twice":            {http.StatusPaymentRequired, harness.Respond(http.StatusPaymentRequired, "{}"), "rejected"},
		"rejected, then not let in": {http.StatusPaymentRequired, harness.Respond(http.StatusTooManyRequests, "{}"), "rejected"},
		"confirmed, then an error":  {http.StatusCreated, harness.Respond(http.StatusInternalServerError, "{}"), "confirmed"},
	}
	for key, c := range cases {
		ledger.Answer(harness.Respond(c.first, "{}"))
		r.pay(key).WantFirst(t, c.first)
		harness.Eventually(t, key+" is settled", func() bool { return slices.Contains([]string{"confirmed", "rejected"}, r.Record(key).State) })
		ledger.Answer(c.duplicate)
		r.pay(key)
	}
	r.Stop() // This waits for the recording.
	if err := r.Run(harness.Before(ledger, "")); err != nil {
		t.Fatal(err)
	}
	for key, c := range cases {
		if retry := r.NewClient(harness.HTTP1).Post(key, debitBody); retry.State() != c.state || retry.Replayed() == (c.state == "unknown") {
			t.Errorf("%s: want %s, got %v", key, c.state, retry)
		}
	}
	if counts := r.Counts(); counts["unknown"] != 2 || counts["rejected"] != 2 {
		t.Errorf("the counts are %v", counts)
	}
}

func TestObserveHoldsAKeyWhoseDuplicateMayHaveRunBeforeTheFirstWasRefused(t *testing.T) {
	t.Parallel()
	ledger := harness.StartLedger(t, nil)
	r := startRig(t, harness.HTTP1, harness.Before(ledger, "observe"), ledger)
	for key, status := range map[string]int{"rejected": http.StatusPaymentRequired, "released": http.StatusTooManyRequests} {
		release := r.hold(t, status, "{}")
		first := r.payLater(key)
		r.awaitExecution(t, key)
		r.AwaitState(key, "pending")
		ledger.Answer(harness.Respond(http.StatusInternalServerError, "{}"))
		r.pay(key).WantFirst(t, http.StatusInternalServerError)
		release()
		(<-first).WantFirst(t, status)
		r.AwaitState(key, "unknown")
	}
}

func TestObserveCountsWhatEnforcementWouldHaveDone(t *testing.T) {
	t.Parallel()
	ledger := harness.StartLedger(t, nil)
	config := harness.Before(ledger, "observe\nwait 1m\nmissing_key pass\non_unknown resend")
	config.Site = "handle /metrics {\nmetrics\n}\n" + config.Site
	r := startRig(t, harness.HTTP1, config, ledger)

	r.pay("").WantFirst(t, http.StatusCreated)
	failOnce(ledger, harness.Respond(http.StatusInternalServerError, "{}"))
	r.pay("resent")
	r.AwaitState("resent", "unknown")
	r.pay("resent").WantFirst(t, http.StatusCreated)

	release := r.hold(t, http.StatusCreated, "{}")
	first := r.payLater("waits")
	r.awaitExecution(t, "waits")
	r.AwaitState("waits", "pending")
	ledger.Answer(nil)
	r.pay("waits").WantFirst(t, http.StatusCreated)
	release()
	<-first

	var metrics string
	for decision, count := range map[string]int{"forwarded": 2, "passed": 1, "resent": 1, "replayed": 1} {
		line := fmt.Sprintf("caddy_idempotency_requests_total{decision=%q,namespace=\"default\"} %d\n", decision, count)
		harness.Eventually(t, "the metrics have "+line, func() bool {
			metrics = r.Client.Do(r.Client.Request(http.MethodGet, "/metrics", "", "")).Body
			return strings.Contains(metrics, line)
		})
	}
	if strings.Contains(metrics, `decision="in_progress",namespace="default"} 1`) {
		t.Error("a duplicate that would have waited for its replay is counted as refused")
	}
}

func TestObserveCountsADuplicateAsTheLastTransmission(t *testing.T) {
	t.Parallel()
	d := openDesk(t, "observe")
	for key, first := range map[string]string{"same": "503", "changed": "503", "corrected": "422"} {
		d.Client.Post(key, first)
	}
	d.Client.Post("not again", "503")
	awaitCount(t, d.Proxy, "unknown", 3)
	d.AwaitState("corrected", "rejected")
	d.Client.Post("proof", "201")
	d.AwaitState("proof", "confirmed")

	// The statement is taken here.
	for key, second := range map[string]string{"same": "503", "changed": "504", "corrected": "504"} {
		d.Client.Post(key, second)
	}
	d.Stop() // This waits for the recording.
	d.MustRun(harness.Before(d.backend, ""))
	d.match("ref\nproof\n", "--apply", "--release-absent", "--actor", "ana", "--reason", "March").succeeds(t, "1 released")
	if held := d.Records("state=unknown&cause=status"); len(held) != 3 || slices.ContainsFunc(held, func(r harness.Record) bool { return r.Key == "not again" }) {
		t.Errorf("the unknown records are %s", keysInOrder(held))
	}
}

func TestObserveKeepsTheRecordOfTheRequestThatMovedMoney(t *testing.T) {
	t.Parallel()
	d := openDesk(t, orderLabel+"observe\nlabel type {http.response.header.Content-Type}")
	for key, tries := range map[string][2]string{"corrected": {"422", "201"}, "paid later": {"503", "201"}, "may be paid": {"422", "504"}, "both": {"503", "504"}} {
		d.Client.Post(key, tries[0], "X-Order", "mistyped")
		harness.Eventually(t, "it has ended", func() bool { return d.Record(key).State != "pending" && d.Record(key).State != "" })
		d.Client.Post(key, tries[1], "X-Order", "right")
	}
	d.Stop()
	d.MustRun(harness.Before(d.backend, orderLabel))
	d.Client.Post("corrected", "422").WantProblem(t, 422, "CONFLICT")
	if retry := d.Client.Post("corrected", "201"); !retry.Replayed() || retry.Status != 201 {
		t.Errorf("got %v", retry)
	}
	wantOutcomeUnknown(t, d.Client.Post("paid later", "503"))
	if held := keysInOrder(d.Records("state=unknown&label=type:application/json")); held != "may be paid" {
		t.Errorf("these have the label of the later request's answer: %s", held)
	}
	if len(d.Records("label=order:mistyped")) != 0 || keysInOrder(d.Records("state=unknown&label=order:right")) != "may be paid" {
		t.Errorf("a look-up would ask about the wrong request: %+v", d.Records(""))
	}
}

func TestObserveRecordsAnotherRequestThatSucceedsBeforeTheFirstIsTurnedAway(t *testing.T) {
	r := plainRig(t, "observe")
	releaseFirst := r.hold(t, http.StatusTooManyRequests, "{}")
	first := r.payLater("k")
	r.awaitExecution(t, "k")
	r.AwaitState("k", "pending")
	r.ledger.Answer(nil)
	paid := r.Client.Post("k", "another request").WantFirst(t, http.StatusCreated)
	releaseFirst()
	<-first
	r.AwaitState("k", "confirmed")
	mustReload(t, r.Proxy, harness.Before(r.ledger, ""))
	r.Client.Post("k", "another request").WantReplayOf(t, paid)
}

func TestObserveLeavesTrueRecordsOfRelatedOperations(t *testing.T) {
	t.Parallel()
	ledger := harness.StartLedger(t, harness.Respond(404, "{}"))
	observing := walletSite(ledger, "")
	observing.Site = strings.ReplaceAll(observing.Site, "credential provider", "credential provider\nobserve")
	p := harness.Start(t, observing)
	operate(p, "rollback", "r1", "taken")
	operate(p, "rollback", "r2", "timed out")
	awaitCount(t, p, "cancelled", 2)
	ledger.Answer(nil)
	taken := operate(p, "bet", "taken", "")
	ledger.Answer(harness.Respond(504, "{}"))
	operate(p, "bet", "timed out", "")
	operate(p, "bet", "late", "")
	p.AwaitState("late", "unknown")
	ledger.Answer(harness.Respond(404, "{}"))
	if refused := operate(p, "rollback", "r3", "late"); refused.Status != 404 {
		t.Fatalf("got %v", refused)
	}

	p.Stop()
	p.MustRun(walletSite(ledger, ""))
	ledger.Answer(nil)
	if retry := operate(p, "bet", "taken", ""); !retry.Replayed() || retry.Body != taken.Body {
		t.Errorf("got %v", retry)
	}
	wantOutcomeUnknown(t, operate(p, "bet", "timed out", ""))
	operate(p, "rollback", "r3", "late").WantFirst(t, 201)
}
