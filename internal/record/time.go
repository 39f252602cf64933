package record

import "time"

// Moment is the world outside the record when an event arrives.
type Moment struct {
	// Now is the store's clock.
	Now time.Time
	// Skew is how far that clock has stepped since the process began to read it.
	Skew time.Duration
	// Abandoned says that the process of the running attempt is dead.
	Abandoned bool
	Policy
}

// Policy is what the config says about the unsettled records of a namespace.
type Policy struct {
	// Inbox says that the config delivers its queued events.
	Inbox bool
	// LookupAfter is how long a record is unknown before its first look-up,
	// or zero where the namespace does not reconcile.
	LookupAfter time.Duration
	// RedeliverFor is how long an inbox resends an unknown event by itself.
	RedeliverFor time.Duration
	// AnswerLabels names the labels that are read from the headers of the backend's answer.
	AnswerLabels []string
}

// After a step of the clock, either reading may be the right one. So a period
// that protects a key starts at the later reading and ends by the earlier one.
// Schedules protect nothing, and ignore the step.

// Earliest is the reading by which protective periods end.
func (at *Moment) Earliest() time.Time { return at.Now.Add(-max(at.Skew, 0)) }

func (at *Moment) latest() time.Time { return at.Now.Add(-min(at.Skew, 0)) }
func (at *Moment) steady() time.Time { return at.Now.Add(-at.Skew) }

func reached(due, now time.Time) bool { return !due.IsZero() && !now.Before(due) }

// BlobExpiry is when the response and the stored request are dropped, or zero for never.
func (r *Record) BlobExpiry() time.Time {
	switch {
	case !r.State.Settled() || !r.HasResponse && !r.HasRequest:
		return time.Time{}
	case r.KeepKey > 0:
		return r.SettledAt.Add(min(r.KeepResponse, r.KeepKey))
	default:
		return r.SettledAt.Add(r.KeepResponse)
	}
}

// KeyExpiry is when the key is free again, or zero for never.
func (r *Record) KeyExpiry() time.Time {
	if !r.State.Settled() || r.KeepKey == 0 {
		return time.Time{}
	}
	return r.SettledAt.Add(r.KeepKey)
}

// Timer is when time alone next changes the record, or zero for never.
func (r *Record) Timer() time.Time {
	switch {
	case r.Running():
		return r.Deadline
	case r.HasResponse || r.HasRequest:
		return r.BlobExpiry()
	default:
		return r.KeyExpiry()
	}
}

// Tick is the passing of time, and nothing else.
type Tick struct{}

func (Tick) apply(*Result, *Moment) {}

// lookupGrace is how long a node that does not reconcile a namespace leaves an
// overdue look-up to the nodes that may.
const lookupGrace = time.Minute

// lapse applies what time has done to the record, and reports whether that is anything.
func (r *Record) lapse(at *Moment) bool {
	switch now := at.Earliest(); {
	case r.Running() && at.Abandoned:
		r.markUnknown(CauseCrash, ByProxy, at)
	case r.Running() && reached(r.Deadline, now):
		r.markUnknown(CauseTimeout, ByProxy, at)
	case reached(r.KeyExpiry(), now):
		r.free()
	case reached(r.BlobExpiry(), now):
		r.HasResponse, r.HasRequest = false, false
	case r.State == Unknown && r.NeedsSchedule(at):
		r.schedule(r.UnknownAt.Add(at.steady().Sub(at.latest())), at)
	case at.LookupAfter == 0 && reached(r.Lookup.Next, now.Add(-lookupGrace)):
		r.Lookup.Next = time.Time{}
	default:
		return false
	}
	return true
}

// NeedsSchedule reports whether an unknown record lacks a look-up or a resend that the policy wants.
func (r *Record) NeedsSchedule(at *Moment) bool { return r.needsLookup(at) || r.needsRedelivery(at) }

func (r *Record) needsLookup(at *Moment) bool {
	return at.LookupAfter > 0 && r.Lookup.Next.IsZero() && !r.Lookup.Paused
}

// schedule keeps an earlier look-up, so that resends cannot put it off for ever.
func (r *Record) schedule(unknownSince time.Time, at *Moment) {
	if r.needsLookup(at) {
		r.Lookup.Next = unknownSince.Add(at.LookupAfter)
	}
	if r.needsRedelivery(at) {
		r.Delivery.Next = unknownSince.Add(deliveryBackoff(r.Delivery.Attempts))
	}
}
