package integration

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
)

// lookupBook is the ledger's look-up endpoint. It keeps the requests that it gets.
type lookupBook struct {
	*harness.Ledger
	mu    sync.Mutex
	asked []*http.Request
}

func openLookupBook(t *testing.T, answer http.HandlerFunc) *lookupBook {
	b := &lookupBook{Ledger: harness.StartLedger(t, nil)}
	b.say(answer)
	return b
}

func (b *lookupBook) say(answer http.HandlerFunc) {
	b.Answer(func(w http.ResponseWriter, r *http.Request) {
		b.mu.Lock()
		b.asked = append(b.asked, r)
		b.mu.Unlock()
		answer(w, r)
	})
}

func (b *lookupBook) requests() []*http.Request {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.asked)
}

const (
	entryByKey   = "/entries/{http.idempotency.key}"
	entryByOrder = "/entries/{http.idempotency.label.order}"
	entryPosted  = `{"state":"posted","entry":12345678901234567890,"note":"a \"b\"","internal":"x"}`
)

// settings returns the directive's settings for looking this path up.
func (b *lookupBook) settings(path, more string) string {
	return orderLabel + "reconcile http://" + b.Addr + path + " {\nafter 50ms\n" + more + `
		outcome confirmed {
			status 200
			field json.state posted
		}
		outcome rejected {
			field json.state declined
		}
		outcome released {
			status 404
			field json.state absent
		}
	}`
}

// awaitLookup waits until a record's last look-up says these words, and it is still unknown.
func (d desk) awaitLookup(t *testing.T, query, words string) (found harness.Record) {
	t.Helper()
	harness.Eventually(t, "a look-up of "+query+" says "+words, func() bool {
		if found = append(d.Records(query), harness.Record{})[0]; found.State != "unknown" {
			t.Fatalf("the record is no longer unknown: %+v", found)
		}
		return strings.Contains(found.Lookup.Result, words)
	})
	return found
}

func TestReconcileSettlesAsTheLedgerSays(t *testing.T) {
	t.Parallel()
	book := openLookupBook(t, func(w http.ResponseWriter, r *http.Request) {
		state, status := strings.TrimPrefix(r.URL.Path, "/entries/"), http.StatusOK
		if state == "absent" {
			status = http.StatusNotFound
		}
		harness.Respond(status, `{"state":"`+state+`"}`)(w, r)
	})
	d := openDesk(t, book.settings(entryByKey, "release_after 100ms\nheader Authorization \"Bearer ledger-secret\""))
	for _, key := range []string{"posted", "declined", "absent", "processing"} {
		d.spend(t, key, 500)
	}
	d.spend(t, "settled", 201)

	d.AwaitState("posted", "confirmed")
	wantNoneOfWords(t, d.Client.Post("posted", "500").WantProblem(t, 422, "RESULT_UNAVAILABLE").Body, "posted")
	d.AwaitState("declined", "rejected")
	d.Client.Post("declined", "500").WantProblem(t, 422, "REJECTED")
	d.AwaitState("absent", "")
	d.awaitLookup(t, "key=processing", "matches no rule")
	d.Client.Post("processing", "500").WantProblem(t, 504, "OUTCOME_UNKNOWN")
	if trail := d.trail(t); len(trail) != 3 || trail[0].Actor != "reconcile" {
		t.Fatalf("the audit trail is %+v", trail)
	}
	d.backend.WantTotal(t, 5)
	d.Client.Post("absent", "500").WantFirst(t, 500)

	for _, r := range book.requests() {
		if r.Method != http.MethodGet || r.Header.Get("Authorization") != "Bearer ledger-secret" || r.URL.Path == "/entries/settled" {
			t.Fatalf("unwanted look-up: %s %s %v", r.Method, r.URL, r.Header)
		}
	}
	wantNoneOfWords(t, d.Log(), "ledger-secret")
}

