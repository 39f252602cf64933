package record

import (
	"fmt"
	"slices"
)

// Finish is the end of a transmission.
type Finish struct {
	// Claimed is the record as the transmission's claim left it.
	Claimed *Record
	Outcome Outcome
	// ByRule says that an explicit rule gave the outcome, not a default.
	ByRule bool
	// Cause goes with OutcomeUnknown.
	Cause  Cause
	Answer Answer
	// Labels are those that were read from the response.
	Labels []Label
	// Stranger says that the backend turned away a caller that has never succeeded.
	Stranger bool
	// Obstacle says why the request was not sent, if that was not for want of a backend.
	Obstacle string
}

// effective is the outcome for the request as a whole. A resend knows only of
// itself: the try before it may have run, and its 4xx may mean "duplicate".
func (f *Finish) effective() (Outcome, Cause) {
	outcome := f.Outcome
	if f.withheld() {
		outcome = OutcomeReleased
	}
	if f.Claimed.Resends > 0 && (outcome == OutcomeRejected && !f.ByRule || outcome == OutcomeReleased) {
		if f.Answer.Status == 0 {
			return OutcomeUnknown, f.Claimed.Cause
		}
		return OutcomeUnknown, CauseStatus
	}
	return outcome, f.Cause
}

func (f *Finish) withheld() bool { return f.Claimed.Provisional && f.Outcome == OutcomeRejected }

func (f *Finish) apply(r *Result, at *Moment) {
	found := &r.Record
	outcome, cause := f.effective()
	r.Withheld = f.withheld()
	ours := found.State.Listed() && found.Attempt == f.Claimed.Attempt
	switch {
	case ours && found.SettledBy == ByBackend, ours && found.State == Queued && outcome == OutcomeReleased:
		r.Verdict = Applied // a write repeated after a lost acknowledgement
	case ours && found.State == Confirmed && found.SettledBy == ByProxy:
		// In a dry run, a duplicate succeeded first. Retries get the first request's success if it has one.
		if r.Verdict = Applied; outcome == OutcomeConfirmed {
			f.end(r, outcome, cause, at)
		}
	case !ours || found.State.Settled():
		r.Audit = f.contradiction(found, outcome, at)
	case found.State == Queued:
		// The event was released too early, but has not been sent again, so it is not too late.
		r.Audit = f.contradiction(found, outcome, at)
		f.end(r, outcome, cause, at)
	case outcome != OutcomeUnknown || found.Running():
		f.end(r, outcome, cause, at)
	default:
		// The deadline came first, and made it unknown already.
		found.addLabels(f.Labels)
		r.Verdict, r.Changed = Applied, f.Labels != nil
	}
}

func (f *Finish) end(r *Result, outcome Outcome, cause Cause, at *Moment) {
	found := &r.Record
	found.addLabels(f.Labels)
	if outcome == OutcomeUnknown {
		found.Status = f.Answer.Status
		found.markUnknown(cause, ByBackend, at)
		r.Verdict, r.Changed = Applied, true
		return
	}
	entry := Entry{At: at.Now, By: ByBackend}
	if outcome == OutcomeReleased && found.HasRequest {
		entry.Detail = f.whyReleased()
	}
	r.decide(outcome, f.Answer, entry, at)
	found.Footprint.Stranger = f.Stranger && found.State == Rejected && !found.IsEvent()
}

func (f *Finish) whyReleased() string {
	switch {
	case f.Obstacle != "":
		return f.Obstacle
	case f.withheld():
		return fmt.Sprintf("the backend refused it with %d, but the related operation may yet land", f.Answer.Status)
	case f.Answer.Status == 0:
		return "the backend could not be reached"
	default:
		return fmt.Sprintf("the backend answered %d", f.Answer.Status)
	}
}

// addLabels replaces the labels of the same names.
func (r *Record) addLabels(labels []Label) {
	for _, label := range labels {
		others := slices.DeleteFunc(slices.Clone(r.Labels), func(old Label) bool { return old.Name == label.Name })
		r.Labels = slices.Insert(others, len(others), label)
	}
}

// contradiction returns an audit entry if a late result shows that a decision was, or may have been, wrong.
func (f *Finish) contradiction(found *Record, outcome Outcome, at *Moment) *Audit {
	wasReleased := !found.CreatedAt.Equal(f.Claimed.CreatedAt) || !found.Delivery.Started.Equal(f.Claimed.Delivery.Started) ||
		found.State == Queued || found.State == Cancelled
	var decision string
	switch {
	case wasReleased && (outcome == OutcomeConfirmed || f.Outcome == OutcomeUnknown):
		decision = "released"
	case wasReleased || !outcome.Settles() || !found.State.Settled():
		return nil
	case (outcome == OutcomeConfirmed) != (found.State == Confirmed):
		decision = string(found.State)
	default:
		return nil
	}
	reason := fmt.Sprintf("the call ended as %s after the record had been %s", outcome, decision)
	audit := f.Claimed.audit(ActionLateResult, at.Now, string(ByBackend), reason)
	audit.Version, audit.From, audit.Outcome = found.Version, found.State, outcome
	if found.State.Settled() && found.Labels == nil {
		audit.Labels = nil // they may have been erased
	}
	return audit
}
