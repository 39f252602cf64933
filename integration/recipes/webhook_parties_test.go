package recipes

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"sync"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stripe/stripe-go/v85/webhook"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
)

var newSecret, oldSecret, wrongSecret = webhookSecret("new"), webhookSecret("old"), webhookSecret("bad")

func webhookSecret(name string) string {
	return "whsec_" + base64.StdEncoding.EncodeToString([]byte(name+" secret, for tests only"))
}

// delivery is one try at an event.
type delivery struct {
	event, secret string
	at            time.Time
}

// sender signs deliveries with its maker's library.
type sender func(site, delivery) harness.Reply

func standardSender(t testing.TB) sender {
	body := example(t, "bodies/standard-event.json")
	return func(s site, d delivery) harness.Reply {
		signer, err := standardwebhooks.NewWebhook(d.secret)
		if err != nil {
			return harness.Reply{Err: err}
		}
		signature, err := signer.Sign(d.event, d.at, []byte(body))
		if err != nil {
			return harness.Reply{Err: err}
		}
		return s.post("/webhooks/standard", body, "Webhook-Id", d.event, "Webhook-Timestamp", fmt.Sprint(d.at.Unix()), "Webhook-Signature", signature)
	}
}

func stripeSender(t testing.TB) sender {
	sample := example(t, "bodies/stripe-event.json")
	return func(s site, d delivery) harness.Reply {
		body := edit(sample, "evt_1042", d.event, `"pending_webhooks": 2`, fmt.Sprint(`"pending_webhooks": `, d.at.Unix()%7))
		signed := webhook.GenerateTestSignedPayload(&webhook.UnsignedPayload{Payload: []byte(body), Secret: d.secret, Timestamp: d.at})
		return s.post("/webhooks/stripe", body, "Stripe-Signature", signed.Header)
	}
}

func (send sender) now(s site, event string) harness.Reply {
	return send(s, delivery{event, newSecret, time.Now()})
}

var senders = map[string]func(testing.TB) sender{"standard": standardSender, "stripe": stripeSender}

func eachSender(t *testing.T, test func(*testing.T, sender)) {
	for name, newSender := range senders {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newSender(t))
		})
	}
}

// failure is how a receiver mishandles a delivery. With no status, it hangs up.
type failure struct {
	status    int
	processed bool
}

// receiver processes every delivery that it gets, with no deduplication.
type receiver struct {
	*harness.Ledger
	mu        sync.Mutex
	processed map[string]int
	failures  map[string]failure
	// down also fails the look-ups.
	down bool
}

func startReceiver(t testing.TB) *receiver {
	r := &receiver{processed: map[string]int{}, failures: map[string]failure{}}
	r.Ledger = harness.StartLedger(t, r.serve)
	return r
}

func (r *receiver) serve(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.down:
		w.WriteHeader(http.StatusServiceUnavailable)
	case request.Method == http.MethodGet:
		event, state := path.Base(request.URL.Path), "unprocessed"
		if r.processed[event] > 0 {
			state = "processed"
		}
		_, _ = fmt.Fprintf(w, `{"id":%q,"state":%q}`, event, state)
	default:
		var body struct{ ID string }
		_ = json.NewDecoder(request.Body).Decode(&body)
		r.process(w, cmp.Or(request.Header.Get("Webhook-Id"), body.ID))
	}
}

func (r *receiver) process(w http.ResponseWriter, event string) {
	planned, fails := r.failures[event]
	delete(r.failures, event)
	if !fails || planned.processed {
		r.processed[event]++
	}
	switch {
	case !fails:
		_, _ = io.WriteString(w, "stored "+event)
	case planned.status == 0:
		panic(http.ErrAbortHandler)
	default:
		w.WriteHeader(planned.status)
	}
}

func (r *receiver) failOnce(event string, how failure) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failures[event] = how
}

func (r *receiver) setDown(down bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.down = down
}

func (r *receiver) wantProcessed(t *testing.T, event string, want int) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := r.processed[event]; got != want {
		t.Errorf("%s was processed %d times, want %d", event, got, want)
	}
}
