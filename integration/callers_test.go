package integration

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
)

const upperUUID = "8E03978E-40D5-43E8-BC93-6894A57F9324"

func plainRig(t *testing.T, settings string) rig {
	t.Parallel()
	ledger := harness.StartLedger(t, nil)
	return startRig(t, harness.HTTP1, harness.Before(ledger, settings), ledger)
}

func (r rig) payWithLines(key, header string, lines ...string) harness.Reply {
	request := r.Client.Request(http.MethodPost, "/pay", key, debitBody)
	request.Header[header] = lines
	return r.Client.Do(request)
}

func (r rig) payTo(host string, headers ...string) harness.Reply {
	request := r.Client.Request(http.MethodPost, "/pay", "k", debitBody, headers...)
	request.Host = host
	return r.Client.Do(request)
}

// unsignedToken is a JWT that only a backend could judge.
func unsignedToken(claims string, serial int) string {
	encode := base64.RawURLEncoding.EncodeToString
	return "Bearer " + encode([]byte(`{"alg":"RS256"}`)) + "." + encode(fmt.Appendf(nil, `{%s,"iat":%d}`, claims, serial)) + ".c2ln"
}

func TestOneCallerSpelledAnotherWayIsOneCaller(t *testing.T) {
	r := plainRig(t, "")
	spellings := [][]string{
		{"Bearer A"}, {"Bearer A", "Bearer A"}, {"Bearer A, Bearer A"}, {"Bearer A,Bearer A", "bearer A"}, {"bearer A"}, {"BEARER   A"},
	}
	for i, firstSpelling := range spellings {
		key := fmt.Sprint("key-", i)
		first := r.payWithLines(key, "Authorization", firstSpelling...).WantFirst(t, 201)
		for _, lines := range spellings {
			r.payWithLines(key, "Authorization", lines...).WantReplayOf(t, first)
		}
	}
	r.payWithLines("key-0", "Authorization", "Bearer a").WantFirst(t, 201)
	r.payWithLines("key-0", "Authorization", "Bearer A", "Bearer B").WantProblem(t, 400, "CREDENTIAL_INVALID")
	if got := r.Counts()["confirmed"]; got != len(spellings)+1 {
		t.Errorf("%d records are counted", got)
	}

	r.ledger.Answer(harness.Respond(500, "{}"))
	r.pay("held")
	wantOutcomeUnknown(t, r.payWithLines("held", "Authorization", harness.Token, harness.Token))
	r.wantExecutions(t, "held", 1)
}

func TestOneKeySpelledAnotherWayIsOneKey(t *testing.T) {
	r := plainRig(t, "on_unknown resend")
	first := r.pay("k, k").WantFirst(t, 201)
	r.pay("k").WantReplayOf(t, first)
	r.wantExecutions(t, "k", 1)
	r.pay("K").WantFirst(t, 201)

	// The backend and its look-ups know the key as it was first sent.
	r.ledger.Answer(harness.Respond(500, "{}"))
	r.pay(upperUUID)
	r.ledger.Answer(nil)
	resent := r.pay(strings.ToLower(upperUUID)).WantFirst(t, 201)
	r.pay(upperUUID).WantReplayOf(t, resent)
	r.wantExecutions(t, upperUUID, 2)
	if key := r.Record(strings.ToLower(upperUUID)).Key; key != upperUUID {
		t.Errorf("the record has the key %q", key)
	}
}

