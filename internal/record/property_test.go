package record

import (
	"math/rand/v2"
	"testing"
	"time"
)

// world is one key, a ledger that knows what really ran, and truthful
// reporters whose news may come late, twice or never.
type world struct {
	*key
	random  *rand.Rand
	resends bool
	// executed counts executions since the last first-time forward.
	executed int
	// news holds events that have happened and not yet arrived.
	news []Event
	seen map[string]int
}

func (w *world) truth() Outcome {
	if w.executed > 0 {
		return OutcomeConfirmed
	}
	return []Outcome{OutcomeRejected, OutcomeReleased}[w.random.IntN(2)]
}

func (w *world) retry() {
	claim := w.claim()
	if w.resends {
		resending(claim)
	}
	wasRunning := w.Running() && w.at.Now.Add(time.Microsecond).Before(w.Deadline) && !w.at.Abandoned
	verdict := w.step(claim).Verdict
	w.seen[string(verdict)]++
	switch {
	case verdict != Forward && verdict != Resend:
		return
	case wasRunning:
		w.t.Fatal("two transmissions at once")
	case verdict == Forward && w.executed > 0:
		w.t.Fatal("a second debit")
	}
	claimed := w.Record
	finish := &Finish{Claimed: &claimed, Outcome: Outcomes[w.random.IntN(len(Outcomes))], Cause: CauseStatus}
	if finish.Outcome == OutcomeConfirmed || finish.Outcome == OutcomeUnknown && w.random.IntN(2) == 0 {
		w.executed++
	}
	finish.Answer = Answer{Status: 200 + int(w.attempts), Kept: finish.Outcome.Settles()}
	w.news = append(w.news, finish)
}

func (w *world) act() {
	switch w.random.IntN(9) {
	case 0, 1:
		w.retry()
	case 2:
		w.wait(time.Duration(w.random.IntN(90)) * time.Second)
		w.step(Tick{})
	case 3:
		w.at.Abandoned = w.random.IntN(4) == 0
	case 4:
		w.news = append(w.news, w.resolve(w.truth()))
	case 5:
		if w.step(Lease{For: time.Second}).Verdict == Applied {
			w.news = append(w.news, &Finding{Version: w.Version, Began: w.at.Now, Outcome: w.truth()})
		}
	default:
		if len(w.news) > 0 {
			w.seen[string(w.step(w.news[len(w.news)-1-w.random.IntN(min(4, len(w.news)))]).By)]++
		}
	}
}

func TestNoOrderOfEventsPaysTwiceOrChangesAnAnswer(t *testing.T) {
	seen := map[string]int{}
	for seed := range uint64(5000) {
		w := &world{key: newKey(t), random: rand.New(rand.NewPCG(seed, 1)), resends: seed%2 == 0, seen: seen}
		w.at.LookupAfter = time.Second
		for range 60 {
			before := w.Record
			w.act()
			switch {
			case before.State == Confirmed && (w.State != Confirmed || w.Status != before.Status),
				before.State == Rejected && w.State != Absent && (w.State != Rejected || w.Status != before.Status):
				t.Fatalf("seed %d: a settled answer changed from %+v to %+v", seed, before, w.Record)
			case w.State == Confirmed && w.executed == 0, w.State == Rejected && w.executed > 0:
				t.Fatalf("seed %d: %s after %d executions", seed, w.State, w.executed)
			case w.State == Absent && w.executed > 0:
				t.Fatalf("seed %d: the key is free after it ran", seed)
			case w.State != before.State && w.State != Absent && w.Version <= before.Version:
				t.Fatalf("seed %d: the state changed under version %d", seed, w.Version)
			}
		}
	}
	for _, want := range []string{"forward", "resend", "replay", "held", "in progress", "backend", "operator", "reconcile"} {
		if seen[want] < 100 {
			t.Errorf("%q came up only %d times", want, seen[want])
		}
	}
}
