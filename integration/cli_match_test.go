package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
)

func (d desk) match(statement string, more ...string) commandRun {
	return d.pipeTo(statement, append([]string{"match", "-", "--namespace", "default", "--column", "ref", "--since", "1h", "--until", "0s"}, more...)...)
}

func TestCLIMatchesAndAppliesAStatement(t *testing.T) {
	t.Parallel()
	d := openDesk(t, orderLabel)
	for _, key := range []string{"paid", "lost", "123456789012"} {
		d.spend(t, key, 500, "X-Order", "order-"+key)
	}
	d.spend(t, "proof", 201, "X-Order", "order-proof")
	late := d.spend(t, "late", 500)
	const statement = "Statement of March\n\nDate;REF;Amount\n1.3.;'paid;5,00\n1.3.;1,23457E+11;5,00\n1.3.;proof;5,00\nTotal;;15,00\n"
	release := []string{"--apply", "--release-absent", "--actor", "finance", "--reason", "March"}

	saved := t.TempDir()
	d.match(statement, "--save", saved).succeeds(t, "Held 3 rows against 5 records", "can be released", "may be this reference rounded")
	if list, _ := os.ReadFile(filepath.Join(saved, "ambiguous.csv")); !strings.Contains(string(list), "\r\n'123456789012,") {
		t.Fatalf("the saved list is %q", list)
	}
	var byLabel struct{ Confirm, Absent, Missing, Ambiguous []struct{ Key, ID string } }
	if err := json.Unmarshal([]byte(d.match("ref\norder-paid\norder-proof\n", "--label", "Order", "--json").succeeds(t, `"missing":[]`)), &byLabel); err != nil ||
		len(byLabel.Confirm) != 1 || byLabel.Confirm[0].Key != "paid" || len(byLabel.Absent) != 2 || byLabel.Ambiguous[0].ID != late.ID {
		t.Fatalf("got %+v, %v", byLabel, err)
	}
	d.match("ref\npaid\n", release...).fails(t, "nothing was changed", "missing")
	d.match(statement, "--release-absent").fails(t, "only with --apply")
	d.match(statement, "--apply").fails(t, "actor")
	d.match(statement, "--namespace", "other").fails(t, "default")
	d.match(statement, "--where", "amount=7", "--json").succeeds(t, "amount=5,00", `"confirm":[]`)
	// The refusal must arrive though most of the file is still unsent.
	d.match(strings.Repeat("a;b\n", 2<<20)).fails(t, "no header", "a | b")
	if len(d.trail(t)) != 0 {
		t.Fatalf("something was decided: %+v", d.trail(t))
	}

	d.match(statement, release[0], "--actor", "finance", "--reason", "March").succeeds(t, "1 confirmed, 0 released")
	d.match(statement, release...).succeeds(t, "0 confirmed, 1 released")
	d.Client.Post("paid", "500").WantProblem(t, 422, "RESULT_UNAVAILABLE")
	d.Client.Post("lost", "201").WantFirst(t, 201)
	if held := keysInOrder(d.Records("state=unknown")); held != "123456789012 late" {
		t.Fatalf("the unknown records are %s", held)
	}
}

func TestAdminAppliesOnlyTheVersionsThatWereReviewed(t *testing.T) {
	t.Parallel()
	d := openDesk(t, "")
	kept, changed := d.spend(t, "kept", 500), d.spend(t, "changed", 500)
	const target, statement = "/idempotency/match?namespace=default&column=ref&since=1h&until=0s", "ref\nkept\nchanged\n"
	var matched struct{ Confirm []harness.Record }
	if harness.Decode(t, d.Admin(http.MethodPost, target, statement), &matched); keysInOrder(matched.Confirm) != "kept changed" {
		t.Fatalf("got %+v", matched)
	}
	wantAllWords(t, d.Admin(http.MethodPost, target+"&csv=confirm", statement).Body, "\ufeffkey,", kept.ID)
	wantAdminReply(t, d.Admin(http.MethodPost, target+"&colum=x", statement), 400, "colum")

	wantAdminReply(t, d.decide(changed, "released", ""), 200)
	d.spend(t, "changed", 500)
	reviewed := fmt.Sprintf(`{"actor":"a","reason":"b","decisions":[{"id":%q,"version":%d,"outcome":"confirmed"},{"id":%q,"version":%d,"outcome":"confirmed"}]}`,
		kept.ID, matched.Confirm[0].Version, changed.ID, matched.Confirm[1].Version)
	wantAllWords(t, d.Admin(http.MethodPost, "/idempotency/match/apply", reviewed).Body, `"confirmed":1`, changed.ID, "has changed")
	wantAllWords(t, d.Admin(http.MethodPost, "/idempotency/match/apply", reviewed).Body, `"confirmed":0`, `"already_saved":1`)
	if state := d.Record("changed").State; state != "unknown" {
		t.Fatalf("a record that nobody reviewed is %s", state)
	}
}

func TestAMatchCountsTheRecordsOfAnEarlierNamespace(t *testing.T) {
	t.Parallel()
	d := openDesk(t, orderLabel+"namespace earlier")
	d.spend(t, "first", 201, "X-Order", "o-7")
	mustReload(t, d.Proxy, harness.Before(d.backend, after(orderLabel, "namespace earlier")))
	d.spend(t, "second", 500, "X-Order", "o-7")
	d.match("ref\no-7\n", "--label", "order", "--json").succeeds(t, `"confirm":[]`, "several records have this reference", "Match that namespace too")
}

func TestTheRowOfABetConfirmsNeitherItsRollbackNorItsWin(t *testing.T) {
	r := startReceiver(t, http.StatusOK)
	const key = " {header.Idempotency-Key}"
	d := desk{Proxy: harness.Start(t, r.routes("/bet", "namespace bet", "/undo", "namespace undo\ncancels bet"+key, "/win", "namespace win\nfollows bet"+key))}
	postTo(d.Proxy, "/bet", "round-1")
	r.answerWith(func(string) int { return http.StatusBadGateway })
	postTo(d.Proxy, "/bet", "round-2")
	postTo(d.Proxy, "/undo", "round-1")
	r.answerWith(nil)
	postTo(d.Proxy, "/win", "round-2")
	for _, namespace := range []string{"undo", "bet"} {
		d.match("ref\nround-1\nround-2\n", "--namespace", namespace, "--json").succeeds(t, `"confirm":[]`, "a related operation has this reference")
	}
}
