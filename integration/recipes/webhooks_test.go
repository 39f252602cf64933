package recipes

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
)

func startWebhooks(t testing.TB, r *receiver, env ...string) site {
	return startRecipe(t, "webhooks", r.Ledger, append([]string{
		"WEBHOOK_SECRET=" + newSecret, "STRIPE_WEBHOOK_SECRET=" + newSecret, "RECONCILE_AFTER=100ms", "RELEASE_AFTER=200ms",
	}, env...)...)
}

func TestRedeliveryRunsOnceUnderEitherSecret(t *testing.T) {
	t.Parallel()
	eachSender(t, func(t *testing.T, send sender) {
		r, now := startReceiver(t), time.Now()
		s := startWebhooks(t, r, "OLD_WEBHOOK_SECRET="+oldSecret, "OLD_STRIPE_WEBHOOK_SECRET="+oldSecret)

		first := send(s, delivery{"evt_1", oldSecret, now.Add(-time.Minute)}).WantFirst(t, http.StatusOK)
		send(s, delivery{"evt_1", newSecret, now}).WantReplayOf(t, first)
		s.Restart()
		send(s, delivery{"evt_1", oldSecret, now.Add(time.Minute)}).WantReplayOf(t, first)
		r.WantTotal(t, 1)
	})
}

func TestForgeryNeitherTakesAKeyNorReadsAResult(t *testing.T) {
	t.Parallel()
	eachSender(t, func(t *testing.T, send sender) {
		r := startReceiver(t)
		s := startWebhooks(t, r)
		forge := func() {
			for _, forged := range []delivery{
				{"evt_1", wrongSecret, time.Now()},
				{"evt_1", oldSecret, time.Now()},
				{"evt_1", newSecret, time.Now().Add(-6 * time.Minute)},
			} {
				if reply := send(s, forged).WantProblem(t, http.StatusUnauthorized, "SIGNATURE_INVALID"); reply.State() != "" {
					t.Errorf("a forgery learned the state: %v", reply)
				}
			}
		}
		forge()
		send.now(s, "evt_1").WantFirst(t, http.StatusOK)
		forge()
		s.post("/webhooks/misspelled", "{}").WantFirst(t, http.StatusNotFound)
		s.Client.Do(s.Client.Request(http.MethodGet, "/events/stripe/evt_1", "", "")).WantFirst(t, http.StatusNotFound)
		r.WantTotal(t, 1)
	})
}

func TestFailedDeliveriesAreProcessedExactlyOnce(t *testing.T) {
	t.Parallel()
	eachSender(t, func(t *testing.T, send sender) {
		r := startReceiver(t)
		s := startWebhooks(t, r)
		failures := []failure{{status: 307}, {status: 401}, {status: 429}}
		for _, status := range []int{0, 301, 303, 400, 404, 422, 500, 503} {
			failures = append(failures, failure{status, false}, failure{status, true})
		}
		name := func(f failure) string { return fmt.Sprintf("evt_%d_%t", f.status, f.processed) }

		for _, f := range failures {
			r.failOnce(name(f), f)
			if reply := send.now(s, name(f)); reply.Status/100 == 2 {
				t.Fatalf("%s was acknowledged: %v", name(f), reply)
			}
		}
		for _, f := range failures {
			harness.Eventually(t, name(f)+" is acknowledged", func() bool { return send.now(s, name(f)).Status == http.StatusOK })
			r.wantProcessed(t, name(f), 1)
		}
	})
}

