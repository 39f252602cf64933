package integration

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
)

type problemShape struct {
	Title, Detail, Code, ID, State string
	Status                         int
	Retryable                      *bool
	Differs                        []string
	OriginalStatus                 int `json:"original_status"`
	Error                          struct{ Code, Message string }
}

// wantProblemShape checks all that every error promises.
func wantProblemShape(t testing.TB, reply harness.Reply, status int, name string, retryable bool) (p problemShape) {
	t.Helper()
	if err := json.Unmarshal([]byte(reply.WantProblem(t, status, name).Body), &p); err != nil {
		t.Fatal(err)
	}
	for promise, kept := range map[string]bool{
		"the media type":                reply.Header.Get("Content-Type") == "application/problem+json",
		"a title and a detail":          p.Title != "" && p.Detail != "",
		"the status":                    p.Status == status,
		"the error member":              p.Error.Code == p.Code && p.Error.Message != "",
		"retryable":                     p.Retryable != nil && *p.Retryable == retryable,
		"Retry-After only if retryable": (reply.Header.Get("Retry-After") != "") == retryable,
		"an id only with a record":      (p.ID != "") == (reply.State() != ""),
	} {
		if !kept {
			t.Errorf("want %s in %v", promise, reply)
		}
	}
	return p
}

func (r rig) payWithKeyLines(lines ...string) harness.Reply {
	request := r.Client.Request(http.MethodPost, "/pay", "", debitBody)
	request.Header["Idempotency-Key"] = lines
	return r.Client.Do(request)
}

func TestFormsOfOneKeyAreOneKey(t *testing.T) {
	eachRig(t, "", func(t *testing.T, r rig) {
		longest := strings.Repeat("k", 255)
		for bare, forms := range map[string][][]string{
			"abc":          {{`"abc"`}, {"abc", "abc"}, {"abc", `"abc"`}, {`"abc", "abc"`}},
			`a"b\c d`:      {{`"a\"b\\c d"`}},
			"{env.PATH}%s": {{`"{env.PATH}%s"`}},
			longest:        {{`"` + longest + `"`}},
		} {
			first := r.pay(bare).WantFirst(t, http.StatusCreated)
			for _, lines := range forms {
				r.payWithKeyLines(lines...).WantReplayOf(t, first)
			}
			if r.wantExecutions(t, bare, 1); r.Record(bare).Key != bare {
				t.Errorf("no record has the key %q", bare)
			}
		}
		r.ledger.WantTotal(t, 4)
	})
}

func TestUnusableKeyOrCredentialIsRefused(t *testing.T) {
	eachRig(t, "", func(t *testing.T, r rig) {
		for _, lines := range [][]string{
			{""}, {`""`}, {strings.Repeat("k", 256)}, {"clé"}, {"a\tb"}, {`"open`}, {`"a\n"`}, {`"a"b`}, {"a", "b"}, {`"a", "b"`},
		} {
			wantProblemShape(t, r.payWithKeyLines(lines...), http.StatusBadRequest, "KEY_INVALID", false)
		}
		wantProblemShape(t, r.pay(""), http.StatusBadRequest, "KEY_MISSING", false)
		wantProblemShape(t, r.pay("k", "Authorization", ""), http.StatusUnauthorized, "CREDENTIAL_MISSING", false)
		r.ledger.WantTotal(t, 0)
	})
}

func TestCredentialAndKeyDoNotRunTogether(t *testing.T) {
	eachRig(t, "", func(t *testing.T, r rig) {
		pairs := [][2]string{{"a_b", "c"}, {"a", "b_c"}, {"a", "B_c"}, {"a", "c"}, {"a:b", "c"}, {"a", "b:c"}}
		var firsts []harness.Reply
		for _, pair := range pairs {
			firsts = append(firsts, r.pay(pair[1], "Authorization", pair[0]).WantFirst(t, http.StatusCreated))
		}
		for i, pair := range pairs {
			r.pay(pair[1], "Authorization", pair[0]).WantReplayOf(t, firsts[i])
		}
		if got := len(r.Records("")); got != len(pairs) {
			t.Errorf("%d records, want %d", got, len(pairs))
		}
	})
}

// treatmentOf sends a request twice, and names what became of it.
func (r rig) treatmentOf(method, key string, headers ...string) string {
	send := func() harness.Reply { return r.Client.Do(r.Client.Request(method, "/pay", key, "", headers...)) }
	switch first, second := send(), send(); {
	case first.Code() == "IDEMPOTENCY_KEY_MISSING":
		return "refused"
	case first.State() == "confirmed" && second.Replayed():
		return "protected"
	case second.Status == http.StatusCreated && second.State() == "" && !second.Replayed():
		return "passed"
	default:
		return second.String()
	}
}

func TestMethodsThatNeedAKey(t *testing.T) {
	t.Parallel()
	// For each method: its treatment with a key, and without.
	for settings, methods := range map[string]map[string][2]string{
		"": {
			"POST": {"protected", "refused"}, "PATCH": {"protected", "refused"},
			"PUT": {"protected", "passed"}, "DELETE": {"protected", "passed"},
			"GET": {"passed", "passed"}, "HEAD": {"passed", "passed"}, "OPTIONS": {"passed", "passed"},
		},
		"methods GET DELETE": {
			"GET": {"protected", "refused"}, "DELETE": {"protected", "refused"},
			"PUT": {"protected", "passed"}, "POST": {"passed", "passed"},
		},
		"missing_key pass": {"POST": {"protected", "passed"}},
	} {
		t.Run(settings, func(t *testing.T) {
			eachRig(t, settings, func(t *testing.T, r rig) {
				for method, want := range methods {
					if got := [2]string{r.treatmentOf(method, method), r.treatmentOf(method, "")}; got != want {
						t.Errorf("%s with a key and without: %q, want %q", method, got, want)
					}
				}
			})
		})
	}
}

func TestKeyHeaderReplacesTheDefault(t *testing.T) {
	eachRig(t, "key_header x-request-id", func(t *testing.T, r rig) {
		got := [2]string{r.treatmentOf(http.MethodPost, "", "X-Request-Id", "k"), r.treatmentOf(http.MethodPost, "k")}
		if got != [2]string{"protected", "refused"} {
			t.Errorf("with the named header and with the default one: %q", got)
		}
	})
}
