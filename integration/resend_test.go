package integration

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
)

func TestResendSettlesOnlyWhatItCanKnow(t *testing.T) {
	t.Parallel()
	d := openDesk(t, "on_unknown resend\noutcome rejected 402\noutcome released 418")
	for status, want := range map[int]string{
		201: "confirmed", 402: "rejected", 409: "unknown", 404: "unknown", 429: "unknown", 418: "unknown", 503: "unknown",
	} {
		key := fmt.Sprint("k", status)
		d.backend.Answer(harness.Respond(500, "{}"))
		d.Client.Post(key, "").WantFirst(t, 500)
		d.backend.Answer(harness.Respond(status, `{"second":true}`))
		resent := d.Client.Post(key, "").WantFirst(t, status)
		if got := d.Record(key).State; got != want || resent.State() != want {
			t.Fatalf("a resend that got %d left the record %q, want %s: %v", status, got, want, resent)
		}
		if want != "unknown" {
			d.Client.Post(key, "").WantReplayOf(t, resent)
		}
		d.Client.Post(key, "another body").WantProblem(t, 422, "CONFLICT")
		if got := d.backend.Executions(key); got != 2 {
			t.Fatalf("%s was sent %d times, want 2", key, got)
		}
	}
}

func TestResendGoesOneAtATime(t *testing.T) {
	t.Parallel()
	d := openDesk(t, "on_unknown resend")
	before := d.spend(t, "k", 500)
	answer, release := harness.Hold(t, harness.Respond(201, "{}"))
	d.backend.Answer(answer)

	const retries = 10
	replies := make(chan harness.Reply, retries)
	for range retries {
		go func() { replies <- d.Client.Post("k", "500") }()
	}
	for range retries - 1 {
		(<-replies).WantProblem(t, http.StatusConflict, "IN_PROGRESS")
	}
	wantAdminReply(t, d.decide(before, "released", ""), 409)
	wantAdminReply(t, d.decide(d.Record("k"), "released", ""), 409, "running")
	release()
	(<-replies).WantFirst(t, 201)
	d.backend.WantTotal(t, 2)
}

func TestResendThatIsNeverSentReleasesNothing(t *testing.T) {
	t.Parallel()
	d := openDesk(t, "on_unknown resend")
	d.spend(t, "k", 500)
	d.backend.Stop()
	for range 2 { // the first may still find a kept connection
		d.Client.Post("k", "500").WantProblem(t, 504, "OUTCOME_UNKNOWN")
	}
	d.AwaitState("k", "unknown")
}

func TestResendCutByACrashStaysUnknown(t *testing.T) {
	t.Parallel()
	d := openDesk(t, "on_unknown resend\ntimeout 3s")
	d.spend(t, "k", 500)
	answer, _ := harness.Hold(t, harness.Respond(201, "{}"))
	d.backend.Answer(answer)
	go d.Client.Post("k", "500")
	harness.Eventually(t, "the resend arrives", func() bool { return d.backend.Total() == 2 })
	d.Restart()

	d.backend.Answer(harness.Respond(409, "{}"))
	harness.Eventually(t, "a retry is resent", func() bool { return d.Client.Post("k", "500").Code() == "" })
	if r := d.Record("k"); r.State != "unknown" {
		t.Fatalf("got %+v", r)
	}
}

func TestResendStopsAtMaxAge(t *testing.T) {
	t.Parallel()
	d := openDesk(t, "on_unknown resend 300ms")
	d.spend(t, "k", 500)
	harness.Eventually(t, "retries are held", func() bool {
		return d.Client.Post("k", "500").Code() == "IDEMPOTENCY_OUTCOME_UNKNOWN"
	})
	sent := d.backend.Total()
	d.Client.Post("k", "500").WantProblem(t, 504, "OUTCOME_UNKNOWN")
	d.backend.WantTotal(t, sent)
}
