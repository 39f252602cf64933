package integration

import (
	"compress/gzip"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
)

func TestOuterHeadersAreAddedOnceToEachAnswer(t *testing.T) {
	site := func(upstream string) string {
		return "header Access-Control-Allow-Origin {header.Origin}\nheader +Vary Origin\nheader >X-Late {header.Origin}\n" +
			harness.Directive("") + "reverse_proxy " + upstream
	}
	eachRigAt(t, site, func(t *testing.T, r rig) {
		preflight := r.Client.Request(http.MethodOptions, "/pay", "", "", "Origin", "preflight", "Authorization", "")
		first := r.pay("k", "Origin", "first").WantFirst(t, http.StatusCreated)
		for origin, reply := range map[string]harness.Reply{
			"first":     first,
			"preflight": r.Client.Do(preflight).WantFirst(t, http.StatusCreated),
			"replay":    r.pay("k", "Origin", "replay").WantReplayOf(t, first),
			"conflict":  r.Client.Post("k", "other", "Origin", "conflict").WantProblem(t, http.StatusUnprocessableEntity, "CONFLICT"),
		} {
			wantHeaderValues(t, reply.Header, "Access-Control-Allow-Origin", origin)
			wantHeaderValues(t, reply.Header, "X-Late", origin)
			wantHeaderValues(t, reply.Header, "Vary", "Origin")
		}
	})
}

func TestOuterEncodeServesEachClientItsOwnWay(t *testing.T) {
	site := func(upstream string) string {
		return "encode gzip\n" + harness.Directive("") + "reverse_proxy " + upstream
	}
	eachRigAt(t, site, func(t *testing.T, r rig) {
		body := `"` + strings.Repeat("receipt ", 500) + `"`
		r.ledger.Answer(harness.Respond(http.StatusCreated, body))
		first := r.pay("k", "Accept-Encoding", "gzip").WantFirst(t, http.StatusCreated)
		reader, err := gzip.NewReader(strings.NewReader(r.pay("k", "Accept-Encoding", "gzip").WantReplayOf(t, first).Body))
		if err != nil {
			t.Fatal(err)
		}
		if plain, err := io.ReadAll(reader); err != nil || string(plain) != body {
			t.Errorf("the encoded replay is %.40q (error: %v)", plain, err)
		}
		plain := r.pay("k").WantReplayOf(t, harness.Reply{Status: http.StatusCreated, Body: body})
		wantHeaderValues(t, plain.Header, "Content-Encoding")
	})
}

func TestFingerprintIsOfTheRequestBeforeARewrite(t *testing.T) {
	site := func(upstream string) string {
		return "rewrite * /index?at={time.now.unix_ns}\nmethod PATCH\n" + harness.Directive("") + "reverse_proxy " + upstream
	}
	eachRigAt(t, site, func(t *testing.T, r rig) {
		first := r.pay("k").WantFirst(t, http.StatusCreated)
		r.pay("k").WantReplayOf(t, first)
		r.Client.Do(r.Client.Request(http.MethodPost, "/refund", "k", debitBody)).WantProblem(t, http.StatusUnprocessableEntity, "CONFLICT")
		if record := r.Record("k"); record.Method != http.MethodPost || record.Path != "/pay" {
			t.Errorf("the record is of %s %s", record.Method, record.Path)
		}
	})
}

