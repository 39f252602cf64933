package record

import (
	"slices"
	"time"
)

// RelationKind says how a request depends on another operation.
type RelationKind string

// The kinds.
const (
	Cancels RelationKind = "cancels" // it undoes the other
	Follows RelationKind = "follows" // the other must come first
)

// Link names another operation.
type Link struct {
	ID        ID     `json:"id"`
	Namespace string `json:"namespace"`
	Key       string `json:"key"`
}

// Relation ties a request to another operation of the same caller.
type Relation struct {
	Kind RelationKind `json:"kind"`
	// Link has the id of the other's record, or the id that it would get.
	Link
	Others []OtherID `json:"others,omitempty"`

	// These go into the other's record, if it is cancelled before it arrives.
	Caller  Digest        `json:"caller"`
	Scheme  Digest        `json:"scheme"`
	KeepKey time.Duration `json:"keep_key_ns,omitzero"`
}

// relative returns the other operation's record, or else the place where it would go.
func (t *Transaction) relative(relation *Relation) *Change {
	s := search{id: relation.ID, origin: Origin{relation.Namespace, relation.Scheme}, caller: relation.Caller, others: relation.Others, byAnyKey: true}
	found, _ := t.find(&s, nil)
	if state := found.Record.State; state.Listed() && state != Rejected {
		return found
	}
	if underOtherToken := firstRival(t.through(&s, isShared), found); underOtherToken != nil {
		return underOtherToken
	}
	return found
}

// runningRelative returns a related operation that is running or queued, for which the record must wait.
func (t *Transaction) runningRelative(r *Record) *Change {
	for i := range r.Relations {
		if other := t.relative(&r.Relations[i]); other.Record.ID != r.ID && other.Record.RetryVerdict() == InProgress {
			return other
		}
	}
	return nil
}

// relate applies a record's relations as it is claimed or queued.
func (t *Transaction) relate(own *Change) {
	r := &own.Record
	r.Relations, r.Provisional = slices.Clone(r.Relations), false
	for i := range r.Relations {
		relation := &r.Relations[i]
		other := t.relative(relation)
		state := other.Record.State
		if other == own {
			continue
		}
		relation.ID = other.Record.ID
		r.Provisional = r.Provisional || state == Unknown || relation.Kind == Follows && !state.Listed()
		if relation.Kind == Cancels {
			t.cancel(other, relation, &Link{r.ID, r.Namespace, r.Key})
		}
	}
}

// isOnlyNamed reports whether the record was made by its rollback, which may have named any of the operation's keys.
func (r *Record) isOnlyNamed() bool { return r.State == Cancelled && r.Method == "" }

// cancel makes sure that an operation is never sent from now on.
func (t *Transaction) cancel(other *Change, relation *Relation, by *Link) {
	r, at := &other.Record, &other.At
	entry := Entry{At: at.Now, Event: eventUndone, By: ByClient, Detail: "by " + by.Namespace + " " + by.Key}
	switch {
	case !r.State.Listed():
		r.makeRoom()
		r.Request = Request{
			Namespace: relation.Namespace, Key: relation.Key, Caller: relation.Caller, Scheme: relation.Scheme, KeepKey: relation.KeepKey,
		}
		r.CreatedAt, r.CancelledBy = at.Now, by
		r.settle(Cancelled, Answer{}, entry, at)
		r.Aliases = t.holdAliases(r.ID, relation.Others, at)
	case r.CancelledBy == nil && r.State != Queued:
		// A queued operation is delivered first, and marked when this one's turn comes.
		r.CancelledBy, r.Delivery.Next = by, time.Time{}
		r.note(entry)
	default:
		return
	}
	other.Changed = true
}
