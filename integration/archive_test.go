package integration

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
)

type importReport struct {
	Imported, Skipped, Undecryptable int
	SkippedIDs                       []string `json:"skipped_ids"`
}

func (d desk) backup(t testing.TB) string {
	t.Helper()
	reply := d.Admin(http.MethodGet, "/idempotency/export", "")
	if reply.Err != nil || reply.Status != http.StatusOK {
		t.Fatal(reply)
	}
	return reply.Body
}

func (d desk) restore(t testing.TB, export string) (report importReport) {
	t.Helper()
	harness.Decode(t, d.Admin(http.MethodPost, "/idempotency/import", export), &report)
	return report
}

func TestArchiveCarriesAStoreToAnother(t *testing.T) {
	t.Parallel()
	old := openDesk(t, orderLabel)
	paid := old.Client.Post("paid", "201", "X-Order", "é7").WantFirst(t, 201)
	declined := old.Client.Post("declined", "402").WantFirst(t, 402)
	held := old.spend(t, "held", 500)
	wantAdminReply(t, old.decide(old.spend(t, "freed", 500), "released", ""), 200)
	answer, _ := harness.Hold(t, harness.Respond(201, "{}"))
	old.backend.Answer(answer)
	go old.Client.Post("running", "")
	old.AwaitState("running", "pending")
	export := old.backup(t)

	for name, text := range map[string]string{
		"as written":     export,
		"Windows editor": "\ufeff" + strings.ReplaceAll(export, "\n", "\r\n\r\n"),
		"UTF-16":         asUTF16File(export),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := openDesk(t, orderLabel)
			if report := d.restore(t, text); report.Imported != 4 || report.Skipped != 0 {
				t.Fatalf("got %+v", report)
			}
			d.Client.Post("paid", "201").WantReplayOf(t, paid)
			d.Client.Post("paid", "other").WantProblem(t, 422, "CONFLICT")
			d.Client.Post("declined", "402").WantReplayOf(t, declined)
			d.Client.Post("running", "").WantProblem(t, 504, "OUTCOME_UNKNOWN")
			d.backend.WantTotal(t, 0)
			if got := keysInOrder(d.Records("label=order:%C3%A97")) + " " + keysInOrder(d.Records("cause=imported")); got != "paid running" {
				t.Fatalf("found %q", got)
			}
			// What an operator saw in the old store is no licence here.
			wantAdminReply(t, d.decide(held, "released", ""), 409)

			wantAdminReply(t, d.decide(d.Record("held"), "confirmed", ""), 200)
			if report := d.restore(t, text); report.Imported != 0 || report.Skipped != 4 || !slices.Contains(report.SkippedIDs, held.ID) {
				t.Fatalf("importing again: %+v", report)
			}
			if trail := d.trail(t); d.Record("held").State != "confirmed" || len(trail) != 2 || trail[1].Key != "freed" {
				t.Fatalf("importing again overwrote a record, or the audit trail is wrong: %+v", trail)
			}
		})
	}
}

func TestArchiveRefusesACutOrDamagedFileByLine(t *testing.T) {
	t.Parallel()
	old, d := openDesk(t, ""), openDesk(t, "")
	old.spendMany(t, 5, 201)
	export := old.backup(t)
	lines := strings.SplitAfter(export, "\n")
	with := func(line int, text string) string {
		return strings.Join(slices.Replace(slices.Clone(lines), line-1, line, text), "")
	}
	for _, c := range []struct{ text, line, words string }{
		{"", "line 1:", "header"},
		{"id,version\n", "line 1:", "not from an export"},
		{with(1, ""), "line 1:", "header"},
		{with(3, strings.Replace(lines[2], "confirmed", "rejected", 1)), "line 3:", "checksum"},
		{strings.Join(lines[:3], "") + lines[3][:50], "line 4:", "cut short"},
		{strings.Join(lines[:4], ""), "line 4:", "cut short"},
		{with(2, ""), "line 6:", "missing"},
		{export + export, "line 8:", "one export at a time"},
	} {
		wantAdminReply(t, d.Admin(http.MethodPost, "/idempotency/import", c.text), 400, c.line, c.words)
	}
	if report := d.restore(t, export); report.Imported+report.Skipped != 5 || d.Counts()["confirmed"] != 5 || d.Counts()["rejected"] != 0 {
		t.Fatalf("got %+v and %v", report, d.Counts())
	}
}

func TestArchiveRefusesRecordsOfAnotherCredentialSource(t *testing.T) {
	t.Parallel()
	old := openDesk(t, "")
	old.spend(t, "k", 201)
	d := desk{Proxy: harness.Start(t, harness.Config{Site: "idempotency {\ncredential {header.X-Tenant}\n}\nrespond 201"})}
	wantAdminReply(t, d.Admin(http.MethodPost, "/idempotency/import", old.backup(t)), 400, "line 2:", "credential")
	if records := d.Records(""); len(records) != 0 {
		t.Fatalf("imported %+v", records)
	}
}

func TestArchiveIsOneSnapshotOfALiveProxy(t *testing.T) {
	t.Parallel()
	d := openDesk(t, "")
	d.spendMany(t, 300, 500)
	records, decided := d.Records(""), make(chan struct{})
	go func() {
		defer close(decided)
		for _, r := range records {
			d.decide(r, "confirmed", "")
		}
	}()
	// A decision and its audit entry are one step, so every snapshot has as many of each.
	for running := true; running; {
		select {
		case <-decided:
			running = false
		default:
		}
		export := d.backup(t)
		confirmed, audited := strings.Count(export, `"state":"confirmed"`), strings.Count(export, `"type":"audit"`)
		if confirmed != audited || strings.Count(export, `"type":"record"`) != 300 || !running && confirmed != 300 {
			t.Fatalf("an export has %d confirmed records and %d audit entries", confirmed, audited)
		}
	}
}

// Caddy's admin endpoint stops reading a request after 10 seconds.
func TestArchiveOutlastsTheAdminReadTimeout(t *testing.T) {
	t.Parallel()
	const pause = 11 * time.Second
	old, d := openDesk(t, ""), openDesk(t, "")
	old.spend(t, "small", 201)
	small := old.backup(t)
	// More than the sockets hold, so that the export is still running after the pause.
	old.backend.Answer(harness.Respond(201, strings.Repeat("x", 2<<20)))
	for i := range 10 {
		old.Client.Post(fmt.Sprint("large-", i), "").WantFirst(t, 201)
	}
	download, err := http.Get("http://" + old.AdminAddr + "/idempotency/export")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = download.Body.Close() }()

	slow, feed := io.Pipe()
	go func() {
		_, _ = io.WriteString(feed, small[:100])
		time.Sleep(pause)
		_, err := io.WriteString(feed, small[100:])
		feed.CloseWithError(err)
	}()
	upload, err := http.Post("http://"+d.AdminAddr+"/idempotency/import", "application/x-ndjson", slow)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = upload.Body.Close() }()
	var report importReport
	if err := json.NewDecoder(upload.Body).Decode(&report); err != nil || report.Imported != 1 {
		t.Fatalf("the slow import got %s, %+v, %v", upload.Status, report, err)
	}
	large, err := io.ReadAll(download.Body)
	if err != nil || d.restore(t, string(large)).Imported != 10 {
		t.Fatalf("the slow export is not whole: %v", err)
	}
}