func TestReconcileWaitsBeforeItReleases(t *testing.T) {
	t.Parallel()
	book := openLookupBook(t, harness.Respond(404, `{"state":"absent"}`))
	d := openDesk(t, book.settings(entryByKey, "release_after 1h"))
	d.spend(t, "k", 500)
	d.awaitLookup(t, "key=k", "too early")
	book.say(harness.Respond(200, entryPosted))
	d.AwaitState("k", "confirmed")
}

func TestReconcileChangesNothingWithoutAClearAnswer(t *testing.T) {
	t.Parallel()
	answers := map[string]http.HandlerFunc{
		"gateway":  harness.Respond(404, "no such route"),
		"error":    harness.Respond(500, "{}"),
		"redirect": http.RedirectHandler("/entries/elsewhere", http.StatusFound).ServeHTTP,
		"huge":     harness.Respond(200, `{"state":"posted"}`+strings.Repeat(" ", 1<<20)),
		"dropped":  func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"cut": func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Length", "1000")
			harness.Respond(200, entryPosted)(w, r)
		},
		"elsewhere": harness.Respond(200, entryPosted),
	}
	book := openLookupBook(t, func(w http.ResponseWriter, r *http.Request) {
		answers[strings.TrimPrefix(r.URL.Path, "/entries/")](w, r)
	})
	d := openDesk(t, book.settings(entryByKey+"?token=url-secret", "release_after 1ms"))
	for key, words := range map[string]string{
		"gateway": "404", "error": "500", "redirect": "302", "huge": "limit", "dropped": "failed", "cut": "failed",
	} {
		before := d.spend(t, key, 500)
		if after := d.awaitLookup(t, "key="+key, words); after.Version != before.Version {
			t.Errorf("%s: a look-up that found nothing changed the version", key)
		}
	}
	wantNoneOfWords(t, d.Admin(http.MethodGet, "/idempotency/records", "").Body+d.Log(), "url-secret")
}

func TestReconcileBacksOff(t *testing.T) {
	t.Parallel()
	d := openDesk(t, openLookupBook(t, harness.Respond(503, "{}")).settings(entryByKey, ""))
	d.spend(t, "k", 500)
	harness.Eventually(t, "the pause after the third look-up is 8 times the first", func() bool {
		lookup := d.Record("k").Lookup
		return lookup.Count >= 3 && lookup.Next.Sub(lookup.Last) == 50*time.Millisecond<<min(lookup.Count, 5)
	})
}

func TestReconcileWaitsForAfter(t *testing.T) {
	t.Parallel()
	book := openLookupBook(t, harness.Respond(200, entryPosted))
	d := openDesk(t, strings.Replace(book.settings(entryByKey, ""), "50ms", "1h", 1))
	if r := d.spend(t, "k", 500); r.Lookup.Next.Sub(r.CreatedAt).Truncate(time.Hour) != time.Hour {
		t.Fatalf("got %+v", r)
	}
	book.WantTotal(t, 0)
}

func TestReconcileBoundsItsLookups(t *testing.T) {
	t.Parallel()
	answer, release := harness.Hold(t, harness.Respond(200, entryPosted))
	book := openLookupBook(t, answer)
	d := openDesk(t, book.settings(entryByKey, ""))
	d.spendMany(t, 40, 500)
	// A slot comes free only when a look-up times out.
	harness.Eventually(t, "a 17th look-up arrives", func() bool { return book.Total() > 16 })
	wantAllWords(t, d.Log(), "deadline exceeded")
	release()
	harness.Eventually(t, "all are confirmed", func() bool { return d.Counts()["confirmed"] == 40 })
}

func TestReconcileAdoptsAndResumes(t *testing.T) {
	t.Parallel()
	book := openLookupBook(t, harness.Respond(503, "{}"))
	d := openDesk(t, orderLabel)
	d.spend(t, "k", 500)
	reload := func(settings string) func() error {
		return func() error { return d.Reload(harness.Before(d.backend, settings)) }
	}
	for _, change := range []func() error{
		reload(book.settings(entryByKey, "")),
		reload(book.settings(entryByKey, "release_after 2h")),
		func() error { d.Stop(); d.Restart(); return nil }, // a crash could leave a lease of 15 s
	} {
		if err := change(); err != nil {
			t.Fatal(err)
		}
		count := d.Record("k").Lookup.Count
		harness.Eventually(t, "another look-up is made", func() bool { return d.Record("k").Lookup.Count > count })
	}
	if err := reload("")(); err != nil {
		t.Fatal(err)
	}
	book.say(harness.Respond(200, entryPosted))
	if err := reload(book.settings(entryByKey, ""))(); err != nil {
		t.Fatal(err)
	}
	d.AwaitState("k", "confirmed")
}

