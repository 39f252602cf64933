package record

import "fmt"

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
}

// effective is the outcome for the request as a whole. A resend knows only of
// itself: the try before it may have run, and its 4xx may mean "duplicate".
func (f *Finish) effective() (Outcome, Cause) {
	refused := f.Outcome == OutcomeRejected && !f.ByRule
	if f.Claimed.Resends > 0 && (refused || f.Outcome == OutcomeReleased) {
		if f.Answer.Status == 0 {
			return OutcomeUnknown, f.Claimed.Cause
		}
		return OutcomeUnknown, CauseStatus
	}
	return f.Outcome, f.Cause
}

func (f *Finish) apply(r *Result, at Moment) {
	found := &r.Record
	outcome, cause := f.effective()
	ours := found.State != Absent && found.Attempt == f.Claimed.Attempt
	switch {
	case ours && found.SettledBy == ByBackend:
		r.Verdict = Applied // a write repeated after a lost acknowledgement
	case !ours || found.State.Settled():
		f.auditContradiction(r, outcome, at)
	case outcome != OutcomeUnknown:
		r.decide(outcome, f.Answer, Entry{At: at.Now, By: ByBackend})
	case found.Running():
		found.Status = f.Answer.Status
		found.hold(cause, ByBackend, at)
		r.Verdict, r.Changed = Applied, true
	default:
		r.Verdict = Applied // the deadline came first, and said the same
	}
}

// auditContradiction leaves the record alone, but tells operators when a late
// result shows that a decision was wrong.
func (f *Finish) auditContradiction(r *Result, outcome Outcome, at Moment) {
	found := &r.Record
	wasReleased := !found.CreatedAt.Equal(f.Claimed.CreatedAt)
	var decision string
	switch {
	case wasReleased && outcome == OutcomeConfirmed:
		decision = "released"
	case wasReleased || outcome == OutcomeUnknown || !found.State.Settled():
		return
	case (outcome == OutcomeConfirmed) != (found.State == Confirmed):
		decision = string(found.State)
	default:
		return
	}
	reason := fmt.Sprintf("the call ended as %s after the record had been %s", outcome, decision)
	r.Audit = f.Claimed.audit(ActionLateResult, at.Now, string(ByBackend), reason)
	r.Audit.Version, r.Audit.From, r.Audit.Outcome = found.Version, found.State, outcome
	r.Changed = true
}
