package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
)

// maxExactCount is where counting settled records gives way to sampling.
const maxExactCount = 20_000

// statsSQL counts in the index. Past the limit, it scales up a sample of about 1,000 pages.
const statsSQL = `
	with sampling as (
		select least(100, 100 * 1000.0 * current_setting('block_size')::int
			/ greatest(pg_relation_size('idempotency_records'), 1))::real as percent
	)
	select wanted.state, case when counted < max_exact or max_exact is null then counted else greatest(counted, (
		select (count(*) * 100 / (table sampling))::bigint
		from idempotency_records r tablesample system ((table sampling)) repeatable (0) where r.state = wanted.state
	)) end
	from (values ('pending', null), ('unknown', null), ('confirmed', $1::bigint), ('rejected', $1))
		as wanted (state, max_exact),
	lateral (
		select count(*) as counted from (select from idempotency_records r where r.state = wanted.state limit max_exact) first
	) c`

// Stats implements [store.Store]. Confirmed and rejected counts over 20,000 are estimates.
func (s *Store) Stats(ctx context.Context) (store.Stats, error) {
	type count struct {
		State   record.State
		Records int64
	}
	counts, err := collect(ctx, s, statement{statsSQL, []any{maxExactCount}}, pgx.RowToStructByPos[count])
	if err != nil {
		return store.Stats{}, err
	}
	stats := store.Stats{Records: map[record.State]int64{}, FreeBytes: -1}
	for _, c := range counts {
		stats.Records[c.State] = c.Records
	}
	return stats, nil
}
