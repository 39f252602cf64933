package record

import "time"

// Claim is a client's request, first or retried.
type Claim struct {
	Request Request
	// Attempt is a token that no other transmission has.
	Attempt uint64
	Timeout time.Duration
	// ResendFor is the age up to which an unknown record is sent again.
	ResendFor time.Duration
}

func (c *Claim) apply(r *Result, at Moment) {
	found := &r.Record
	if found.State == Absent {
		found.Request, found.State, found.CreatedAt = c.Request, Pending, at.Now
		c.start(r, Forward, "claimed", at.Now)
		return
	}
	r.Differs = differences(&found.Request, &c.Request)
	switch {
	case r.Differs != nil:
		r.Verdict = Conflict
	case found.Running():
		r.Verdict = InProgress
	case found.State == Unknown && c.ResendFor > 0 && at.Now.Sub(found.CreatedAt) < c.ResendFor:
		found.Resends++
		c.start(r, Resend, "resent", at.Now)
	case found.State == Unknown:
		r.Verdict = Held
	case found.HasResponse:
		r.Verdict = Replay
	case found.State == Rejected && found.Status == 0:
		r.Verdict = RejectedUnanswered
	default:
		r.Verdict = ResultUnavailable
	}
}

func (c *Claim) start(r *Result, verdict Verdict, event string, now time.Time) {
	r.Record.Attempt, r.Record.Deadline = c.Attempt, now.Add(c.Timeout)
	r.Record.note(Entry{At: now, Event: event, By: ByClient})
	r.Verdict, r.Changed = verdict, true
}