func TestReconcileYieldsToAnOperator(t *testing.T) {
	t.Parallel()
	answer, release := harness.Hold(t, harness.Respond(200, `{"state":"declined"}`))
	book := openLookupBook(t, answer)
	d := openDesk(t, book.settings(entryByKey, ""))
	seen := d.spend(t, "k", 500)
	harness.Eventually(t, "the look-up arrives", func() bool { return len(book.requests()) == 1 })
	wantAdminReply(t, d.decide(seen, "released", ""), 200)
	book.say(harness.Respond(503, "{}"))
	d.spend(t, "k", 500)
	release()
	harness.Eventually(t, "the old look-up has ended", func() bool {
		return strings.Contains(d.Admin(http.MethodGet, "/metrics", "").Body, `result="rejected"} 1`)
	})
	count := d.Record("k").Lookup.Count
	harness.Eventually(t, "the new try is looked up", func() bool {
		r := d.Record("k")
		if r.State != "unknown" {
			t.Fatalf("an answer about the first try settled the second: %+v", r)
		}
		return r.Lookup.Count > count+1
	})
}

func TestReconcileResponds(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		respond string
		want    harness.Reply
	}{
		"lookup": {"respond lookup", harness.Reply{Status: 200, Body: entryPosted}},
		"template": {
			"respond 201 application/json `{\"id\":{lookup.json.entry},\"note\":\"{lookup.json.note}\",\"key\":\"{http.idempotency.key}\"}`",
			harness.Reply{Status: 201, Body: `{"id":12345678901234567890,"note":"a \"b\"","key":"k"}`},
		},
		"hole": {"respond 201 application/json `{\"id\":{lookup.json.missing}}`", harness.Reply{}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			book := openLookupBook(t, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Set-Cookie", "ledger=1")
				w.Header().Set("Content-Type", "application/json")
				_, _ = io.WriteString(w, entryPosted)
			})
			d := openDesk(t, book.settings(entryByKey, c.respond))
			d.spend(t, "k", 500)
			d.AwaitState("k", "confirmed")
			retry := d.Client.Post("k", "500")
			if c.want.Status == 0 {
				retry.WantProblem(t, 422, "RESULT_UNAVAILABLE")
			} else if retry.WantReplayOf(t, c.want); retry.Header.Get("Set-Cookie") != "" || retry.Header.Get("Content-Type") != "application/json" {
				t.Fatal(retry)
			}
			d.backend.WantTotal(t, 1)
		})
	}
}

func TestALookUpAboutOneOfTwoTransmissionsCanOnlyConfirm(t *testing.T) {
	t.Parallel()
	book := openLookupBook(t, harness.Respond(503, "{}"))
	settings := book.settings("/jobs/{http.idempotency.label.job}", "release_after 10ms")
	d := openDesk(t, "on_unknown resend\nlabel job {http.response.header.X-Job}\n"+settings)
	d.backend.Answer(func(w http.ResponseWriter, _ *http.Request) {
		d.backend.Answer(harness.Respond(504, "{}"))
		w.Header().Set("X-Job", "first")
		w.WriteHeader(http.StatusInternalServerError)
	})
	d.Client.Post("k", "1")
	d.Client.Post("k", "1")
	book.say(harness.Respond(404, `{"state":"absent"}`))
	d.awaitLookup(t, "key=k", "sent more than once")
	d.match("ref\nsecond\n", "--label", "job", "--json").succeeds(t, "it was sent more than once")
	book.say(harness.Respond(200, entryPosted))
	d.AwaitState("k", "confirmed")
}
