package record

import "time"

// Delivery is the progress of an event in an inbox.
type Delivery struct {
	// Attempts counts the transmissions, and Failure says how the last one that settled nothing ended.
	Attempts int    `json:"attempts,omitzero"`
	Failure  string `json:"failure,omitzero"`
	// Started is when the event last left the queue.
	Started time.Time `json:"started,omitzero"`
	// Next is when it is due to be sent.
	Next time.Time `json:"next,omitzero"`

	// Events with one Line go one at a time. Those that are not settled form a list, in
	// which InLine is set, and Before and After are the neighbours.
	Line   ID   `json:"line,omitzero"`
	InLine bool `json:"in_line,omitzero"`
	Before ID   `json:"before,omitzero"`
	After  ID   `json:"after,omitzero"`
}

// Enqueue is what an inbox adds to a claim. The request itself comes as the event's blob.
type Enqueue struct {
	// Lines is empty for an event with no order. The event joins the first of them that
	// exists, or else starts the first. Those after it are from earlier namespaces.
	Lines []ID
}

func (r *Result) accept(at *Moment) {
	r.keepRequest()
	r.Verdict, r.Record.State, r.Record.Delivery.Next = Accepted, Queued, at.steady()
	r.Record.note(Entry{At: at.Now, Event: string(Queued), By: ByClient})
}

func (r *Result) keepRequest() { r.Record.HasRequest, r.Changed, r.Stores = true, true, RequestBlob }

// requeue puts back an event that certainly did nothing.
func (r *Record) requeue(entry Entry, at *Moment) {
	r.Delivery.Next = at.steady()
	if entry.By != ByOperator {
		r.Delivery.Next = r.Delivery.Next.Add(deliveryBackoff(r.Delivery.Attempts))
	}
	if entry.By == ByBackend {
		r.Delivery.Failure = entry.Detail
	}
	r.State, r.Cause, r.Resends, r.Provisional = Queued, "", 0, false
	r.Deadline, r.UnknownAt, r.SettledAt, r.SettledBy = time.Time{}, time.Time{}, time.Time{}, ""
	r.Status, r.HasResponse, r.Lookup = 0, false, Lookup{Paused: r.Lookup.Paused && entry.By != ByOperator}
	entry.Event = string(Queued)
	r.note(entry)
}

// deliveryBackoff doubles with each attempt, from a quarter of a second to a minute.
func deliveryBackoff(attempts int) time.Duration {
	return min(125*time.Millisecond<<min(max(attempts, 1), 9), time.Minute)
}

// IsEvent reports whether an inbox has acknowledged the request, which may since have been dropped unsent.
func (r *Record) IsEvent() bool {
	return r.HasRequest || r.Delivery != Delivery{} || len(r.History) > 0 && r.History[0].Event == string(Queued)
}

// Deliverable reports whether the event will be sent when [Delivery.Next] comes.
func (r *Record) Deliverable() bool {
	return !r.Delivery.Next.IsZero() && r.Delivery.Before == ID{} && !r.Lookup.Paused
}

func (r *Record) needsRedelivery(at *Moment) bool {
	return r.HasRequest && !r.Running() && r.Delivery.Next.IsZero() && r.MayResend(at.RedeliverFor, at.latest())
}

// Deliver is an inbox's claim on an event that is due.
type Deliver struct {
	// Attempt is a token that no other transmission has.
	Attempt uint64
	Timeout time.Duration
}

func (d *Deliver) apply(r *Result, at *Moment) {
	event := &r.Record
	if !event.Deliverable() || !reached(event.Delivery.Next, at.steady()) {
		return
	}
	event.Delivery.Next, r.Changed = time.Time{}, true
	switch {
	case event.State == Queued:
		event.Delivery.Started = at.Now
		r.start(Forward, d.Attempt, d.Timeout, ByProxy, at)
	case event.RetryVerdict() == Held && event.MayResend(at.RedeliverFor, at.latest()):
		r.start(Resend, d.Attempt, d.Timeout, ByProxy, at)
	default:
		return
	}
	event.Delivery.Attempts++
}

// Deliver claims an event, unless it must wait for a related operation.
func (t *Transaction) Deliver(id ID, d *Deliver) *Result {
	own := t.read(id)
	next := &t.trial
	*next = own.Result
	next.step(d, &own.At)
	if !next.Verdict.Sends() {
		own.Result = *next
	} else if running := t.runningRelative(&next.Record); running != nil {
		t.postpone(own, running)
	} else {
		own.Result = *next
		t.relate(own)
	}
	return &own.Result
}

func (t *Transaction) postpone(own, running *Change) {
	event, at := &own.Record, &own.At
	pause := min(max(at.Now.Sub(event.UpdatedAt)/4, 20*time.Millisecond), 30*time.Second)
	event.Delivery.Next, own.Verdict, own.Changed = at.steady().Add(pause), InProgress, true
	if running.Record.Delivery.InLine && running.Record.Delivery.Line == event.Delivery.Line {
		// The other is behind this one, so each would wait for the other.
		t.leaveLine(own)
		t.joinLine(own)
	}
}
