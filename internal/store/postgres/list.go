package postgres

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
)

const (
	ofKind   = `state = any ($1::text[]) and $2 in ('', cause) and $3 in ('', namespace)`
	inWindow = `(created_at, id) > ($4, $5) and created_at < $6`
)

// The index has one run, in list order, for each state, cause and namespace.
// kindsSQL finds those kinds with one look-up each.
const kindsSQL = `
	with recursive kind as (
		(select state, cause, namespace from {runs} order by 1, 2, 3 limit 1)
		union all
		select following.* from kind k, lateral (
			select state, cause, namespace from {runs}
			where (state, cause, namespace) > (k.state, k.cause, k.namespace) order by 1, 2, 3 limit 1
		) following
	)`

// listRunsSQL merges the first page of each run that matches.
const listRunsSQL = kindsSQL + `, page as (
		select run.* from (select * from kind where ` + ofKind + `) k, lateral (
			select created_at, id from {runs}
			where (state, cause, namespace) = (k.state, k.cause, k.namespace) and ` + inWindow + `
			order by created_at, id limit $7
		) run
		order by created_at, id limit $7
	)
	select found.*, page.created_at from page, lateral (
		select ` + rowColumns + ` from idempotency_records where id = page.id limit 1
	) found
	order by page.created_at, page.id`

var (
	listSQL        = strings.ReplaceAll(listRunsSQL, "{runs}", `idempotency_records`)
	listByLabelSQL = strings.ReplaceAll(listRunsSQL, "{runs}", `(select * from idempotency_labels where label = $8) l`)
	namespacesSQL  = strings.ReplaceAll(kindsSQL, "{runs}", `idempotency_records`) +
		`select distinct namespace from kind where state = any ($1::text[]) order by 1`
)

// The ids of one spelling of a key share a prefix, and "g" sorts after every hex digit.
const listByKeySQL = `
	select ` + rowColumns + `, created_at from unnest($8::text[]) prefix, lateral (
		select * from idempotency_records where id > prefix and id < prefix || 'g' offset 0
	) same_key
	where ($9 = '' or labels ? $9) and ` + ofKind + ` and ` + inWindow + `
	order by created_at, id limit $7`

// listPage is how many rows are read at a time, where some will not match.
const listPage = 1000

// listedRow has its place in the list, which is known even if its document is damaged.
type listedRow struct {
	row
	createdAt time.Time
}

// List implements [store.Store]. The caller has no index, so it is filtered here.
func (s *Store) List(ctx context.Context, query store.Query) (records []record.Record, err error) {
	var caller []byte
	if query.Caller != (record.Digest{}) {
		caller = []byte(callerText(query.Caller))
	}
	for size := query.Limit; ; size = listPage {
		page, err := collect(ctx, s, listStatement(&query, size), func(from pgx.CollectableRow) (found listedRow, err error) {
			err = from.Scan(found.targets(&found.createdAt)...)
			return found, err
		})
		if err != nil {
			return nil, err
		}
		for i := range page {
			if !bytes.Contains(page[i].document, caller) {
				continue // this saves decoding the records of other callers
			}
			r, err := page[i].decode()
			if err != nil && !query.SkipDamaged {
				return nil, err
			}
			if err == nil && query.Matches(&r) {
				records = append(records, r)
			}
			if len(records) == query.Limit {
				return records, nil
			}
		}
		if len(page) < size || size == 0 {
			return records, nil
		}
		query.After.CreatedAt = page[size-1].createdAt
		if query.After.ID, err = record.ParseID(page[size-1].id); err != nil {
			return nil, fmt.Errorf("%w: %w", store.ErrDamaged, err)
		}
	}
}

func listStatement(query *store.Query, limit int) statement {
	afterTime, afterID := query.After.CreatedAt, query.After.ID.String()
	if query.Since.After(afterTime) {
		afterTime, afterID = roundUp(query.Since), ""
	}
	arguments := []any{
		listedStates(query), columnText(query.Cause), columnText(query.Namespace),
		afterTime, afterID, upperBound(query.Until), limit,
	}
	var label string
	if query.Label != (record.Label{}) {
		label = labelText(query.Label)
	}
	switch {
	case query.Key != "":
		return statement{listByKeySQL, append(arguments, idPrefixes(query.Key), label)}
	case label != "":
		return statement{listByLabelSQL, append(arguments, label)}
	default:
		return statement{listSQL, arguments}
	}
}

// Namespaces implements [store.Store].
func (s *Store) Namespaces(ctx context.Context) ([]string, error) {
	return collect(ctx, s, statement{namespacesSQL, []any{listedStates(&store.Query{})}}, pgx.RowTo[string])
}

// listedStates returns the states that a query selects.
func listedStates(query *store.Query) (states []string) {
	for _, state := range record.States {
		if query.MatchesState(state) {
			states = append(states, string(state))
		}
	}
	return states
}

// idPrefixes returns the texts with which the id of a key's record may begin.
func idPrefixes(key string) []string {
	return column(record.KeyHashes(key), func(hash record.KeyHash) string {
		var id record.ID
		rest := len(id) - copy(id[:], hash[:])
		text := id.String()
		return text[:len(text)-hex.EncodedLen(rest)]
	})
}

// roundUp keeps the meaning of a bound that is finer than stored times.
func roundUp(bound time.Time) time.Time { return asStored(bound.Add(time.Microsecond - 1)) }

// upperBound takes zero as no bound.
func upperBound(until time.Time) pgtype.Timestamptz {
	if until.IsZero() {
		return pgtype.Timestamptz{InfinityModifier: pgtype.Infinity, Valid: true}
	}
	return pgtype.Timestamptz{Time: roundUp(until), Valid: true}
}
