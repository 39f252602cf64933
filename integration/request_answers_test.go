package integration

import (
	"net/http"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
)

func TestFiftyIdenticalRequestsRunOnce(t *testing.T) {
	eachRig(t, "", func(t *testing.T, r rig) {
		release := r.hold(t, http.StatusCreated, `{"entry":1}`)
		replies := make(chan harness.Reply, 50)
		for range 50 {
			go func() { replies <- r.pay("k") }()
		}
		for range 49 {
			reply := (<-replies).WantProblem(t, http.StatusConflict, "IN_PROGRESS")
			if wantStateHeader(t, reply, "pending"); reply.Header.Get("Retry-After") == "" {
				t.Fatalf("no Retry-After in %v", reply)
			}
		}
		release()
		first := (<-replies).WantFirst(t, http.StatusCreated)
		wantStateHeader(t, r.pay("k").WantReplayOf(t, first), "confirmed")
		r.ledger.WantTotal(t, 1)
	})
}

func TestCallOutlivesItsClient(t *testing.T) {
	eachRig(t, "", func(t *testing.T, r rig) {
		release := r.hold(t, http.StatusCreated, `{"entry":1}`)
		r.payAndHangUp(t, "k")
		r.pay("k").WantProblem(t, http.StatusConflict, "IN_PROGRESS")
		release()
		r.AwaitState("k", "confirmed")
		r.pay("k").WantReplayOf(t, harness.Reply{Status: http.StatusCreated, Body: `{"entry":1}`})
		r.ledger.WantTotal(t, 1)
	})
}

func TestAnotherRequestUnderTheSameKeyConflicts(t *testing.T) {
	eachRig(t, "", func(t *testing.T, r rig) {
		wantConflicts := func(key, state string) {
			t.Helper()
			for _, c := range []struct {
				method, target, body string
				differs              []string
			}{
				{http.MethodPost, "/pay", `{"amount":501}`, []string{"body"}},
				{http.MethodPost, "/pay", "", []string{"body"}},
				{http.MethodPost, "/pay?dry_run=1", debitBody, []string{"query"}},
				{http.MethodPost, "/refund", debitBody, []string{"path"}},
				{http.MethodPatch, "/pay", debitBody, []string{"method"}},
				{http.MethodPut, "/a?b", "c", []string{"method", "path", "query", "body"}},
			} {
				reply := r.Client.Do(r.Client.Request(c.method, c.target, key, c.body))
				problem := wantProblemShape(t, reply, http.StatusUnprocessableEntity, "CONFLICT", false)
				if wantStateHeader(t, reply, state); !slices.Equal(problem.Differs, c.differs) {
					t.Errorf("%s %s differs in %v, want %v", c.method, c.target, problem.Differs, c.differs)
				}
			}
		}
		release := r.hold(t, http.StatusCreated, `{"entry":1}`)
		running := r.payLater("k")
		r.awaitExecution(t, "k")
		wantConflicts("k", "pending")
		release()
		first := (<-running).WantFirst(t, http.StatusCreated)
		wantConflicts("k", "confirmed")
		r.pay("k", "Content-Type", "text/plain", "X-Trace", "2").WantReplayOf(t, first)

		for state, status := range map[string]int{"rejected": 402, "unknown": 500} {
			r.ledger.Answer(harness.Respond(status, "{}"))
			r.pay(state).WantFirst(t, status)
			wantConflicts(state, state)
		}
		r.ledger.WantTotal(t, 3)
	})
}

// awaitArrivals waits until so many requests are in the proxy's handlers.
func awaitArrivals(t *testing.T, arrived *atomic.Int32, want int32) {
	t.Helper()
	harness.Eventually(t, "the requests arrive", func() bool { return arrived.Load() >= want })
}

// eachWaitingRig counts arrivals through a forward_auth just before the directive.
func eachWaitingRig(t *testing.T, test func(*testing.T, rig, *atomic.Int32)) {
	t.Parallel()
	harness.EachProtocol(t, func(t *testing.T, protocol harness.Protocol) {
		var arrived atomic.Int32
		door := harness.StartLedger(t, func(http.ResponseWriter, *http.Request) { arrived.Add(1) })
		ledger := harness.StartLedger(t, nil)
		site := "forward_auth " + door.Addr + " {\nuri /\n}\n" + harness.Directive("wait 2m") + "reverse_proxy " + ledger.Addr
		test(t, startRig(t, protocol, harness.Config{Site: site}, ledger), &arrived)
	})
}

func TestWaitersGetTheFirstResult(t *testing.T) {
	eachWaitingRig(t, func(t *testing.T, r rig, arrived *atomic.Int32) {
		release := r.hold(t, http.StatusCreated, `{"entry":1}`)
		running := r.payLater("k")
		r.awaitExecution(t, "k")
		waiters := []<-chan harness.Reply{r.payLater("k"), r.payLater("k"), r.payLater("k")}
		awaitArrivals(t, arrived, 4)
		r.Client.Post("k", "other").WantProblem(t, http.StatusUnprocessableEntity, "CONFLICT")
		release()
		first := (<-running).WantFirst(t, http.StatusCreated)
		for _, waiter := range waiters {
			(<-waiter).WantReplayOf(t, first)
		}
		r.ledger.WantTotal(t, 1)
	})
}

func TestOneWaiterTakesOverAReleasedKey(t *testing.T) {
	eachWaitingRig(t, func(t *testing.T, r rig, arrived *atomic.Int32) {
		release := r.hold(t, http.StatusTooManyRequests, "{}")
		running := r.payLater("k")
		r.awaitExecution(t, "k")
		r.ledger.Answer(nil)
		var waiters []<-chan harness.Reply
		for range 8 {
			waiters = append(waiters, r.payLater("k"))
		}
		awaitArrivals(t, arrived, 9)
		release()
		(<-running).WantFirst(t, http.StatusTooManyRequests)
		replays := 0
		for _, waiter := range waiters {
			if reply := <-waiter; reply.Status != http.StatusCreated || reply.Body != `{"entry":2}` {
				t.Errorf("a waiter got %v", reply)
			} else if reply.Replayed() {
				replays++
			}
		}
		if r.ledger.WantTotal(t, 2); replays != 7 {
			t.Errorf("%d of 8 waiters got a replay, want 7", replays)
		}
	})
}

func TestWaitEndsInProgress(t *testing.T) {
	eachRig(t, "wait 50ms", func(t *testing.T, r rig) {
		r.hold(t, http.StatusCreated, "{}")
		r.payAndHangUp(t, "k")
		wantProblemShape(t, r.pay("k"), http.StatusConflict, "IN_PROGRESS", true)
		r.ledger.WantTotal(t, 1)
	})
}
