package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
)

func TestADryRunRecordsARequestPastTheQuota(t *testing.T) {
	r := plainRig(t, "observe\nquota 1MiB")
	r.ledger.Answer(harness.Respond(201, `"`+strings.Repeat("x", 1100<<10)+`"`))
	r.pay("fills the quota").WantFirst(t, 201)
	r.AwaitState("fills the quota", "confirmed")
	slow, release := harness.Hold(t, harness.Respond(201, "{}"))
	r.ledger.Answer(slow)
	answer := make(chan harness.Reply, 1)
	go func() { answer <- r.pay("k") }()
	r.AwaitState("k", "pending") // A kill must find it claimed.
	release()
	first := (<-answer).WantFirst(t, 201)
	harness.Eventually(t, "the quota is reported", func() bool { return strings.Contains(strings.ToLower(r.Log()), "quota_exceeded") })
	r.AwaitState("k", "confirmed")

	// The operator sees that the quota is too low, and raises it.
	mustReload(t, r.Proxy, harness.Before(r.ledger, "quota 1GiB"))
	retry := r.pay("k")
	r.wantExecutions(t, "k", 1)
	if !retry.Replayed() || retry.Body != first.Body {
		t.Errorf("got %v", retry)
	}
}

func TestAKeepUnderItsEarlierCredentialIsNoStranger(t *testing.T) {
	t.Parallel()
	ledger := harness.StartLedger(t, nil)
	config := func(settings string) harness.Config {
		config := identifiedBy(ledger, settings)
		config.App = "strangers 10KiB"
		return config
	}
	p := harness.Start(t, config(byAPIKey))
	pay := func(key, user string) harness.Reply {
		return p.Client.Post(key, debitBody, "X-Api-Key", "secret-"+user, "X-User", user)
	}
	pay("paid", "ann").WantFirst(t, 201)
	mustReload(t, p, config(after(byUser, byAPIKey)))
	ledger.Answer(harness.Respond(403, "{}"))
	refused := pay("refused", "ann").WantFirst(t, 403)
	for i := range 40 {
		pay("junk", fmt.Sprint("invented-", i)).WantFirst(t, 403)
	}
	harness.Eventually(t, "the oldest are forgotten", func() bool { return p.Counts()["rejected"] <= 11 })
	ledger.Answer(nil)
	pay("refused", "ann").WantReplayOf(t, refused)
}

func TestARefusalThatShowsALookUpToBeAmbiguousIsNotForgotten(t *testing.T) {
	t.Parallel()
	ledger, orders := startObedientLedger(t), harness.StartLedger(t, nil)
	config := harness.Before(ledger, orderLabel+"reconcile http://"+orders.Addr+"/{http.idempotency.label.order} {\nafter 1h\noutcome confirmed 200\n}")
	config.App = "strangers 4KiB"
	d := desk{harness.Start(t, config), ledger}
	d.spend(t, "same order", 400, "X-Order", "7")
	d.spend(t, "other order", 400, "X-Order", "8")
	d.spend(t, "unknown", 500, "X-Order", "7")
	for i := range 20 {
		d.Client.Post("junk", "403", "Authorization", fmt.Sprint("Bearer invented-", i))
	}
	harness.Eventually(t, "the oldest are forgotten", func() bool { return d.Counts()["rejected"] <= 4 })
	if kept := keysInOrder(d.Records("state=rejected")); !strings.HasPrefix(kept, "same order junk") {
		t.Errorf("the refusals that are left: %s", kept)
	}

	for i := range 20 {
		d.Client.Post(fmt.Sprint("junk-", i), "403", "Authorization", "Bearer invented", "X-Order", "7")
	}
	harness.Eventually(t, "a stranger cannot use that to stay", func() bool { return d.Counts()["rejected"] <= 5 })
}

func TestCompactWithNoKeyLeftSaysThatRecordsAreSealed(t *testing.T) {
	d := openSealedDesk(t, olderSealKey)
	d.spend(t, "sealed", 201)
	d.useKeys(t)
	d.cli("compact").fails(t, "no configured encryption_key")
}