func TestForwardAuthRunsBeforeEveryAnswer(t *testing.T) {
	auth := harness.StartLedger(t, func(w http.ResponseWriter, request *http.Request) {
		user, _, valid := strings.Cut(request.Header.Get("Authorization"), "-token")
		if w.Header().Set("X-User", user); !valid {
			w.WriteHeader(http.StatusForbidden)
		}
	})
	site := func(upstream string) string {
		return "forward_auth " + auth.Addr + " {\nuri /\ncopy_headers X-User\n}\nidempotency {\ncredential {header.X-User}\n}\n" +
			"respond /local 202\nreverse_proxy /pay " + upstream
	}
	eachRigAt(t, site, func(t *testing.T, r rig) {
		as := func(path, key, token string) harness.Reply {
			return r.Client.Do(r.Client.Request(http.MethodPost, path, key, debitBody, "Authorization", token, "X-User", "a"))
		}
		// What forward_auth leaves behind must not pass for the backend's.
		r.ledger.Stop()
		as("/pay", "k", "a-token1").WantProblem(t, http.StatusBadGateway, "NOT_FORWARDED")
		as("/no-route", "k", "a-token1").WantProblem(t, http.StatusBadGateway, "NOT_FORWARDED")
		wantStateHeader(t, as("/local", "local", "a-token1").WantFirst(t, http.StatusAccepted), "confirmed")
		r.ledger.Start()

		first := as("/pay", "k", "a-token1").WantFirst(t, http.StatusCreated)
		as("/pay", "k", "a-token2").WantReplayOf(t, first)
		as("/pay", "k", "a").WantFirst(t, http.StatusForbidden)
		as("/pay", "k", "b-token1").WantFirst(t, http.StatusCreated)
		r.ledger.WantTotal(t, 2)
	})
}

func TestOnlyTheFirstMatchingHandlerClaims(t *testing.T) {
	site := func(upstream string) string {
		return harness.Directive("namespace outer") + "route {\n" +
			harness.Directive("namespace outer") + harness.Directive("namespace inner") + "reverse_proxy " + upstream + "\n}"
	}
	eachRigAt(t, site, func(t *testing.T, r rig) {
		first := r.pay("k").WantFirst(t, http.StatusCreated)
		r.pay("k").WantReplayOf(t, first)
		if r.ledger.WantTotal(t, 1); r.Record("k").Namespace != "outer" {
			t.Errorf("the record is %+v", r.Record("k"))
		}
	})
}

type loggedReport struct {
	Key, ID, State, Decision, Code string
	Label                          struct{ Account string }
}

func loggedReportOf(t *testing.T, p *harness.Proxy, mark string) loggedReport {
	var entry struct{ Idempotency loggedReport }
	harness.Eventually(t, mark+" is in the access log", func() bool {
		for line := range strings.Lines(p.Log()) {
			if strings.Contains(line, "handled request") && strings.Contains(line, mark) {
				return json.Unmarshal([]byte(line), &entry) == nil
			}
		}
		return false
	})
	return entry.Idempotency
}

func TestPlaceholdersAndAccessLogAgree(t *testing.T) {
	site := func(upstream string) string {
		const fields = "{http.idempotency.key}|{http.idempotency.id}|{http.idempotency.state}|" +
			"{http.idempotency.decision}|{http.idempotency.code}|{http.idempotency.label.account}"
		return "log\nheader >X-Report " + fields + "\n" + harness.Directive("label account {header.X-Account}") +
			"reverse_proxy " + upstream + " {\nheader_up X-Record {http.idempotency.id}\n}"
	}
	eachRigAt(t, site, func(t *testing.T, r rig) {
		r.ledger.Answer(func(w http.ResponseWriter, request *http.Request) {
			_, _ = io.WriteString(w, request.Header.Get("X-Record"))
		})
		var id string
		for _, c := range []struct{ mark, key, body, want string }{
			{"mark-first", "k", "a", "k|ID|confirmed|forwarded||acc-1"},
			{"mark-replay", "k", "a", "k|ID|confirmed|replayed||acc-1"},
			{"mark-conflict", "k", "b", "k|ID|confirmed|conflict|IDEMPOTENCY_CONFLICT|acc-1"},
			{"mark-keyless", "", "a", "|||key_missing|IDEMPOTENCY_KEY_MISSING|"},
		} {
			reply := r.Client.Post(c.key, c.body, "X-Account", "acc-1", "X-Mark", c.mark)
			if id == "" {
				if id = r.Record("k").ID; reply.Body != id {
					t.Errorf("the backend was given the id %q, want %q", reply.Body, id)
				}
			}
			want, log := strings.Replace(c.want, "|ID|", "|"+id+"|", 1), loggedReportOf(t, r.Proxy, c.mark)
			wantHeaderValues(t, reply.Header, "X-Report", want)
			if got := strings.Join([]string{log.Key, log.ID, log.State, log.Decision, log.Code, log.Label.Account}, "|"); got != want {
				t.Errorf("the access log has %q, want %q", got, want)
			}
		}
	})
}
