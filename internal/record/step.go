package record

import "time"

// Outcome is what an answer, a look-up or an operator says became of a request.
type Outcome string

// The outcomes. Released means that it certainly did nothing.
const (
	OutcomeConfirmed Outcome = "confirmed"
	OutcomeRejected  Outcome = "rejected"
	OutcomeUnknown   Outcome = "unknown"
	OutcomeReleased  Outcome = "released"
)

// Outcomes lists every outcome.
var Outcomes = []Outcome{OutcomeConfirmed, OutcomeRejected, OutcomeUnknown, OutcomeReleased}

// Settles reports whether the outcome spends the key for good.
func (o Outcome) Settles() bool { return State(o).Settled() }

// Verdict is the state machine's answer to an event.
type Verdict string

// Verdicts on a [Claim].
const (
	Forward            Verdict = "forward"
	Resend             Verdict = "resend"
	Replay             Verdict = "replay"
	Conflict           Verdict = "conflict"
	InProgress         Verdict = "in progress"
	Held               Verdict = "held"
	ResultUnavailable  Verdict = "result unavailable"
	RejectedUnanswered Verdict = "rejected unanswered"
)

// Verdicts on the other events.
const (
	Applied    Verdict = "applied"
	Ignored    Verdict = "ignored"
	NotFound   Verdict = "not found"
	Stale      Verdict = "stale"
	NotAllowed Verdict = "not allowed"
)

// Moment is the world outside the record when an event arrives.
type Moment struct {
	Now time.Time
	// Abandoned says that the process of the running attempt is dead.
	Abandoned bool
	// LookupAfter is how long a record is unknown before its first look-up,
	// or zero where its namespace does not reconcile.
	LookupAfter time.Duration
}

// Event is something that happens to a key.
type Event interface {
	apply(r *Result, at Moment)
}

// Result is the effect of an event.
type Result struct {
	// Record is the record afterwards; its state is Absent if the key is free.
	Record  Record
	Verdict Verdict
	// Changed says that the verdict holds only once Record and Audit are stored.
	Changed bool
	// Lapsed says that time alone changed the record. Any later step finds
	// the same, so the verdict does not depend on storing it.
	Lapsed bool
	// Responds says that the event's response is to be stored with the record.
	Responds bool
	Audit    *Audit
	// By is who confirmed, rejected or released the record, if this event did.
	By Source
	// Differs names the parts of a Conflict.
	Differs []string
	// Why explains NotAllowed.
	Why string
}

// Step applies what time has done to a record, and then an event.
func Step(r Record, event Event, at Moment) Result {
	result := Result{Record: r, Verdict: Ignored}
	result.Lapsed = result.Record.lapse(at)
	// A call through the interface would move every result to the heap.
	switch event := event.(type) {
	case *Claim:
		event.apply(&result, at)
	case *Finish:
		event.apply(&result, at)
	default:
		moved := result
		event.apply(&moved, at)
		return moved
	}
	return result
}

// Tick is the passing of time, and nothing else.
type Tick struct{}

func (Tick) apply(*Result, Moment) {}

func (r *Record) lapse(at Moment) bool {
	switch {
	case r.Running() && at.Abandoned:
		r.hold(CauseCrash, ByProxy, at)
	case r.Running() && reached(r.Deadline, at.Now):
		r.hold(CauseTimeout, ByProxy, at)
	case reached(r.KeyExpiry(), at.Now):
		r.free()
	case reached(r.ResponseExpiry(), at.Now):
		r.HasResponse = false
	case r.State == Unknown && r.awaitsSchedule(at):
		r.Lookup.Next = r.UnknownAt.Add(at.LookupAfter)
	case at.LookupAfter == 0 && reached(r.Lookup.Next, at.Now.Add(-lookupGrace)):
		r.Lookup.Next = time.Time{}
	default:
		return false
	}
	return true
}

// lookupGrace is how long a node that does not reconcile a namespace leaves an
// overdue look-up to the nodes that may.
const lookupGrace = time.Minute

func (r *Record) awaitsSchedule(at Moment) bool {
	return at.LookupAfter > 0 && r.Lookup.Next.IsZero() && !r.Lookup.Paused
}

func reached(due, now time.Time) bool { return !due.IsZero() && !now.Before(due) }

// hold ends the running attempt with nothing known.
func (r *Record) hold(cause Cause, by Source, at Moment) {
	r.State, r.Cause, r.UnknownAt, r.Deadline = Unknown, cause, at.Now, time.Time{}
	// Resends must not put off a look-up for ever, so an earlier one stands.
	if r.awaitsSchedule(at) {
		r.Lookup.Next = at.Now.Add(at.LookupAfter)
	}
	r.note(Entry{At: at.Now, Event: string(Unknown), By: by, Detail: string(cause)})
}

func (r *Record) free() { *r = Record{ID: r.ID, Revision: r.Revision} }

// Answer describes the response that comes with a decision.
type Answer struct {
	Status int
	// Kept says that the response itself is there to be stored.
	Kept bool
}

// decide confirms, rejects or releases the record.
func (r *Result) decide(outcome Outcome, answer Answer, entry Entry) {
	r.Verdict, r.Changed, r.By = Applied, true, entry.By
	next := &r.Record
	if outcome == OutcomeReleased {
		next.free()
		return
	}
	next.State, next.Cause = State(outcome), ""
	next.SettledAt, next.SettledBy = entry.At, entry.By
	next.Deadline, next.Lookup.Next, next.Lookup.Paused = time.Time{}, time.Time{}, false
	next.Status, next.HasResponse, r.Responds = answer.Status, answer.Kept, answer.Kept
	entry.Event = string(outcome)
	next.note(entry)
}
