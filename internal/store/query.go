package store

import (
	"bytes"
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
)

// Query selects listed records. A zero field selects all.
type Query struct {
	// Key matches in any letter case of its UUIDs. See [record.KeyHashes].
	Key       string
	Namespace string
	State     record.State
	Cause     record.Cause
	Label     record.Label
	// Unsettled leaves out the settled states.
	Unsettled bool
	// Caller may have no index, so a query with nothing else goes through the whole list.
	Caller record.Digest
	// Since and Until bound the creation time: Since <= created < Until.
	Since, Until time.Time
	// After skips the records up to and including this position.
	After Position
	// Limit must be positive. Fewer records than this means that there are no more.
	Limit int
	// SkipDamaged leaves a damaged record out of the page, where it would fail the list.
	SkipDamaged bool
}

// Position is a place in the order of a list.
type Position struct {
	CreatedAt time.Time
	ID        record.ID
}

// PositionOf returns the place of a record.
func PositionOf(r *record.Record) Position { return Position{r.CreatedAt, r.ID} }

// Compare orders positions as a list does.
func (p Position) Compare(other Position) int {
	return cmp.Or(p.CreatedAt.Compare(other.CreatedAt), bytes.Compare(p.ID[:], other.ID[:]))
}

// Matches reports whether the query selects a record.
func (q *Query) Matches(r *record.Record) bool {
	return (q.Key == "" || record.FoldKey(q.Key) == record.FoldKey(r.Key)) &&
		(q.Caller == record.Digest{} || q.Caller == r.Caller) &&
		q.MatchesKind(r.Namespace, r.State, r.Cause) &&
		(q.Label == record.Label{} || slices.Contains(r.Labels, q.Label)) &&
		!r.CreatedAt.Before(q.Since) &&
		(q.Until.IsZero() || r.CreatedAt.Before(q.Until)) &&
		PositionOf(r).Compare(q.After) > 0
}

// MatchesKind reports whether the query can select records of this kind.
func (q *Query) MatchesKind(namespace string, state record.State, cause record.Cause) bool {
	return q.MatchesState(state) && (q.Namespace == "" || q.Namespace == namespace) && (q.Cause == "" || q.Cause == cause)
}

// MatchesState reports whether the query can select records in this state.
func (q *Query) MatchesState(state record.State) bool {
	return state.Listed() && (q.State == "" || q.State == state) && (!q.Unsettled || !state.Settled())
}

// Lister is the part of a [Store] that lists records.
type Lister interface {
	List(ctx context.Context, query Query) ([]record.Record, error)
}

// All yields every record that the query selects, reading Limit at a time.
func All(ctx context.Context, s Lister, query Query) iter.Seq2[record.Record, error] {
	return func(yield func(record.Record, error) bool) {
		for {
			page, err := s.List(ctx, query)
			if err != nil {
				yield(record.Record{}, err)
				return
			}
			for _, r := range page {
				if !yield(r, nil) {
					return
				}
			}
			if len(page) == 0 || len(page) < query.Limit && !query.SkipDamaged {
				return
			}
			query.After = PositionOf(&page[len(page)-1])
		}
	}
}
