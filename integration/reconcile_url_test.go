package integration

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
)

func TestReconcileEscapesWhatClientsSent(t *testing.T) {
	t.Parallel()
	book := openLookupBook(t, harness.Respond(200, entryPosted))
	d := openDesk(t, book.settings(entryByKey+"?order={http.idempotency.label.order}", ""))
	d.spend(t, "a/b?c#d %2F{env.HOME}", 500, "X-Order", "é&admin=1+2")
	d.AwaitState("a/b?c#d %2F{env.HOME}", "confirmed")
	if got, want := book.requests()[0].RequestURI, "/entries/a%2Fb%3Fc%23d%20%252F%7Benv.HOME%7D?order=%C3%A9%26admin%3D1%2B2"; got != want {
		t.Fatalf("looked up %s, want %s", got, want)
	}
}

func TestReconcileMakesNoLookupThatLeadsElsewhere(t *testing.T) {
	t.Parallel()
	book := openLookupBook(t, harness.Respond(200, entryPosted))
	d := openDesk(t, book.settings(entryByOrder, ""))
	for order, words := range map[string]string{"": "empty", "..": "dot segment", ".": "dot segment", "../health": "dot segment"} {
		d.spend(t, "k"+order, 500, "X-Order", order)
		d.awaitLookup(t, "key="+url.QueryEscape("k"+order), words)
	}
	book.WantTotal(t, 0)
}

func TestReconcileRulesReadTheRecord(t *testing.T) {
	t.Parallel()
	book := openLookupBook(t, harness.Respond(200, `{"ref":"mine"}`))
	d := openDesk(t, book.settings(entryByKey, "outcome confirmed {\nfield json.ref {http.idempotency.label.order}\n}"))
	d.spend(t, "same", 500, "X-Order", "mine")
	d.spend(t, "other", 500, "X-Order", "yours")
	d.spend(t, "none", 500)
	d.AwaitState("same", "confirmed")
	d.awaitLookup(t, "key=other", "matches no rule")
	d.awaitLookup(t, "key=none", "label.order} is empty")
}

func TestReconcileLeavesASharedURLAlone(t *testing.T) {
	t.Parallel()
	book, backend := openLookupBook(t, harness.Respond(200, entryPosted)), startObedientLedger(t)
	site := ""
	for namespace, path := range map[string]string{"pay": entryByKey, "rollback": entryByOrder} {
		site += fmt.Sprintf("idempotency /%s {\nnamespace %[1]s\ncredential {header.Authorization}\n%s\n}\n", namespace, book.settings(path, ""))
	}
	d := desk{harness.Start(t, harness.Config{Site: site + "reverse_proxy " + backend.Addr}), backend}
	debit := d.spend(t, "ref", 201)

	d.Client.Do(d.Client.Request(http.MethodPost, "/rollback", "undo", "500", "X-Order", "ref")).WantFirst(t, 500)
	d.awaitLookup(t, "key=undo", debit.ID)

	paid := d.spend(t, "common", 201)
	d.Client.Post("common", "500", "Authorization", "another caller").WantFirst(t, 500)
	d.awaitLookup(t, "key=common&state=unknown", paid.ID)
	book.WantTotal(t, 0)

	d.spend(t, "alone", 500)
	d.AwaitState("alone", "confirmed")
}

func TestReconcileSeesARecordMadeDuringItsLookup(t *testing.T) {
	t.Parallel()
	answer, release := harness.Hold(t, harness.Respond(200, entryPosted))
	book := openLookupBook(t, answer)
	d := openDesk(t, book.settings(entryByOrder, ""))
	d.spend(t, "first", 500, "X-Order", "7")
	harness.Eventually(t, "the look-up arrives", func() bool { return book.Total() == 1 })
	second := d.spend(t, "second", 201, "X-Order", "7")
	release()
	d.awaitLookup(t, "key=first", second.ID)
}

func TestReconcileRefusesAnUnsafeConfig(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	for settings, words := range map[string]string{
		"reconcile http://127.0.0.1:1" + entryByKey + " {\noutcome released 404\n}":     "header",
		"reconcile http://{http.idempotency.key}.invalid/ {\noutcome confirmed 200\n}":  "host",
		"reconcile http://127.0.0.1:1" + entryByOrder + " {\noutcome confirmed 200\n}":  "label order",
		"reconcile http://127.0.0.1:1/{header.X-Order} {\noutcome confirmed 200\n}":     "label <name>",
		"reconcile ledger.invalid/{http.idempotency.key} {\noutcome confirmed 200\n}\n": "not valid",
	} {
		output, err := p.Command("validate", "--config", p.Configure(harness.Config{Site: harness.Directive(settings)})).CombinedOutput()
		if err == nil {
			t.Fatalf("this loaded: %s", settings)
		}
		wantAllWords(t, string(output), "reconcile", words)
	}
}
