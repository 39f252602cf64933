package outcome_test

import (
	"net/http"
	"slices"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/internal/fields"
	"github.com/caddyidempotency/caddy-idempotency/internal/outcome"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/response"
	"github.com/caddyidempotency/caddy-idempotency/internal/template"
)

const (
	confirmed = record.OutcomeConfirmed
	rejected  = record.OutcomeRejected
	released  = record.OutcomeReleased
	unknown   = record.OutcomeUnknown

	jsonType = "application/json"
	formType = "application/x-www-form-urlencoded"
)

func templates(texts ...string) (parsed []template.Template) {
	for _, text := range texts {
		parsed = append(parsed, template.Parse(text))
	}
	return parsed
}

func onField(result record.Outcome, name string, values ...string) outcome.Rule {
	path, err := fields.ParsePath(name)
	if err != nil {
		panic(err)
	}
	return outcome.Rule{Outcome: result, Fields: []outcome.Field{{Path: path, Values: templates(values...)}}}
}

func onStatus(result record.Outcome, statuses ...int) outcome.Rule {
	return outcome.Rule{Outcome: result, Statuses: statuses}
}

func lookup(name string) fields.Value {
	if name == "key" {
		return fields.Value{Kind: fields.String, Text: "tx-1"}
	}
	return fields.Value{}
}

type answer struct {
	status            int
	contentType, body string
	want              record.Outcome
}

func check(t *testing.T, given []outcome.Rule, answers ...answer) {
	t.Helper()
	rules := outcome.NewRules(given)
	for _, a := range answers {
		r := &response.Response{Status: a.status, Header: http.Header{"Content-Type": {a.contentType}}, Body: []byte(a.body)}
		if got, _ := rules.Judge(r, lookup, false); got != a.want {
			t.Errorf("%d %s %q: got %s, want %s", a.status, a.contentType, a.body, got, a.want)
		}
	}
}

func TestDefaults(t *testing.T) {
	for status, want := range map[int][2]record.Outcome{
		200: {confirmed, confirmed}, 204: {confirmed, confirmed}, 303: {confirmed, unknown}, 301: {unknown, unknown}, 499: {unknown, unknown},
		400: {rejected, unknown}, 404: {rejected, unknown}, 408: {unknown, unknown}, 500: {unknown, unknown}, 503: {unknown, unknown},
		307: {released, released}, 308: {released, released}, 401: {released, released}, 425: {released, released}, 429: {released, released},
	} {
		if got := defaultsFor(status, nil); got != want {
			t.Errorf("%d, for callers and for senders that redeliver: got %v, want %v", status, got, want)
		}
	}
	for status, want := range map[int]record.Outcome{202: confirmed, 303: confirmed, 403: unknown, 409: unknown, 429: released} {
		if got := defaultsFor(status, http.Header{"Retry-After": {"1"}})[0]; got != want {
			t.Errorf("%d with Retry-After: got %s, want %s", status, got, want)
		}
	}
}

func defaultsFor(status int, header http.Header) (outcomes [2]record.Outcome) {
	for i, redelivers := range []bool{false, true} {
		outcomes[i], _ = outcome.NewRules(nil).Judge(&response.Response{Status: status, Header: header}, lookup, redelivers)
	}
	return outcomes
}

func TestFirstRuleWhoseEveryLineMatchesWins(t *testing.T) {
	byHeader := onStatus(released, 5)
	byHeader.Headers = []outcome.Header{{Name: "content-type", Values: templates("text/maintenance")}}
	check(t, []outcome.Rule{byHeader, onStatus(confirmed, 409), onStatus(unknown, 4)},
		answer{503, "text/maintenance", "", released},
		answer{503, "text/html", "", unknown},
		answer{200, "text/maintenance", "", confirmed},
		answer{409, "", "", confirmed},
		answer{404, "", "", unknown},
	)
}

func TestFieldValues(t *testing.T) {
	rules := []outcome.Rule{onField(rejected, "json.error"), onField(confirmed, "json.code", "0", "true", "{key}", "{unset}")}
	check(t, rules,
		answer{200, jsonType, `{"error":{},"code":0}`, rejected},
		answer{200, jsonType, `{"error":null,"code":0}`, confirmed},
		answer{200, jsonType, `{"code":"0"}`, confirmed},
		answer{200, jsonType, `{"code":true}`, confirmed},
		answer{200, jsonType, `{"code":"tx-1"}`, confirmed},
		answer{200, jsonType, `{"code":0.0}`, unknown},
		answer{200, jsonType, `{"code":""}`, unknown},
		answer{200, "text/plain", `OK`, unknown},
		answer{204, "", ``, unknown},
	)
	if names := outcome.NewRules(rules).Names(); !slices.Equal(names, []string{"key", "unset"}) {
		t.Errorf("the placeholders are %v", names)
	}
}

func TestAValueThatTheRequestLacksLetsNoLaterRuleSpeak(t *testing.T) {
	rules := outcome.NewRules([]outcome.Rule{onField(confirmed, "json.order", "{unset}"), onStatus(released, 200)})
	for body, want := range map[string]record.Outcome{`{"order":"1042"}`: unknown, `{}`: released} {
		answer := &response.Response{Status: 200, Body: []byte(body)}
		if got, _ := rules.Match(answer, rules.Read(answer), func(string) fields.Value { return fields.Value{} }); got != want {
			t.Errorf("%s is %s, want %s", body, got, want)
		}
	}
}

