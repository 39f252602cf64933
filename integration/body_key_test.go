package integration

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
)

// startWithBodySettings runs the directive before a ledger that answers 201.
func startWithBodySettings(t *testing.T, settings string) (*harness.Proxy, *harness.Ledger) {
	t.Helper()
	ledger := harness.StartLedger(t, nil)
	return harness.Start(t, harness.Before(ledger, settings)), ledger
}

// postBodyAs sends a body with no key header.
func postBodyAs(p *harness.Proxy, contentType, body string, headers ...string) harness.Reply {
	return p.Client.Post("", body, append(headers, "Content-Type", contentType)...)
}

func postBodyJSON(p *harness.Proxy, body string, headers ...string) harness.Reply {
	return postBodyAs(p, "application/json", body, headers...)
}

func wantKeyInvalidBecause(t *testing.T, reply harness.Reply, cause string) {
	t.Helper()
	if reply.WantProblem(t, http.StatusBadRequest, "KEY_INVALID"); !strings.Contains(reply.Body, cause) {
		t.Errorf("want the cause %q, got %s", cause, reply.Body)
	}
}

func TestBodyNumbersCountAsWritten(t *testing.T) {
	t.Parallel()
	p, ledger := startWithBodySettings(t, "key {body.json.id}\nfingerprint canonical {\nonly json.amount\n}")

	postBodyJSON(p, `{"id":9007199254740992,"amount":9007199254740992}`).WantFirst(t, http.StatusCreated)
	postBodyJSON(p, `{"id":9007199254740993,"amount":9007199254740992}`).WantFirst(t, http.StatusCreated)
	postBodyJSON(p, `{"id":9007199254740992,"amount":9007199254740993}`).WantProblem(t, http.StatusUnprocessableEntity, "CONFLICT")

	first := postBodyJSON(p, `{"id":12,"amount":5}`).WantFirst(t, http.StatusCreated)
	postBodyJSON(p, `{"id":"12","amount":5}`).WantReplayOf(t, first)
	postBodyJSON(p, `{"id":12,"amount":5.0}`).WantProblem(t, http.StatusUnprocessableEntity, "CONFLICT")
	ledger.WantTotal(t, 3)
}

func TestBodyKeyOfSeveralParts(t *testing.T) {
	t.Parallel()
	p, ledger := startWithBodySettings(t, "key {body.json.round} {body.json.bets.0.id}")
	bet := func(round, id string) harness.Reply {
		return postBodyJSON(p, `{"round":`+round+`,"bets":[{"id":`+id+`}]}`, "Idempotency-Key", "not used")
	}

	bet(`"é"`, `7`).WantFirst(t, http.StatusCreated)
	p.AwaitState("é:7", "confirmed")
	// Operators see one text for these two, but they are two keys.
	first := bet(`"a:b"`, `"c"`).WantFirst(t, http.StatusCreated)
	bet(`"a"`, `"b:c"`).WantFirst(t, http.StatusCreated)
	bet(`"a:b"`, `"c"`).WantReplayOf(t, first)

	longest := `"` + strings.Repeat("x", 255) + `"`
	bet(longest, longest).WantFirst(t, http.StatusCreated)
	wantKeyInvalidBecause(t, bet(`"`+strings.Repeat("é", 128)+`"`, `1`), "255")
	bet(`null`, `1`).WantProblem(t, http.StatusBadRequest, "KEY_MISSING")
	postBodyJSON(p, `{"round":1,"bets":[]}`).WantProblem(t, http.StatusBadRequest, "KEY_MISSING")
	postBodyJSON(p, ``).WantProblem(t, http.StatusBadRequest, "KEY_MISSING")
	ledger.WantTotal(t, 4)
}

func TestBodyKeyIsTheSameInEveryFormOfARequest(t *testing.T) {
	t.Parallel()
	const clean, form = `{"id":"é1"}`, "application/x-www-form-urlencoded"
	for field, forms := range map[string][][2]string{
		"json.id": {
			{"application/json", clean}, {"Application/JSON; charset=UTF-8", clean}, {"application/vnd.x+json", clean},
			{"text/plain", clean}, {form, clean}, {"", clean}, {"application/json", "\ufeff" + clean},
		},
		"xml.Pay.Ref": {
			{"text/xml", `<Pay xmlns="urn:p"><Ref>é1</Ref></Pay>`},
			{"application/soap+xml", "\ufeff<p:Pay xmlns:p='urn:p'>\r\n <p:Ref>&#233;1</p:Ref></p:Pay>"},
			{"text/xml", "<?xml version='1.0' encoding='ISO-8859-1'?><Pay xmlns='urn:p'><Ref>\xe91</Ref></Pay>"},
			{"text/xml; charset=ISO-8859-1", "<Pay xmlns='urn:p'><Ref>\xe91</Ref></Pay>"},
		},
		"form.ref": {{form, "ref=%C3%A91&memo=a+b"}, {form + "; charset=UTF-8", "memo=a%20b&ref=%c3%a91"}},
	} {
		t.Run(field, func(t *testing.T) {
			t.Parallel()
			p, ledger := startWithBodySettings(t, "key {body."+field+"}\nfingerprint canonical")
			first := postBodyAs(p, forms[0][0], forms[0][1]).WantFirst(t, http.StatusCreated)
			for _, other := range forms[1:] {
				postBodyAs(p, other[0], other[1]).WantReplayOf(t, first)
			}
			p.AwaitState("é1", "confirmed")
			ledger.WantTotal(t, 1)
		})
	}
}

