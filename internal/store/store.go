// Package store says what a store of records must do. A store holds no
// policy: it keeps what the state machine decided, and finds it again.
package store

import (
	"context"
	"errors"
	"time"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
)

// Store keeps records durably. It is safe for concurrent use.
//
// Get and Swap are linearizable for each id, across every process that shares
// the store. The other reads see every swap that ended before they began.
// Slices that a store returns or is given must not be changed afterwards.
// Times are kept to the microsecond, in UTC.
type Store interface {
	// Get returns the record, whose state is Absent if there is none. Damage
	// is an error, never an absent record.
	Get(ctx context.Context, id record.ID, withResponse bool) (Entry, error)

	// Swap applies a change in one step, if the record is still at the
	// expected revision, and returns the record as stored. It returns only
	// once the change would survive a power cut. One change's failure fails
	// no other. After ErrUncertain the change may have been made, or may yet
	// be; after any other error it has not.
	Swap(ctx context.Context, change Change) (record.Record, error)

	// Admit returns an error if there is no room for a new record of this caller.
	Admit(ctx context.Context, caller record.Digest) error

	// Due returns up to limit ids whose time in the queue has come.
	Due(ctx context.Context, queue Queue, limit int) ([]record.ID, error)

	// List returns matching records by creation time and id, with no full scan.
	List(ctx context.Context, query Query) ([]record.Record, error)

	// Audit returns up to limit entries, newest first, starting past the given
	// entry, of which only At, RecordID and Action are read. Nil starts at the newest.
	Audit(ctx context.Context, past *record.Audit, limit int) ([]record.Audit, error)

	// Stats counts records with no full scan.
	Stats(ctx context.Context) (Stats, error)

	// Snapshot streams everything as of one instant, while swaps go on.
	Snapshot(ctx context.Context, to Sink) error

	// Advance makes every later revision greater than floor.
	Advance(ctx context.Context, floor uint64) error

	// Close releases the store. Later calls return ErrClosed.
	Close() error
}

// Errors that callers tell apart.
var (
	ErrStale     = errors.New("the record has changed")
	ErrUncertain = errors.New("the write may or may not have been made")
	ErrDamaged   = errors.New("stored data is damaged")
	ErrNoRoom    = errors.New("the store's disk is nearly full")
	ErrClosed    = errors.New("the store is closed")
)

// Entry is a record as it was read.
type Entry struct {
	Record record.Record
	// Response is set if it was asked for and the record has one.
	Response []byte
	// Now is the store's own clock, which all deadlines use.
	Now time.Time
	// Abandoned says that the record's running attempt belongs to a process
	// that is known to be dead. A store that cannot know leaves it false.
	Abandoned bool
}

// Change is one durable step.
type Change struct {
	// Record replaces the record with the same ID and Revision. Revision is
	// zero where none is expected, and the state Absent deletes. The store
	// gives it a new Revision from one sequence that never repeats, and makes
	// that its Version if Version is zero.
	Record record.Record
	// Response replaces the stored one if it is not nil. The stored one is
	// deleted when the record has none.
	Response []byte
	// Audit is added in the same step. An entry that is already there stays one entry.
	Audit *record.Audit
	// AuditOnly adds Audit whatever the record's revision, and leaves the record alone.
	AuditOnly bool
}

// Queue is a kind of work that comes due.
type Queue byte

// The queues.
const (
	Timers  Queue = 't' // by [record.Record.Timer]; an abandoned pending record is due at once
	Lookups Queue = 'l' // by [record.Lookup.Next]
)

// Stats is a store's size.
type Stats struct {
	// Records has a count for each of [record.States].
	Records map[record.State]int64
	// FreeBytes is the free space of the store's disk, or -1 if it is not known.
	FreeBytes int64
}

// Sink receives a snapshot: Begin once, then every record, then every audit entry.
type Sink interface {
	// Begin is given a revision that no record's version exceeds, and the
	// number of records, which may be an estimate.
	Begin(revision uint64, records int64) error
	Record(r record.Record, response []byte) error
	Audit(entry record.Audit) error
	// Damaged is called in the place of what cannot be read. The snapshot goes on if it returns nil.
	Damaged(loss Loss, cause error) error
}

// Loss names, as far as the store can, something that a snapshot leaves out.
type Loss struct {
	Part      Part   `json:"part"`
	ID        string `json:"id,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Key       string `json:"key,omitempty"`
}

// SendAudit gives a sink an audit entry, or its loss if reading it met damage.
func SendAudit(to Sink, entry record.Audit, readErr error) error {
	if errors.Is(readErr, ErrDamaged) {
		return to.Damaged(Loss{Part: AuditPart}, readErr)
	} else if readErr != nil {
		return readErr
	}
	return to.Audit(entry)
}

// Part is a kind of thing that can be lost.
type Part string

// The parts.
const (
	RecordPart   Part = "record"
	ResponsePart Part = "response" // its record follows without it, so the key stays spent
	AuditPart    Part = "audit"
	TablePart    Part = "table" // what it held is not known: audit entries, or records' latest states
)
