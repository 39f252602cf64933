package record

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func queuedIn(line string) func(*Claim) {
	return func(c *Claim) {
		if c.Enqueue = new(Enqueue); line != "" {
			c.Enqueue.Lines = []ID{idOf(line)}
		}
	}
}

func TestAQueuedEventNeverExpires(t *testing.T) {
	s := newTable(t)
	s.want(s.claim("a", queuedIn(""), func(c *Claim) { c.Request.KeepKey = time.Second }), Accepted)
	s.at.Now = s.at.Now.AddDate(10, 0, 0)
	s.finish(s.want(s.deliver(idOf("a")), Forward), OutcomeUnknown)
	s.at.Now = s.at.Now.AddDate(10, 0, 0)
	if r := s.resolve(idOf("a"), OutcomeReleased).Record; r.State != Queued || !r.HasRequest {
		t.Errorf("got %+v", r)
	}
}

func TestAnUnknownRecordFromBeforeTheInboxKeepsItsRedelivery(t *testing.T) {
	s := newTable(t)
	s.at.Inbox = true
	s.finish(s.claim("a"), OutcomeUnknown)
	s.want(s.claim("a", queuedIn("")), Held)
	if state := s.resolve(idOf("a"), OutcomeReleased).Record.State; state != Queued {
		t.Errorf("an acknowledged event is %q after its release", state)
	}
}

func TestALateSuccessStopsAnEventThatWasReleasedTooEarly(t *testing.T) {
	s := newTable(t)
	s.claim("a", queuedIn(""))
	slow := s.deliver(idOf("a"))
	s.at.Now = s.at.Now.Add(time.Hour)
	s.apply(idOf("a"), Tick{})
	s.resolve(idOf("a"), OutcomeReleased)
	if late := s.finish(slow, OutcomeConfirmed); late.Record.State != Confirmed || late.Audit == nil {
		t.Errorf("got %q and %+v", late.Record.State, late.Audit)
	}
}

func TestOnlyResendSendsAnUnknownEventAgain(t *testing.T) {
	for maxAge, want := range map[time.Duration]Verdict{0: Ignored, time.Hour: Resend} {
		s := newTable(t)
		s.at.RedeliverFor = maxAge
		s.claim("a", queuedIn(""))
		s.at.Now = s.at.Now.Add(48 * time.Hour) // the age counts from the first delivery
		s.finish(s.deliver(idOf("a")), OutcomeUnknown)
		s.at.Now = s.at.Now.Add(time.Minute)
		s.want(s.deliver(idOf("a")), want)
	}
}

func TestEveryAcknowledgedEventArrivesOnceAndInOrder(t *testing.T) {
	const events = 12
	for seed := range uint64(600) {
		s, random := newTable(t), rand.New(rand.NewPCG(seed, 2))
		var accepted, dropped []ID
		var calls []Result
		arrived := map[ID][]ID{} // by line
		ran := func(id ID) bool { return slices.Contains(arrived[s.records[id].Delivery.Line], id) }
		for step := 0; step < 60 || len(calls) > 0 || slices.ContainsFunc(accepted, func(id ID) bool { return !s.records[id].State.Settled() }); step++ {
			if step > 20_000 {
				t.Fatalf("seed %d: stuck: %+v", seed, s.records)
			}
			n := random.IntN(events)
			id := idOf(fmt.Sprint("event", n))
			switch action := random.IntN(20); {
			case action < 5:
				if s.claim(fmt.Sprint("event", n), queuedIn(fmt.Sprint("line", n%2))).Verdict == Accepted {
					accepted = append(accepted, id)
				}
			case action < 13:
				s.at.Now = s.at.Now.Add(time.Second)
				if claim := s.deliver(id); claim.Verdict.Sends() {
					calls = append(calls, claim)
				}
			case action < 17 && len(calls) > 0:
				call, outcome := calls[0], []Outcome{OutcomeConfirmed, OutcomeUnknown, OutcomeReleased}[random.IntN(3)]
				if line := call.Record.Delivery.Line; outcome == OutcomeConfirmed || outcome == OutcomeUnknown && random.IntN(2) == 0 {
					arrived[line] = append(arrived[line], call.Record.ID)
				}
				if calls = calls[1:]; random.IntN(8) > 0 { // or the proxy dies
					s.finish(call, outcome)
				}
			case slices.ContainsFunc(calls, func(call Result) bool { return call.Record.ID == id }):
			case action < 19 && s.apply(id, Tick{}).Record.State == Unknown:
				s.resolve(id, map[bool]Outcome{true: OutcomeConfirmed, false: OutcomeReleased}[ran(id)])
			case action == 19 && random.IntN(10) == 0 && s.records[id].State == Queued:
				s.want(s.resolve(id, OutcomeRejected), Applied)
				dropped = append(dropped, id)
			}
		}
		for _, line := range []ID{idOf("line0"), idOf("line1")} {
			want := slices.DeleteFunc(slices.Clone(accepted), func(id ID) bool {
				return s.records[id].Delivery.Line != line || slices.Contains(dropped, id)
			})
			if _, left := s.records[line]; left || !slices.Equal(arrived[line], want) {
				t.Fatalf("seed %d: arrived %v, want %v; the line is left behind: %v", seed, arrived[line], want, left)
			}
		}
	}
}

func TestAnEventThatWasDroppedUnsentIsNotFreedByAPlainRelease(t *testing.T) {
	s := newTable(t)
	s.claim("a", queuedIn(""), func(c *Claim) { c.Request.KeepResponse = 0 })
	dropped := s.resolve(idOf("a"), OutcomeRejected).Record
	s.want(s.apply(dropped.ID, &Resolve{Outcome: OutcomeReleased, Version: dropped.Version}), NotAllowed)
}
