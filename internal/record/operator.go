package record

import (
	"fmt"
	"slices"
	"time"
)

// Resolve is an operator's decision about the record at Version.
type Resolve struct {
	Outcome       Outcome
	Version       uint64
	Force         bool
	Actor, Reason string
	Answer        Answer
}

func (d *Resolve) apply(r *Result, at *Moment) {
	found := &r.Record
	switch {
	case !found.State.Listed():
		r.Verdict = NotFound
	case found.Version != d.Version || found.Version == 0:
		r.Verdict = Stale
	case d.objection(found) != "":
		r.Verdict, r.Why = NotAllowed, d.objection(found)
	default:
		r.Audit = found.audit(ActionResolve, at.Now, d.Actor, d.Reason)
		r.Audit.Outcome, r.Audit.Force = d.Outcome, d.Force
		r.decide(d.Outcome, d.Answer, Entry{At: at.Now, By: ByOperator, Actor: d.Actor, Detail: d.Reason}, at)
	}
}

func (d *Resolve) objection(r *Record) string {
	switch {
	case !d.Outcome.Settles() && d.Outcome != OutcomeReleased:
		return "an operator can confirm, reject or release"
	case r.Running():
		return "the request is still running: wait for its result or its deadline"
	case r.State == Unknown:
		return ""
	case r.State == Queued && d.Outcome == OutcomeConfirmed:
		return "the event is queued, and has not reached the backend: reject it to drop it, or release it to deliver it now"
	case r.State == Queued:
		return ""
	case r.State == Cancelled:
		return "the record is cancelled: the operation that undoes it has been claimed, so it may never run"
	case d.Outcome != OutcomeReleased:
		return fmt.Sprintf("the record is already %s: it can only be released", r.State)
	case r.IsEvent() && !r.HasRequest && !d.Force:
		return "the event's request is no longer stored, so it cannot go back in the queue: add force to free its key, and have its sender send it again"
	case r.State == Confirmed && !d.Force:
		return "the record is confirmed, so a retry after a release would run it twice: add force if that is meant"
	default:
		return ""
	}
}

// Erase drops a settled record's blobs and labels. The key stays spent.
type Erase struct {
	Actor, Reason string
	// Sharer is an unsettled record whose look-up these labels show to be ambiguous, if there is one.
	Sharer ID
}

// ErasedAt returns when the record was last erased, or zero if its history does not show that.
func (r *Record) ErasedAt() time.Time {
	for _, entry := range slices.Backward(r.History) {
		if entry.Event == eventErased {
			return entry.At
		}
	}
	return time.Time{}
}

func (e Erase) apply(r *Result, at *Moment) {
	found := &r.Record
	switch {
	case !found.State.Listed():
		r.Verdict = NotFound
	case !found.State.Settled():
		r.Verdict, r.Why = NotAllowed, fmt.Sprintf("the record is %s: settle it first", found.State)
	case e.Sharer != ID{}:
		r.Verdict, r.Why = NotAllowed, fmt.Sprintf("record %s has the same look-up URL, and could be given this one's answer: settle that first", e.Sharer)
	default:
		found.HasResponse, found.HasRequest, found.Labels = false, false, nil
		r.Audit = found.audit(ActionErase, at.Now, e.Actor, e.Reason)
		found.note(Entry{At: at.Now, Event: eventErased, By: ByOperator, Actor: e.Actor, Detail: e.Reason})
		r.Verdict, r.Changed = Applied, true
	}
}
