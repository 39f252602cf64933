package record

import (
	"slices"
	"time"
)

// Claim is a client's request, first or retried.
type Claim struct {
	// ID is where the request's record goes, if it has none yet.
	ID      ID
	Request Request
	// Others are further ids that may hold the request's record.
	Others []OtherID
	// PerTry are those of Others that may be new with each try. A retry leaves an alias there too.
	PerTry []OtherID
	// Listed are the origins of all the config's identities, if it has several.
	Listed []Origin
	// EarlierCallers are the request's callers under its earlier identities, and as format 1 spelled them.
	EarlierCallers []Digest
	// PresentCaller is set if the request has only an earlier identity. It is zero if it lacks the present credential too.
	PresentCaller *Digest
	// FingerprintAs gives the request's fingerprint for a record with another
	// id, since fingerprints are salted with it.
	FingerprintAs func(ID) Fingerprint
	// UniqueKeys says that another caller's record with this key is a rival.
	UniqueKeys bool
	// DryRun claims a key in spite of rivals and relations, and only reports them.
	DryRun bool
	// FindOnly says that the request may be answered from a record, and may not make one.
	FindOnly bool
	// Enqueue is set where an inbox takes the request, to send it later.
	Enqueue *Enqueue

	// Attempt is a token that no other transmission has.
	Attempt uint64
	Timeout time.Duration
	// ResendFor is the age up to which an unknown record is sent again.
	ResendFor time.Duration
}

func (c *Claim) apply(r *Result, at *Moment) {
	found := &r.Record
	switch found.State {
	case Absent:
		found.Request, found.CreatedAt = c.Request, at.Now
		if c.Enqueue == nil {
			r.start(Forward, c.Attempt, c.Timeout, ByClient, at)
		} else {
			r.accept(at)
		}
		return
	case Cancelled:
		r.Verdict = KeyCancelled
		return
	}

	if r.Differs = c.differences(found); r.Differs != nil {
		r.Verdict = Conflict
		return
	}
	if c.Enqueue != nil && at.Inbox && found.RetryVerdict() == Held && !found.HasRequest {
		// The record is from before the inbox. Its sender can be acknowledged once a later release finds the
		// request here. That is not done while it runs, since the earlier config may yet take a 404 for a rejection.
		r.keepRequest()
	}
	if r.Verdict = found.RetryVerdict(); r.Verdict == Held && c.resends(found, at) {
		r.start(Resend, c.Attempt, c.Timeout, ByClient, at)
	}
}

func (c *Claim) differences(found *Record) []string {
	retry := c.requestAs(found.ID)
	return differences(&found.Request, &retry)
}

// requestAs returns the request as a record with this id would have it.
func (c *Claim) requestAs(id ID) Request {
	request := c.Request
	if id != c.ID && c.FingerprintAs != nil {
		request.Fingerprint = c.FingerprintAs(id)
	}
	return request
}

// resends leaves sending to the inbox, where there is one.
func (c *Claim) resends(found *Record, at *Moment) bool {
	return c.Enqueue == nil && !found.HasRequest && found.MayResend(c.ResendFor, at.latest())
}

// MayResend reports whether an unknown record may be sent again, given the age up to which that is allowed.
func (r *Record) MayResend(maxAge time.Duration, now time.Time) bool {
	firstSent := r.CreatedAt
	if !r.Delivery.Started.IsZero() {
		firstSent = r.Delivery.Started
	}
	return maxAge > 0 && now.Sub(firstSent) < maxAge && r.CancelledBy == nil
}

// RetryVerdict is what a faithful retry gets now, unless it is resent.
func (r *Record) RetryVerdict() Verdict {
	switch {
	case r.State == Absent:
		return Forward
	case r.State == Cancelled:
		return KeyCancelled
	case r.Running() || r.State == Queued:
		return InProgress
	case r.State == Unknown:
		return Held
	case r.HasResponse:
		return Replay
	case r.State == Rejected && r.Status == 0:
		return RejectedUnanswered
	default:
		return ResultUnavailable
	}
}

// Claim decides what becomes of a request, with regard to its other ids and related operations.
func (t *Transaction) Claim(c *Claim) *Result {
	s := c.search()
	own, isOwn := t.find(&s, func(r *Record) bool { return c.differences(r) == nil })
	var objection Verdict
	if rival := t.rival(&s, own, isOwn, c); rival != nil {
		if objection = rivalsVerdict(rival); !c.DryRun || rival == own {
			t.FoundRival = true
			return refusal(objection, rival)
		}
	}

	if c.FindOnly && !own.Record.State.Listed() {
		return &Result{Verdict: NotFound}
	}

	isNew, next := !own.Record.State.Listed(), &own.Result
	if len(c.Request.Relations)+len(own.Record.Relations) > 0 {
		// The step is tried on a copy, since a related operation may yet forbid it.
		t.trial, next = own.Result, &t.trial
	}
	if isNew {
		next.Record.makeRoom()
	}
	next.step(c, &own.At)
	overtakes := false // a dry run sends a request while a related operation runs
	if next.Verdict.Sends() {
		if running := t.runningRelative(&next.Record); running != nil && !c.DryRun {
			return refusal(InProgress, running)
		} else if running != nil {
			objection, overtakes = InProgress, true
		}
	}
	if next == &t.trial {
		own.Result = t.trial
	}
	own.Objection, own.Awaits = objection, own.version()
	if own.Verdict.Sends() || own.Verdict == Accepted {
		t.relate(own)
		own.Record.Provisional = own.Record.Provisional || overtakes
	}
	if isNew {
		own.Record.Aliases = t.holdAliases(own.Record.ID, c.Others, &own.At)
	} else {
		t.holdRetryAliases(own, c.PerTry)
	}
	if own.Stores == RequestBlob {
		own.Record.Delivery.Line = t.chooseLine(c.Enqueue.Lines)
	}
	t.updateLinks(own)

	return &own.Result
}

// Peek returns the record that a request would find, or the rival that would stop it. It claims nothing.
func (t *Transaction) Peek(c *Claim) *Result {
	s := c.search()
	own, isOwn := t.find(&s, nil)
	if rival := t.rival(&s, own, isOwn, c); rival != nil {
		t.FoundRival = true
		return refusal(rivalsVerdict(rival), rival)
	}
	if !isOwn {
		return &Result{Verdict: NotFound}
	}
	return &Result{Record: own.Record, Verdict: own.Record.RetryVerdict()}
}

func (c *Claim) search() search {
	return search{
		id: c.ID, origin: c.Request.origin(), caller: c.Request.Caller, others: c.Others, listed: c.Listed, presentCaller: c.PresentCaller,
	}
}

// rivalsVerdict has a request wait for a call that may yet free the key. A failed delivery only puts its event back in the queue.
func rivalsVerdict(rival *Change) Verdict {
	if rival.Record.Running() && !rival.Record.HasRequest {
		return InProgress
	}
	return CredentialChanged
}

// refusal shows nothing of the record that is in the way.
func refusal(verdict Verdict, inTheWay *Change) *Result {
	return &Result{Verdict: verdict, Awaits: inTheWay.version()}
}

// with returns a list that has the item. It never changes the given one, which other readers may share.
func with[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(slices.Clip(list), item)
}
