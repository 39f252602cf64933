package record

import (
	"fmt"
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

func (d *Resolve) apply(r *Result, at Moment) {
	found := &r.Record
	switch {
	case found.State == Absent:
		r.Verdict = NotFound
	case found.Version != d.Version || found.Version == 0:
		r.Verdict = Stale
	case d.objection(found) != "":
		r.Verdict, r.Why = NotAllowed, d.objection(found)
	default:
		r.Audit = found.audit(ActionResolve, at.Now, d.Actor, d.Reason)
		r.Audit.Outcome, r.Audit.Force = d.Outcome, d.Force
		r.decide(d.Outcome, d.Answer, Entry{At: at.Now, By: ByOperator, Actor: d.Actor, Detail: d.Reason})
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
	case d.Outcome != OutcomeReleased:
		return fmt.Sprintf("the record is already %s: it can only be released", r.State)
	case r.State == Confirmed && !d.Force:
		return "the record is confirmed, so a retry after a release would run it twice: add force if that is meant"
	default:
		return ""
	}
}

// Erase drops a settled record's response and labels. The key stays spent.
type Erase struct {
	Actor, Reason string
}

func (e Erase) apply(r *Result, at Moment) {
	found := &r.Record
	switch {
	case found.State == Absent:
		r.Verdict = NotFound
	case !found.State.Settled():
		r.Verdict, r.Why = NotAllowed, fmt.Sprintf("the record is %s: settle it first", found.State)
	default:
		r.Audit = found.audit(ActionErase, at.Now, e.Actor, e.Reason)
		found.HasResponse, found.Labels = false, nil
		found.note(Entry{At: at.Now, Event: "erased", By: ByOperator, Actor: e.Actor, Detail: e.Reason})
		r.Verdict, r.Changed = Applied, true
	}
}

// Import brings in a record from an export, unless its key is taken.
type Import struct {
	Record Record
}

func (i *Import) apply(r *Result, at Moment) {
	if r.Record.State != Absent {
		return
	}
	next := i.Record
	next.Revision, next.Version, next.Lookup.Next = r.Record.Revision, 0, time.Time{}
	next.Lookup.Paused = !next.State.Settled()
	if next.Running() {
		next.hold(CauseImported, ByProxy, at)
	}
	if next.lapse(at); next.State == Absent {
		return
	}
	r.Record, r.Verdict, r.Changed, r.Responds = next, Applied, true, next.HasResponse
}

// Imported is the end of a whole import.
type Imported struct{}

func (Imported) apply(r *Result, at Moment) {
	if r.Record.Lookup.Paused {
		r.Record.Lookup.Paused = false
		r.Record.lapse(at)
		r.Verdict, r.Changed = Applied, true
	}
}
