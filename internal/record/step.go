package record

import (
	"slices"
	"time"
)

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
func (o Outcome) Settles() bool { return o == OutcomeConfirmed || o == OutcomeRejected }

// Verdict is the state machine's answer to an event.
type Verdict string

// Verdicts on a [Claim].
const (
	Forward            Verdict = "forward"
	Resend             Verdict = "resend"
	Accepted           Verdict = "accepted" // into an inbox
	Replay             Verdict = "replay"
	Conflict           Verdict = "conflict"
	InProgress         Verdict = "in progress"
	Held               Verdict = "held"
	ResultUnavailable  Verdict = "result unavailable"
	RejectedUnanswered Verdict = "rejected unanswered"
	CredentialChanged  Verdict = "credential changed"
	KeyCancelled       Verdict = "cancelled"
)

// Verdicts on the other events.
const (
	Applied    Verdict = "applied"
	Ignored    Verdict = "ignored"
	NotFound   Verdict = "not found"
	Stale      Verdict = "stale"
	NotAllowed Verdict = "not allowed"
)

// Sends reports whether the verdict permits one transmission.
func (v Verdict) Sends() bool { return v == Forward || v == Resend }

// Event is something that happens to a key.
type Event interface {
	apply(r *Result, at *Moment)
}

// Result is the effect of an event.
type Result struct {
	// Record is the record afterwards; its state is Absent if the key is free.
	Record  Record
	Verdict Verdict
	// Changed says that the verdict holds only once Record is stored.
	Changed bool
	// Lapsed says that time alone changed the record. Any later step finds
	// the same, so the verdict does not depend on storing it.
	Lapsed bool
	// Stores names the blob, brought by the event, that is to be stored with the record.
	Stores Blob
	// Audit is stored in the same commit. Without Changed, it is stored whatever
	// has become of the record since.
	Audit *Audit
	// By is who confirmed, rejected or released the record, if this event did.
	By Source
	// Differs names the parts of a Conflict.
	Differs []string
	// Why explains NotAllowed.
	Why string
	// Awaits is the record whose end an InProgress waits for.
	Awaits Version
	// Withheld says that the backend refused a provisional request. Its caller
	// is told to retry, and is not shown the refusal.
	Withheld bool
	// Objection is what would have stopped a claim that a dry run let through.
	Objection Verdict
}

// Version is a record as of one write.
type Version struct {
	ID       ID
	Revision uint64
}

// Step applies what time has done to a record, and then an event.
func Step(r Record, event Event, at Moment) Result {
	result := Result{Record: r}
	result.step(event, &at)
	return result
}

func (r *Result) step(event Event, at *Moment) {
	r.Verdict = Ignored
	r.Lapsed = r.Record.lapse(at) || r.Lapsed
	event.apply(r, at)
}

// start begins a transmission.
func (r *Result) start(verdict Verdict, attempt uint64, timeout time.Duration, by Source, at *Moment) {
	next, event := &r.Record, eventClaimed
	if verdict == Resend {
		next.Resends, event = next.Resends+1, eventResent
	} else {
		next.State = Pending
	}
	if verdict == Forward && next.Attempt != 0 && len(at.AnswerLabels) > 0 {
		// These name an earlier delivery, which did nothing. A look-up by them would say nothing of this one.
		next.Labels = slices.DeleteFunc(slices.Clone(next.Labels), func(label Label) bool { return slices.Contains(at.AnswerLabels, label.Name) })
	}
	next.Attempt, next.Deadline = attempt, at.latest().Add(timeout)
	next.note(Entry{At: at.Now, Event: event, By: by})
	r.Verdict, r.Changed = verdict, true
}

// markUnknown ends the running attempt with nothing known.
func (r *Record) markUnknown(cause Cause, by Source, at *Moment) {
	r.State, r.Cause, r.UnknownAt, r.Deadline = Unknown, cause, at.latest(), time.Time{}
	if r.HasRequest {
		r.Delivery.Failure, r.Delivery.Next = "unknown: "+string(cause), time.Time{}
	}
	r.schedule(at.steady(), at)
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
func (r *Result) decide(outcome Outcome, answer Answer, entry Entry, at *Moment) {
	r.Verdict, r.Changed, r.By = Applied, true, entry.By
	if outcome == OutcomeReleased {
		r.release(entry, at)
		return
	}
	answer.Kept = answer.Kept && r.Record.KeepResponse > 0
	r.Record.settle(State(outcome), answer, entry, at)
	if answer.Kept {
		r.Stores = ResponseBlob
	}
}

// release acts on proof that the request did nothing.
func (r *Result) release(entry Entry, at *Moment) {
	switch next := &r.Record; {
	case next.CancelledBy != nil:
		next.settle(Cancelled, Answer{}, entry, at)
	case next.HasRequest:
		next.requeue(entry, at)
	default:
		next.free()
	}
}

func (r *Record) settle(state State, answer Answer, entry Entry, at *Moment) {
	r.State, r.Cause, r.Provisional, r.Footprint.Stranger = state, "", false, false
	r.SettledAt, r.SettledBy = at.latest(), entry.By
	r.Deadline, r.Lookup.Next, r.Lookup.Paused, r.Delivery.Next = time.Time{}, time.Time{}, false, time.Time{}
	r.Status, r.HasResponse = answer.Status, answer.Kept
	r.HasRequest = r.HasRequest && r.KeepResponse > 0
	entry.Event = string(state)
	r.note(entry)
}
