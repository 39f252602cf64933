// Package statement holds a ledger's own statement against the records of a period.
//
// It takes a row for a record only if their references are equal, apart from what
// [clean] removes. Any weaker likeness is ambiguous: it neither confirms nor releases.
package statement

import (
	"cmp"
	"context"
	"io"
	"sync/atomic"
	"time"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
)

// The limits of one match, which holds each reference and each of the period's records in memory.
const (
	MaxRows    = 2_000_000
	MaxRecords = 2_000_000
	// maxReferenceBytes bounds the text of all references together.
	maxReferenceBytes = 256 << 20
)

// Query says how to read a statement, and which records it covers.
type Query struct {
	Namespace string
	// Linked are the namespaces that previous ties to it. Their records share its references.
	Linked []string
	// Related are those that cancels and follows tie to it. A row may be that of one of their records.
	Related []string
	// Column holds the key or, if Label is set, that label's value.
	Column, Label string
	// FromAnswer says that the label is read from the backend's answer, and so names one transmission.
	FromAnswer bool
	// Where picks the rows that count. A row must fit every column that is named, by any of its values.
	Where []Condition
	// Since <= created < Until.
	Since, Until time.Time
}

// Condition is a value of a column, in any letter case.
type Condition struct {
	Column, Value string
}

// Progress is how far a match has come. Any goroutine may read it meanwhile.
type Progress struct {
	// Rows and Records count what was read, and Decisions what was applied.
	Rows, Records, Decisions atomic.Int64
}

// InputError is a fault of the file or the query, and not of the store.
type InputError struct{ error }

// Match holds a statement against a store that has about the given number of records. It changes nothing.
func Match(ctx context.Context, file io.Reader, query Query, from store.Lister, stored int64, progress *Progress) (*Report, error) {
	r := &Report{query: query, references: newReferences(), lists: map[List][]listed{}}
	scan := &scan{Report: r, from: from, progress: progress, unknownOf: map[int]record.Digest{}, erasedAt: map[record.Digest]int64{}, inLinked: map[string]int{}}
	unknown, err := scan.readUnknown(ctx)
	if err != nil {
		return nil, err
	}
	// The file comes before the period, whose records then share its text.
	if err := r.readStatement(ctx, file, unknown, progress); err != nil {
		return nil, cmp.Or[error](ctx.Err(), InputError{err})
	}
	if err := scan.readPeriod(ctx, stored); err != nil {
		return nil, err
	}
	scan.countPeriod()
	if err := scan.readOtherTimes(ctx, stored); err != nil {
		return nil, err
	}
	if err := scan.doubtRows(ctx); err != nil {
		return nil, err
	}
	scan.noteLinked()
	r.doubtNamings()
	r.sort()
	return r, nil
}

// summary is what a match keeps of a record. There may be millions, so it is small.
type summary struct {
	id      record.ID
	version uint64
	key     string
	// reference is the key or the label's value, as [clean] gives it.
	reference string
	// created and lastSent are in Unix microseconds. lastSent is never before created.
	created, lastSent int64
	// state is a place in [record.States].
	state                     uint8
	inPeriod, running, resent bool
	// doubt says why a row with its reference may be another record's.
	doubt reason
}

func (s *summary) State() record.State { return record.States[s.state] }