func TestOnlyABodyThatCannotHideARefusalReachesALaterRule(t *testing.T) {
	check(t, []outcome.Rule{onField(rejected, "json.status", "failed"), onStatus(confirmed, 200)},
		answer{200, "text/plain", "OK", confirmed},
		answer{200, "text/html", "Reçu\r\n", confirmed},
		answer{200, jsonType, "OK", confirmed},
		answer{200, "", "", confirmed},
		answer{200, jsonType, `{"status":"done"}`, confirmed},
		answer{200, "text/plain", `{"status":"failed"}`, rejected},

		answer{200, jsonType, `{"status":"fai`, unknown},
		answer{200, "text/plain", `{`, unknown},
		answer{200, jsonType, "\ufeff \n", unknown},
		answer{200, jsonType, `{"status":"done","status":"failed"}`, unknown},
		answer{200, jsonType, `{"status":"done"}{"status":"failed"}`, unknown},
		answer{200, "text/html", `Warning: line 3 {"status":"failed"}`, unknown},
		answer{200, "text/html", `<br><b>Fatal error</b>`, unknown},
		answer{200, "text/plain", "\x28\xb5\x2f\xfd", unknown},
	)
	check(t, []outcome.Rule{onField(rejected, "form.status", "failed"), onStatus(confirmed, 200)},
		answer{200, "text/plain", "OK", confirmed},
		answer{200, formType, "status=done&status=failed", unknown},
		answer{200, "multipart/form-data; boundary=b", "--b\r\nContent-Disp", unknown},
	)
}

func TestBrokenAnswerSettlesNothingButAnErrorPageKeepsItsStatus(t *testing.T) {
	const page = "<!DOCTYPE html><p>Try later"
	for name, cut := range map[string]string{"json.posted": `{"posted":tr`, "xml.R.Posted": "<R><Posted>"} {
		check(t, []outcome.Rule{onField(confirmed, name), onStatus(released, 503)},
			answer{503, "", cut, unknown},
			answer{303, "", cut, unknown},
			answer{409, "", cut, unknown},
			answer{503, "text/html; charset=utf-8", page, released},
			answer{404, "text/html", page, rejected},
			answer{429, jsonType, "Too many requests", released},
		)
	}
}

func TestPlainTextBody(t *testing.T) {
	check(t, []outcome.Rule{onField(confirmed, "text", "success"), onField(rejected, "text", "fail"), onField(rejected, "json.error")},
		answer{200, "text/html", " success\r\n", confirmed},
		answer{200, jsonType, "fail", rejected},
		answer{200, jsonType, `{"error":1}`, rejected},
		answer{200, "text/plain", "unsuccessful", unknown},
		answer{200, "text/plain", "", unknown},
	)
}

func onAbsent(result record.Outcome, name string) []outcome.Rule {
	rule := onField(result, name)
	rule.Fields[0].Absent = true
	return []outcome.Rule{rule}
}

func TestAFieldIsAbsentOnlyFromTheDocumentThatWouldHoldIt(t *testing.T) {
	check(t, onAbsent(released, "json.0"),
		answer{200, jsonType, " [ ]", released},
		answer{200, jsonType, `[{"id":1}]`, unknown},
		answer{200, jsonType, `{"error":"busy"}`, unknown},
		answer{200, jsonType, `[`, unknown},
		answer{200, jsonType, ``, unknown},
	)
	check(t, onAbsent(released, "json.data.0.id"),
		answer{200, jsonType, `{"data":[]}`, released},
		answer{200, jsonType, `{"error":"busy"}`, unknown},
	)
	check(t, onAbsent(confirmed, "json.errors.0"),
		answer{200, jsonType, `{}`, confirmed},
		answer{200, "text/plain", `{"errors":[null]}`, confirmed},
		answer{200, jsonType, `{"errors":[""]}`, unknown},
		answer{200, jsonType, ``, unknown},
		answer{200, jsonType, `OK`, unknown},
		answer{200, "text/html", `<html>Log in</html>`, unknown},
	)
	const gateway = `{"message":"no route"}`
	for _, result := range []record.Outcome{confirmed, rejected, released} {
		rules := onAbsent(result, "json.entry")
		check(t, rules, answer{200, jsonType, gateway, result}, answer{503, jsonType, gateway, unknown}, answer{503, jsonType, `{"entry":"absent"}`, result})
		rules[0].Statuses = []int{503}
		check(t, rules, answer{503, jsonType, gateway, result})
	}
	check(t, onAbsent(confirmed, "xml.R.Error"),
		answer{200, "text/xml", `<R/>`, confirmed},
		answer{200, "text/xml", `<R><Error/></R>`, unknown},
		answer{200, "text/html", `<html>Log in</html>`, unknown},
	)
	check(t, onAbsent(confirmed, "text"), answer{200, "", "\n", confirmed}, answer{200, "", "no", unknown})
}

func TestAnHTMLPageHidesWhatTheAnswerWas(t *testing.T) {
	check(t, []outcome.Rule{onField(rejected, "xml.R.Error"), onStatus(confirmed, 200)},
		answer{200, "text/html", "<!DOCTYPE html><html><body>Fatal error</body></html>", unknown},
		answer{200, "text/xml", `<!DOCTYPE R SYSTEM "r.dtd"><R/>`, confirmed},
	)
}
