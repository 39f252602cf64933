package integration

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
)

// bulkyAnswer is just small enough for Badger's tables.
var bulkyAnswer = harness.Respond(http.StatusCreated, `"`+strings.Repeat("x", 60<<10)+`"`)

func TestACompactionThatDoesNotFitWaitsForRoom(t *testing.T) {
	disk, ledger := mountSmallDisk(t, 128), harness.StartLedger(t, bulkyAnswer)
	config := disk.config(ledger, "8MiB")
	p := harness.Start(t, config)
	first := p.Client.Post("first", "1").WantFirst(t, http.StatusCreated)
	// Each stop leaves a table, and ten of them begin a compaction.
	for table := range 10 {
		for i := range 16 {
			p.Client.Post(fmt.Sprint(table, "-", i), "1").WantFirst(t, http.StatusCreated)
		}
		if p.Stop(); table == 9 {
			disk.leave(6)
		}
		p.MustRun(config)
	}
	harness.Eventually(t, "the compaction waits", func() bool { return strings.Contains(p.Log(), "no room for the rest of a compaction") })
	p.Client.Post("first", "1").WantReplayOf(t, first)
	p.Client.Post("new", "1").WantProblem(t, http.StatusServiceUnavailable, "STORE_UNAVAILABLE")

	p.Stop()
	disk.leave(100)
	p.MustRun(config)
	p.Client.Post("first", "1").WantReplayOf(t, first)
	p.Client.Post("new", "1").WantFirst(t, http.StatusCreated)
	if confirmed := p.Counts()["confirmed"]; confirmed != 162 || strings.Contains(p.Log(), "SIGBUS") {
		t.Errorf("%d records of 162 are left, or the proxy died", confirmed)
	}
}

func TestCompactGivesUpRatherThanFillTheDisk(t *testing.T) {
	disk, ledger := mountSmallDisk(t, 256), harness.StartLedger(t, bulkyAnswer)
	config := disk.config(ledger, "8MiB")
	d := desk{harness.Start(t, config), ledger}
	for i := range 300 {
		d.Client.Post(fmt.Sprint(i), "1").WantFirst(t, http.StatusCreated)
	}
	d.Stop()
	disk.leave(32)
	config.App = "encryption_key " + newerSealKey
	d.MustRun(config)

	d.cli("compact").fails(t, "to write the records again")
	d.Client.Post("new", "1").WantFirst(t, http.StatusCreated)
	disk.leave(256)
	harness.Eventually(t, "compact succeeds", func() bool { return d.cli("compact").err == nil })
}

func TestResultsWaitWhenTheLogThatTheyFillCouldNotBecomeATable(t *testing.T) {
	const running = 40
	disk, ledger := mountSmallDisk(t, 256), harness.StartLedger(t, bulkyAnswer)
	p := harness.Start(t, disk.config(ledger, "32MiB"))
	for i := range 250 { // nearly fills a log of 16 MiB
		p.Client.Post(fmt.Sprint("before-", i), "1").WantFirst(t, http.StatusCreated)
	}
	answer, release := harness.Hold(t, bulkyAnswer)
	ledger.Answer(answer)
	var calls sync.WaitGroup
	for i := range running {
		calls.Go(func() { p.Client.Post(fmt.Sprint("running-", i), "1") })
	}
	harness.Eventually(t, "the calls arrive", func() bool { return ledger.Total() == 250+running })

	disk.leave(14)
	release()
	calls.Wait()
	if !strings.Contains(p.Log(), "so all writes wait") {
		t.Fatal("the results were written")
	}
	disk.leave(256)
	harness.Eventually(t, "the results are stored", func() bool { return p.Counts()["confirmed"] == 250+running })
}
