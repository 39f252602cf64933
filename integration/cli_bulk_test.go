package integration

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
)

func asUTF16File(text string) string {
	encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	return encoded
}

// fillOutcomes lists the unknown records, and gives them these outcomes in turn.
func (d desk) fillOutcomes(t testing.TB, outcomes ...string) string {
	t.Helper()
	lines := strings.Split(d.cli("list", "--state", "unknown", "--csv").succeeds(t, ",outcome\n"), "\n")
	for i := range len(lines) - 2 {
		lines[i+1] += outcomes[i%len(outcomes)]
	}
	return strings.Join(lines, "\n")
}

func (d desk) resolveFrom(sheet string, more ...string) commandRun {
	return d.pipeTo(sheet, append([]string{"resolve", "--from", "-", "--actor", "on-call", "--reason", "statement"}, more...)...)
}

func openDeskAfterOutage(t *testing.T) desk {
	d := openDesk(t, "")
	for _, key := range []string{"a", "b", "c", "d"} {
		d.spend(t, key, 500)
	}
	return d
}

func TestCLISettlesASheetOnceHoweverOftenItRuns(t *testing.T) {
	t.Parallel()
	d := openDeskAfterOutage(t)
	sheet := d.fillOutcomes(t, "Confirmed", "rejected ", "RELEASED", "")
	saved := asUTF16File("Outage, 3 March\r\n\r\n" + strings.NewReplacer(",", "\t", "\n", "\r\n").Replace(sheet))

	d.resolveFrom(sheet, "--dry-run").succeeds(t, "Dry run", "1 confirmed, 1 rejected, 1 released, 0 already done, 1 with no outcome")
	if got := d.Counts()["unknown"]; got != 4 {
		t.Fatalf("a dry run left %d unknown records", got)
	}
	d.resolveFrom(saved).succeeds(t, "1 confirmed, 1 rejected, 1 released, 0 already done")
	if got := fmt.Sprint(d.Record("a").State, ",", d.Record("b").State, ",", d.Record("c").State, ",", d.Record("d").State); got != "confirmed,rejected,,unknown" {
		t.Fatalf("the states are %s", got)
	}
	d.resolveFrom(sheet).succeeds(t, "0 released, 3 already done")

	claimedAgain := d.spend(t, "c", 500)
	d.resolveFrom(sheet, "--json").succeeds(t, `"released":0,"already_done":3`)
	if trail := d.trail(t); d.Record("c").Version != claimedAgain.Version || len(trail) != 3 || trail[0].Reason != "statement" {
		t.Fatalf("running again changed something: %+v", trail)
	}
}

func TestCLINamesEveryBadRowBeforeItChangesAnything(t *testing.T) {
	t.Parallel()
	d := openDeskAfterOutage(t)
	sheet := d.fillOutcomes(t, "confirmed", "confirmed", "released", "confirmed")
	wantAdminReply(t, d.decide(d.Record("b"), "rejected", ""), 200)
	a, paid := d.Record("a"), d.spend(t, "paid", 201)
	row := func(id, version, outcome string) string { return id + "," + version + ",,,,,,,," + outcome + "\n" }

	bad := sheet + row("idem_12", "1", "confirmed") + row(a.ID, "1.2E+3", "confirmed") + row(a.ID, "1", "paid") +
		row(a.ID, fmt.Sprint(a.Version), "released") + row("idem_"+strings.Repeat("0", 48), "1", "released") +
		row(paid.ID, fmt.Sprint(paid.Version), "released")
	d.resolveFrom(bad, "--skip-stale").fails(t, "nothing was changed", "line 3: the record is now rejected", `line 6: "idem_12"`,
		`line 7: version is "1.2E+3"`, `line 8: outcome is "paid"`, "line 9: line 2 has the same id", "line 10: there is no record", "line 11: the record is confirmed")
	d.resolveFrom(sheet).fails(t, "line 3:", "--skip-stale")
	if got := d.Counts()["unknown"]; got != 3 {
		t.Fatalf("%d records are still unknown, want 3", got)
	}
	d.resolveFrom(sheet, "--skip-stale").fails(t, "line 3:", "rows left as they were: 1")
	if d.Counts()["unknown"] != 0 || d.Record("b").State != "rejected" {
		t.Fatalf("got %v", d.Counts())
	}
}

func TestCLINamesARecordThatChangesAfterTheCheck(t *testing.T) {
	t.Parallel()
	d := openDeskAfterOutage(t)
	sheet, b := d.fillOutcomes(t, "released"), d.Record("b")
	relay := harness.StartLedger(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, b.ID+"/resolve") {
			d.decide(b, "confirmed", "")
		}
		body, _ := io.ReadAll(r.Body)
		reply := d.Admin(r.Method, r.RequestURI, string(body))
		harness.Respond(reply.Status, reply.Body)(w, r)
	})
	d.resolveFrom(sheet, "--address", relay.Addr).fails(t, "line 3: the record is now confirmed")
	if got := keysInOrder(d.Records("")); got != "b" {
		t.Fatalf("the records left are %q", got)
	}
}

// BenchmarkResolveFrom settles 10,000 unknown records from a sheet.
func TestCLIWarnsOfKeysThatAStatementWouldMismatch(t *testing.T) {
	t.Parallel()
	d := openDesk(t, "")
	for _, key := range []string{"123456789012", "0042", "plain", "same"} {
		d.spend(t, key, 500)
	}
	d.Client.Post("same", "500", "Authorization", "another").WantFirst(t, 500)
	run := d.cli("list", "--csv")
	wantNoneOfWords(t, run.succeeds(t, ",'0042,"), "Keys")
	wantAllWords(t, run.notes, "apostrophe or escape: 2.", "several rows: 1.")
	wantNoneOfWords(t, d.cli("list", "--csv", "--key", "plain").notes, "Keys")
}

func BenchmarkResolveFrom(b *testing.B) {
	for range b.N {
		b.StopTimer()
		d := openDesk(b, "")
		d.spendMany(b, 10_000, 500)
		b.StartTimer()
		d.resolveFrom(d.fillOutcomes(b, "confirmed", "released")).succeeds(b, "5000 confirmed, 0 rejected, 5000 released")
	}
}