func TestARetryForAnotherHostOrAccountIsAConflict(t *testing.T) {
	t.Parallel()
	ledger := harness.StartLedger(t, nil)
	config := func(settings string) harness.Config {
		return harness.Config{Whole: "{\nadmin {$ADMIN_ADDR}\nauto_https off\nidempotency {\n" + harness.BadgerStore("{$STORE_PATH}", "min_free 16MiB") +
			"\n}\n}\nhttp://:{$PORT} {\nbind 127.0.0.1\n" + harness.Directive(settings) + "reverse_proxy " + ledger.Addr + "\n}\n"}
	}
	p := harness.New(t)
	run := func(settings string) harness.Config {
		c := config(settings)
		c.Env = []string{"PORT=" + p.Addr[strings.LastIndex(p.Addr, ":")+1:]}
		return c
	}
	if err := p.Run(run("")); err != nil {
		t.Fatal(err)
	}
	r := rig{p, p.Client, ledger}
	first := r.payTo("sandbox.example.test").WantFirst(t, 201)
	for _, same := range []string{"SANDBOX.example.test:8443", "sandbox.example.test.", "localhost", "10.0.0.1:80", "[::1]:80"} {
		r.payTo(same).WantReplayOf(t, first)
	}
	wantAllWords(t, r.payTo("live.example.test").WantProblem(t, 422, "CONFLICT").Body, `"differs":["host"]`)

	for _, header := range []string{"Stripe-Account", "X-Tenant-Id", "OpenAI-Organization", "Sudo", "On-Behalf-Of", "x-merchant-id", "Org", "X-TenantId", "X-Scope-OrgID"} {
		first := r.pay(header, header, "a").WantFirst(t, 201)
		r.payWithLines(header, http.CanonicalHeaderKey(header), "a", "a").WantReplayOf(t, first)
		for _, other := range []string{"b", ""} {
			wantAllWords(t, r.pay(header, header, other).WantProblem(t, 422, "CONFLICT").Body, `"differs":["account"]`)
		}
	}
	r.payTo("sandbox.example.test", "Stripe-Account", "a").WantProblem(t, 422, "CONFLICT")
	r.payTo("sandbox.example.test", "X-Cyborg", "a", "X-Account-Type", "b").WantReplayOf(t, first)

	if err := p.Reload(run("fingerprint {\nany_host\n}")); err != nil {
		t.Fatal(err)
	}
	r.payTo("live.example.test").WantReplayOf(t, first)
}

func TestAGetCallbackWithItsKeyInTheQueryRunsOnce(t *testing.T) {
	r := plainRig(t, "key {query.transaction_id}")
	get := func(target string) harness.Reply {
		return r.Client.Do(r.Client.Request(http.MethodGet, target, "", ""))
	}
	first := get("/debit?transaction_id=7").WantFirst(t, 201)
	get("/debit?transaction_id=7").WantReplayOf(t, first)
	get("/balance").WantFirst(t, 201)
	get("/balance?from=1;to=2").WantFirst(t, 201)
	get("/debit?transaction_id=8&note=5%").WantFirst(t, 201)
	for _, query := range []string{"transaction_id=9;amount=5", "amount=5;transaction_id=9", "transaction_id=50%off"} {
		get("/debit?"+query).WantProblem(t, 400, "KEY_INVALID")
	}
}

func TestARefreshedTokenNeverPaysTwice(t *testing.T) {
	r := plainRig(t, "status_path /status")
	as := func(key, claims string, serial int) harness.Reply {
		return r.pay(key, "Authorization", unsignedToken(claims, serial))
	}
	for _, claims := range []string{`"iss":"i","sub":"ann"`, `"iss":"i","client_id":"shop"`, `"azp":"app"`} {
		first := as("paid", claims, 1).WantFirst(t, 201)
		changed := as("paid", claims, 2).WantProblem(t, 422, "CREDENTIAL_CHANGED")
		wantNoneOfWords(t, changed.Body+changed.State(), "idem_", "confirmed", "entry")
		as("paid", claims, 1).WantReplayOf(t, first)
	}
	as("paid", `"iss":"other","sub":"ann"`, 1).WantFirst(t, 201)
	wantAllWords(t, r.Log(), "verify jwt")
	r.Client.Do(r.Client.Request(http.MethodGet, "/status/paid", "", "", "Authorization", unsignedToken(`"azp":"app"`, 3))).
		WantProblem(t, 422, "CREDENTIAL_CHANGED")

	for _, status := range []int{401, 403} {
		key := fmt.Sprint("refused-", status)
		r.ledger.Answer(harness.Respond(status, "{}"))
		as(key, `"sub":"ann"`, 1).WantFirst(t, status)
		r.ledger.Answer(nil)
		as(key, `"sub":"ann"`, 2).WantFirst(t, 201)
		as(key, `"sub":"ann"`, 1).WantProblem(t, 422, "CREDENTIAL_CHANGED")
	}

	release := r.hold(t, 201, "{}")
	go as("slow", `"sub":"ann"`, 1)
	r.awaitExecution(t, "slow")
	as("slow", `"sub":"ann"`, 2).WantProblem(t, 409, "IN_PROGRESS")
	release()
}

