package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
)

const orderLabel = "label order {header.X-Order}\n"

// desk is a proxy as on-call meets it. Its backend answers with the status that the request's body names.
type desk struct {
	*harness.Proxy
	backend *harness.Ledger
}

func startObedientLedger(t testing.TB) *harness.Ledger {
	return harness.StartLedger(t, func(w http.ResponseWriter, r *http.Request) {
		status := http.StatusCreated
		_, _ = fmt.Fscan(r.Body, &status)
		harness.Respond(status, fmt.Sprintf(`{"receipt":%q}`, "receipt-for-"+r.Header.Get("Idempotency-Key")))(w, r)
	})
}

func openDesk(t testing.TB, settings string) desk {
	backend := startObedientLedger(t)
	return desk{harness.Start(t, harness.Before(backend, settings)), backend}
}

// spend makes a record with this status, and returns it.
func (d desk) spend(t testing.TB, key string, status int, headers ...string) harness.Record {
	t.Helper()
	d.Client.Post(key, fmt.Sprint(status), headers...).WantFirst(t, status)
	return d.Record(key)
}

// spendMany makes records with the keys bulk-0 and up.
func (d desk) spendMany(t testing.TB, count, status int) {
	t.Helper()
	client := d.NewClient(harness.HTTP2)
	var group errgroup.Group
	group.SetLimit(32)
	for i := range count {
		group.Go(func() error {
			if reply := client.Post(fmt.Sprint("bulk-", i), fmt.Sprint(status)); reply.Status != status {
				return fmt.Errorf("want %d, got %v", status, reply)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
}

// decide resolves a record at its version. More is further JSON members, each after a comma.
func (d desk) decide(r harness.Record, outcome, more string) harness.Reply {
	return d.Admin(http.MethodPost, "/idempotency/records/"+r.ID+"/resolve",
		fmt.Sprintf(`{"outcome":%q,"version":%d,"actor":"on-call","reason":"statement"%s}`, outcome, r.Version, more))
}

type trailEntry struct {
	ID, Action, Key, From, Outcome, Actor, Reason string
	Version                                       uint64
	Force                                         bool
}

// trail reads the audit trail in small pages.
func (d desk) trail(t testing.TB) (entries []trailEntry) {
	t.Helper()
	for cursor := ""; ; {
		var page struct {
			Entries []trailEntry
			Next    string
		}
		harness.Decode(t, d.Admin(http.MethodGet, "/idempotency/audit?limit=2&cursor="+cursor, ""), &page)
		if entries, cursor = append(entries, page.Entries...), page.Next; cursor == "" {
			return entries
		}
	}
}

// wantAdminReply fails unless the reply has this status, and its error has these words.
func wantAdminReply(t testing.TB, reply harness.Reply, status int, words ...string) {
	t.Helper()
	var body struct{ Error string }
	if err := json.Unmarshal([]byte(reply.Body), &body); err != nil || reply.Status != status {
		t.Fatalf("want %d with JSON, got %v", status, reply)
	}
	wantAllWords(t, body.Error, words...)
}

func wantAllWords(t testing.TB, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Fatalf("want %q in:\n%.3000s", word, text)
		}
	}
}

func wantNoneOfWords(t testing.TB, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if at := strings.Index(text, word); at >= 0 {
			t.Fatalf("want no %q, found it in %.300q", word, text[max(0, at-100):])
		}
	}
}

func keysInOrder(records []harness.Record) string {
	keys := make([]string, len(records))
	for i, r := range records {
		keys[i] = r.Key
	}
	return strings.Join(keys, " ")
}
