package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
)

// upgraded lets the first release serve, and then starts this one on its store, with the next config.
func upgraded(t *testing.T, ledger *harness.Ledger, config harness.Config, serve func(desk), next harness.Config) desk {
	t.Parallel()
	config.Binary = harness.FormatOneBinary(t)
	d := desk{harness.Start(t, config), ledger}
	serve(d)
	d.Stop()
	d.MustRun(next)
	return d
}

func TestACallerThatTheFirstReleaseKnewIsNoStrangerInItsOwnSpelling(t *testing.T) {
	ledger := startObedientLedger(t)
	next := harness.Before(ledger, "")
	next.App = "strangers 4KiB"
	d := upgraded(t, ledger, harness.Before(ledger, ""), func(d desk) { d.spend(t, "old", 201, "Authorization", "bearer abc") }, next)
	d.cli("compact").succeeds(t)

	refused := d.Client.Post("refused", "403", "Authorization", "bearer abc").WantFirst(t, http.StatusForbidden)
	for i := range 10 {
		d.Client.Post("junk", "403", "Authorization", fmt.Sprint("Bearer invented-", i))
	}
	harness.Eventually(t, "strangers are forgotten", func() bool { return d.Counts()["rejected"] < 6 })
	d.Client.Post("refused", "403", "Authorization", "bearer abc").WantReplayOf(t, refused)
}

func TestCompactCountsTheResponseOfAnOldRecordThatWasWrittenAgain(t *testing.T) {
	ledger := harness.StartLedger(t, harness.Respond(http.StatusCreated, `"`+strings.Repeat("x", 20<<10)+`"`))
	bets := "idempotency /pay {\ncredential {header.Authorization}\n}\nreverse_proxy " + ledger.Addr
	rollbacks := "\nidempotency /rollback {\nnamespace rollbacks\ncredential {header.Authorization}\ncancels default {header.X-Bet}\n}"
	d := upgraded(t, ledger, harness.Config{Site: bets}, func(d desk) { d.Client.Post("bet", "1").WantFirst(t, http.StatusCreated) },
		harness.Config{Site: bets + rollbacks + "\n"})
	ledger.Answer(nil)
	d.Client.Do(d.Client.Request(http.MethodPost, "/rollback", "r", "1", "X-Bet", "bet")).WantFirst(t, http.StatusCreated)

	d.cli("compact").succeeds(t)
	if callers := d.cli("callers").succeeds(t); !strings.Contains(callers, "21 KiB") {
		t.Errorf("the bet's response is not counted:\n%s", callers)
	}
}