func TestTokensThatRaceOnTwoNodesPayOnce(t *testing.T) {
	t.Parallel()
	ledger := harness.StartLedger(t, nil)
	a, b := twoNodes(t, harness.Before(ledger, ""))
	var racing sync.WaitGroup
	for i := range 160 {
		racing.Go(func() {
			[]*harness.Proxy{a, b}[i%2].Client.Post(fmt.Sprint("key-", i/4), debitBody, "Authorization", unsignedToken(`"sub":"ann"`, i))
		})
	}
	racing.Wait()
	for i := range 40 {
		if got := ledger.Executions(fmt.Sprint("key-", i)); got != 1 {
			t.Errorf("key %d ran %d times", i, got)
		}
	}
}

func TestUniqueKeysStopAKeyUnderAnyOtherCredential(t *testing.T) {
	r := plainRig(t, "")
	r.pay("shared", "Authorization", "key-a").WantFirst(t, 201)
	r.pay("shared", "Authorization", "key-b").WantFirst(t, 201)
	r.pay("earlier", "Authorization", "key-a").WantFirst(t, 201)

	mustReload(t, r.Proxy, harness.Before(r.ledger, "observe"))
	r.pay("earlier", "Authorization", "key-dry").WantFirst(t, 201)
	harness.Eventually(t, "the dry run counts the changed credential", func() bool {
		return strings.Contains(r.Admin(http.MethodGet, "/idempotency/stats", "").Body, "credential_changed")
	})
	awaitCount(t, r.Proxy, "pending", 0)

	mustReload(t, r.Proxy, harness.Before(r.ledger, "unique_keys"))
	r.pay("earlier", "Authorization", "key-b").WantProblem(t, 422, "CREDENTIAL_CHANGED")
	var racing sync.WaitGroup
	for i := range 20 {
		racing.Go(func() { r.pay("raced", "Authorization", fmt.Sprint("key-", i)) })
	}
	racing.Wait()
	r.wantExecutions(t, "raced", 1)
}

func mustReload(t testing.TB, p *harness.Proxy, config harness.Config) {
	t.Helper()
	if err := p.Reload(config); err != nil {
		t.Fatal(err)
	}
}

func TestStatusPathShowsOnlyTheCallersOwnKey(t *testing.T) {
	r := plainRig(t, "status_path /v1/idempotency/")
	ask := func(key string, headers ...string) harness.Reply {
		return r.Client.Do(r.Client.Request(http.MethodGet, "/v1/idempotency/"+key, "", "", headers...))
	}
	r.pay("a/b c").WantFirst(t, 201)
	if got := ask("a%2Fb%20c"); got.Status != 200 || got.Body != `{"key":"a/b c","state":"confirmed","status":201}`+"\n" {
		t.Errorf("got %v", got)
	}
	others, unused := ask("a%2Fb%20c", "Authorization", "Bearer other"), ask("unused")
	if others.WantProblem(t, 404, "KEY_NOT_FOUND").Body != unused.Body || others.State() != "" {
		t.Errorf("another caller's key gives %v, and an unused one %v", others, unused)
	}
	ask("%00").WantProblem(t, 404, "KEY_NOT_FOUND")
	ask("k", "Authorization", "").WantProblem(t, 401, "CREDENTIAL_MISSING")
	r.ledger.WantTotal(t, 1)
}

func TestUniqueKeysStopsAKeyOfTheFirstReleaseInAnotherLetterCase(t *testing.T) {
	ledger := harness.StartLedger(t, nil)
	pay := func(d desk) { d.Client.Post(upperUUID, "1").WantFirst(t, 201) }
	d := upgraded(t, ledger, harness.Before(ledger, ""), pay, harness.Before(ledger, "unique_keys"))
	d.Client.Post(strings.ToLower(upperUUID), "1").WantProblem(t, 422, "CREDENTIAL_CHANGED")
}
