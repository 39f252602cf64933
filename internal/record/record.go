// Package record is the state machine: every decision about a key is made
// here, by [Step]. It does no I/O and reads no clock.
package record

import "time"

// State is what is known about a request.
type State string

// The states. Absent is the state of a key that is free.
const (
	Absent    State = ""
	Pending   State = "pending"
	Confirmed State = "confirmed"
	Rejected  State = "rejected"
	Unknown   State = "unknown"
)

// States lists the states that a stored record can have.
var States = []State{Pending, Confirmed, Rejected, Unknown}

// Settled reports whether the outcome is known and final.
func (s State) Settled() bool { return s == Confirmed || s == Rejected }

// Cause says why an outcome is unknown.
type Cause string

// The causes.
const (
	CauseTimeout    Cause = "timeout"           // no answer by the deadline
	CauseConnection Cause = "broken_connection" // sent, and the connection ended with no answer
	CauseCutBody    Cause = "cut_body"          // the answer ended early
	CauseStatus     Cause = "status"            // an answer that settles nothing, such as a 500
	CauseReplaced   Cause = "replaced_response" // a handler answered in the backend's place
	CauseHandler    Cause = "handler_error"     // a handler other than reverse_proxy failed
	CauseCrash      Cause = "crash"             // the proxy died during the call
	CauseImported   Cause = "imported"          // pending when it was exported
)

// Causes lists every cause.
var Causes = []Cause{
	CauseTimeout, CauseConnection, CauseCutBody, CauseStatus,
	CauseReplaced, CauseHandler, CauseCrash, CauseImported,
}

// Record is all that is kept about one request, except its response.
// Its JSON form is a stored format: exports and PostgreSQL hold it.
type Record struct {
	ID ID `json:"id"`
	// Revision changes with every write, and guards the store's swap.
	Revision uint64 `json:"-"`
	// Version guards an operator's decision. It stays the same through
	// look-ups that find nothing. Zero asks the store for a new one.
	Version uint64 `json:"version"`

	Request
	State State `json:"state"`
	Cause Cause `json:"cause,omitzero"`

	// Attempt is the token of the latest transmission.
	Attempt uint64 `json:"attempt,string"`
	// Deadline is set while that transmission runs.
	Deadline time.Time `json:"deadline,omitzero"`
	Resends  int       `json:"resends,omitzero"`

	CreatedAt time.Time `json:"created_at"`
	UpdatedAt time.Time `json:"updated_at"`
	UnknownAt time.Time `json:"unknown_at,omitzero"`
	SettledAt time.Time `json:"settled_at,omitzero"`
	SettledBy Source    `json:"settled_by,omitzero"`

	// Status is the HTTP status of the answer, where there was one.
	Status      int  `json:"status,omitzero"`
	HasResponse bool `json:"has_response,omitzero"`

	Lookup  Lookup  `json:"lookup,omitzero"`
	History []Entry `json:"history,omitempty"`
}

// Request is the part of a record that is fixed by its claim.
type Request struct {
	Namespace string `json:"namespace"`
	Key       string `json:"key"`
	// Caller is a digest of namespace and credential.
	Caller Digest `json:"caller"`
	// Scheme is a digest of where credential and key were read from.
	Scheme Digest `json:"scheme"`

	Method      string      `json:"method"`
	Path        string      `json:"path"`
	Fingerprint Fingerprint `json:"fingerprint"`
	Labels      []Label     `json:"labels,omitempty"`

	// Both count from settlement. A KeepKey of zero is for ever.
	KeepResponse time.Duration `json:"keep_response_ns"`
	KeepKey      time.Duration `json:"keep_key_ns,omitzero"`
}

// Label is a value kept with a record for operators and look-ups.
type Label struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Lookup is the progress of reconciling an unknown record.
type Lookup struct {
	Count  int       `json:"count,omitzero"`
	Last   time.Time `json:"last,omitzero"`
	Result string    `json:"result,omitzero"`
	Next   time.Time `json:"next,omitzero"`
	// Paused holds until the import that brought the record has ended. A
	// record that shares its look-up's URL may be yet to come.
	Paused bool `json:"paused,omitzero"`
}

// Label returns the value of the named label, or "".
func (r *Request) Label(name string) string {
	for _, label := range r.Labels {
		if label.Name == name {
			return label.Value
		}
	}
	return ""
}

// Running reports whether a transmission, first or resent, is under way.
func (r *Record) Running() bool { return !r.Deadline.IsZero() }

// ResponseExpiry is when the response is dropped, or zero if there is none.
func (r *Record) ResponseExpiry() time.Time {
	switch {
	case !r.HasResponse:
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
	case r.HasResponse:
		return r.ResponseExpiry()
	default:
		return r.KeyExpiry()
	}
}
