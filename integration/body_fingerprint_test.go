package integration

import (
	"io"
	"mime/multipart"
	"net/http"
	"strings"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
)

func wantBodyConflictIn(t *testing.T, reply harness.Reply, part string) {
	t.Helper()
	if reply.WantProblem(t, http.StatusUnprocessableEntity, "CONFLICT"); !strings.Contains(reply.Body, `"differs":["`+part+`"]`) {
		t.Errorf("want only %s to differ, got %s", part, reply.Body)
	}
}

func TestBodyWrittenAnewIsAReplayOnlyUnderCanonical(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"bytes", "canonical"} {
		p, ledger := startWithBodySettings(t, "key {body.json.id}\nfingerprint "+mode)
		first := postBodyJSON(p, `{"id":1,"memo":"é","to":[1,2]}`).WantFirst(t, http.StatusCreated)
		for _, body := range []string{
			`{"to":[1,2],"memo":"é","id":1}`, `{ "id": 1, "memo": "é", "to": [1, 2] }`,
			"{\r\n\"id\":1,\r\n\"memo\":\"é\",\"to\":[1,2]}\r\n", `{"id":1,"memo":"\u00e9","to":[1,2]}`,
		} {
			if reply := postBodyJSON(p, body); mode == "canonical" {
				reply.WantReplayOf(t, first)
			} else {
				wantBodyConflictIn(t, reply, "body")
			}
		}
		wantBodyConflictIn(t, postBodyJSON(p, `{"id":1,"memo":"é","to":[2,1]}`), "body")
		ledger.WantTotal(t, 1)
	}
}

func TestBodyUploadWithANewBoundaryIsAReplay(t *testing.T) {
	t.Parallel()
	p, ledger := startWithBodySettings(t, "key {body.form.ref}\nfingerprint canonical")
	upload := func(content string) harness.Reply {
		var body strings.Builder
		form := multipart.NewWriter(&body) // picks a random boundary
		file, _ := form.CreateFormFile("statement", "march.csv")
		_, _ = io.WriteString(file, content)
		_ = form.WriteField("ref", "batch-1")
		_ = form.Close()
		return postBodyAs(p, form.FormDataContentType(), body.String())
	}
	rows := strings.Repeat("acct-7,1250\r\n", 20_000)
	first := upload(rows).WantFirst(t, http.StatusCreated)
	upload(rows).WantReplayOf(t, first)
	wantBodyConflictIn(t, upload(rows+"acct-8,1\r\n"), "body")
	ledger.WantTotal(t, 1)
}

func TestBodyThatCannotBeParsedIsComparedByItsBytes(t *testing.T) {
	t.Parallel()
	p, ledger := startWithBodySettings(t, "fingerprint canonical")
	first := p.Client.Post("k", `{"a":1,"a":2}`).WantFirst(t, http.StatusCreated)
	p.Client.Post("k", `{"a":1,"a":2}`).WantReplayOf(t, first)
	wantBodyConflictIn(t, p.Client.Post("k", `{"a":2}`), "body")
	wantBodyConflictIn(t, p.Client.Post("k", `{"a":1, "a":2}`), "body")
	ledger.WantTotal(t, 1)
}

func TestBodyBytesMatchWhateverTheFingerprintWas(t *testing.T) {
	t.Parallel()
	ledger := harness.StartLedger(t, nil)
	modes := []string{
		"fingerprint bytes", "fingerprint canonical {\nignore json.ts\nalso {header.X-Action}\n}", "fingerprint canonical {\nonly json.amount\nalso {host}\n}",
	}
	p := harness.Start(t, harness.Before(ledger, modes[0]))
	const body = `{"amount":5,"ts":1}`
	firsts := map[string]harness.Reply{}
	for i, mode := range append(modes, modes[0]) {
		if err := p.Reload(harness.Before(ledger, mode)); err != nil {
			t.Fatal(err)
		}
		key := string(rune('a' + i))
		firsts[key] = p.Client.Post(key, body, "X-Action", "debit").WantFirst(t, http.StatusCreated)
		for key, first := range firsts {
			p.Client.Post(key, body, "X-Action", "debit").WantReplayOf(t, first)
			wantBodyConflictIn(t, p.Client.Post(key, `{"amount":6,"ts":1}`, "X-Action", "debit"), "body")
		}
	}
	ledger.WantTotal(t, len(firsts))
}

func TestBodyFingerprintIgnoresAndAddsWhatItIsTold(t *testing.T) {
	t.Parallel()
	p, ledger := startWithBodySettings(t, "fingerprint canonical {\nignore json.meta.ts\nalso {header.SOAPAction}\n}")
	first := p.Client.Post("k", `{"meta":{"ts":1,"shop":1}}`, "SOAPAction", "debit").WantFirst(t, http.StatusCreated)
	p.Client.Post("k", `{"meta":{"shop":1}}`, "SOAPAction", "debit", "X-Trace", "2").WantReplayOf(t, first)
	wantBodyConflictIn(t, p.Client.Post("k", `{"meta":{"ts":1,"shop":2}}`, "SOAPAction", "debit"), "body")
	wantBodyConflictIn(t, p.Client.Post("k", `{"meta":{"ts":1,"shop":1}}`, "SOAPAction", "credit"), "also")
	ledger.WantTotal(t, 1)
}