func TestEventThatIsTurnedAwayLeavesATrace(t *testing.T) {
	t.Parallel()
	r, send := startReceiver(t), standardSender(t)
	s := startWebhooks(t, r)
	statuses := []int{307, 308, 401, 425, 429, 500}
	for _, status := range statuses {
		event := fmt.Sprint("evt_", status)
		r.failOnce(event, failure{status: status})
		if reply := send.now(s, event); reply.State() != "unknown" {
			t.Fatalf("want %s held, got %v", event, reply)
		}
	}
	releases := fmt.Sprintf(`caddy_idempotency_resolved_total{by="reconcile",namespace="standard",outcome="released"} %d`, len(statuses))
	harness.Eventually(t, "the releases are counted", func() bool {
		return strings.Contains(s.Admin(http.MethodGet, "/metrics", "").Body, releases)
	})
	audit := s.Admin(http.MethodGet, "/idempotency/audit", "").Body
	for _, status := range statuses {
		if !strings.Contains(audit, fmt.Sprint("evt_", status)) {
			t.Errorf("evt_%d is not in the audit trail: %s", status, audit)
		}
	}
}

func TestEventThatReachesNoReceiverIsCounted(t *testing.T) {
	t.Parallel()
	s := startWebhooks(t, startReceiver(t), "BACKEND_ADDRESS="+harness.FreeAddr(t))
	standardSender(t).now(s, "evt_1").WantProblem(t, http.StatusBadGateway, "NOT_FORWARDED")
	harness.Eventually(t, "the delivery is counted", func() bool {
		return strings.Contains(s.Admin(http.MethodGet, "/metrics", "").Body, `{decision="not_forwarded",namespace="standard"} 1`)
	})
}

func TestEventOutlastsAnOutageOfThreeDays(t *testing.T) {
	t.Parallel()
	for mode, env := range map[string][]string{
		"reconcile": nil,
		"resend":    {"ON_UNKNOWN=resend 4d", "RELEASE_AFTER=30d"},
	} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			eachSender(t, func(t *testing.T, send sender) {
				r := startReceiver(t)
				r.setDown(true)
				s := startWebhooks(t, r, env...)
				for range 3 {
					if reply := send.now(s, "evt_1"); reply.Status/100 != 5 || reply.State() != "unknown" {
						t.Fatalf("want the event held and the sender told to retry, got %v", reply)
					}
					s = later(t, s, startWebhooks(t, r, env...), 25*time.Hour)
				}
				if age := time.Since(s.Record("evt_1").CreatedAt); age < 72*time.Hour {
					t.Fatalf("the record is only %v old", age)
				}
				r.setDown(false)
				harness.Eventually(t, "the event is acknowledged", func() bool { return send.now(s, "evt_1").Status == http.StatusOK })
				r.wantProcessed(t, "evt_1", 1)
			})
		})
	}
}

var exportedTime = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)`)

// later stands in for waiting: it moves a site's records to a new one, with
// every time in them set back.
func later(t *testing.T, from, to site, passed time.Duration) site {
	t.Helper()
	export := from.Admin(http.MethodGet, "/idempotency/export", "").WantFirst(t, http.StatusOK).Body
	from.Kill()
	var aged strings.Builder
	for text := range strings.Lines(export) {
		var line struct {
			Type string
			Data json.RawMessage
		}
		if err := json.Unmarshal([]byte(text), &line); err != nil {
			t.Fatal(err)
		}
		data := exportedTime.ReplaceAllFunc(line.Data, func(stamp []byte) []byte {
			at, _ := time.Parse(time.RFC3339Nano, string(stamp))
			return at.Add(-passed).AppendFormat(nil, time.RFC3339Nano)
		})
		fmt.Fprintf(&aged, `{"type":%q,"crc32c":%d,"data":%s}`+"\n", line.Type, crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)), data)
	}
	to.Admin(http.MethodPost, "/idempotency/import", aged.String()).WantFirst(t, http.StatusOK)
	return to
}

func BenchmarkWebhooks(b *testing.B) {
	for _, name := range []string{"standard", "stripe"} {
		b.Run(name, func(b *testing.B) {
			s, send := startWebhooks(b, startReceiver(b)), senders[name](b)
			benchmarkRecipe(b, func(number int64) harness.Reply { return send.now(s, fmt.Sprint("evt_", number)) })
		})
	}
}