func TestBodyKeyFromTheQueryOfAGet(t *testing.T) {
	t.Parallel()
	for _, placeholder := range []string{"{query.ref}", "{body.query.ref}"} {
		p, ledger := startWithBodySettings(t, "methods GET\nkey "+placeholder+"\nfingerprint canonical {\nignore query.ts\n}")
		get := func(query string) harness.Reply {
			return p.Client.Do(p.Client.Request(http.MethodGet, "/pay?"+query, "", ""))
		}
		first := get("ref=a+1&amount=5&ts=1").WantFirst(t, http.StatusCreated)
		get("ts=2&amount=5&ref=a%201").WantReplayOf(t, first)
		get("ref=a+1&amount=6").WantProblem(t, http.StatusUnprocessableEntity, "CONFLICT")
		get("ref=a&ref=b").WantProblem(t, http.StatusBadRequest, "KEY_INVALID")
		get("amount=5").WantProblem(t, http.StatusBadRequest, "KEY_MISSING")
		ledger.WantTotal(t, 1)
	}
}

// Under missing_key pass, a key that cannot be read must not pass for none.
func TestBodyWithAnUnusableJSONKeyIsNotForwarded(t *testing.T) {
	t.Parallel()
	p, ledger := startWithBodySettings(t, "key {body.json.id}\nmissing_key pass")
	nested := func(levels int) string {
		return `{"id":1,"a":` + strings.Repeat("[", levels-1) + strings.Repeat("]", levels-1) + "}"
	}
	for body, cause := range map[string]string{
		`{"id":1,"id":2}`: "duplicate", `{"id":1,"\u0069d":1}`: "duplicate", `{"id":{"a":1}}`: "object", `{"id":true}`: "boolean",
		`{"id":1,"amount":5`: "cut short", `{"id":1}{"id":2}`: "trailing", `{"id":""}`: "empty", `{"id":"\ud800"}`: "Unicode",
		nested(201): "200 levels", nested(1_000_000): "200 levels",
	} {
		wantKeyInvalidBecause(t, postBodyJSON(p, body), cause)
	}
	ledger.WantTotal(t, 0)
	postBodyJSON(p, nested(200)).WantFirst(t, http.StatusCreated)
	for range 2 {
		postBodyJSON(p, `{"id":null}`).WantFirst(t, http.StatusCreated)
	}
}

func TestBodyWithXMLEntitiesFetchesAndExpandsNothing(t *testing.T) {
	t.Parallel()
	p, ledger := startWithBodySettings(t, "key {body.xml.Pay.Ref}")
	const pay = "<Pay><Ref>&e;</Ref></Pay>"
	for body, cause := range map[string]string{
		`<!DOCTYPE Pay [<!ENTITY e SYSTEM "http://` + ledger.Addr + `/entity">]>` + pay: "DOCTYPE",
		`<!DOCTYPE Pay [<!ENTITY a "aaaa"><!ENTITY e "&a;&a;&a;">]>` + pay:              "DOCTYPE",
		pay:                                   "entity",
		"<Pay><Ref>1</Ref><Ref>2</Ref></Pay>": "twice",
		"<Pay><Ref>1</Ref>":                   "cut short",
		"<Pay><Ref>1</Ref>" + strings.Repeat("<a>", 100_000): "200 levels",
	} {
		wantKeyInvalidBecause(t, postBodyAs(p, "text/xml", body), cause)
	}
	ledger.WantTotal(t, 0)
}

func TestBodyKeysThatAreRefusedHarmNoOtherCaller(t *testing.T) {
	t.Parallel()
	p, ledger := startWithBodySettings(t, "key {body.json.id}\nlabel memo {body.json.memo}")
	const callers = 60
	huge := strings.Repeat("x", 70_000)
	var replies [callers]harness.Reply
	var group sync.WaitGroup
	for i := range callers {
		id, memo := []string{"tx", huge, `a\u0000`}[i%3], []string{huge, `a\u0000`}[i%2]
		group.Go(func() {
			replies[i] = postBodyJSON(p, fmt.Sprintf(`{"id":"%s","memo":"%s"}`, id, memo), "Authorization", fmt.Sprint("caller-", i))
		})
	}
	group.Wait()
	for i, reply := range replies {
		if i%3 != 0 {
			reply.WantProblem(t, http.StatusBadRequest, "KEY_INVALID")
		} else if reply.WantFirst(t, http.StatusCreated).State() != "confirmed" {
			t.Errorf("want confirmed, got %v", reply)
		}
	}
	ledger.WantTotal(t, callers/3)
}
