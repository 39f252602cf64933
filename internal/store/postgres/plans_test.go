package postgres

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/caddyidempotency/caddy-idempotency/internal/pgtest"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
	"github.com/caddyidempotency/caddy-idempotency/internal/store/storetest"
)

// fillSQL adds 40,000 records: nearly all confirmed, in one namespace, with one label.
const fillSQL = `
	insert into idempotency_records (id, revision, version, created_at, updated_at, timer_at, lookup_at,
		namespace, key, state, cause, labels, record)
	select 'idem_' || md5(n::text) || '0000000000000000', n, n, at, at, at + interval '1 day',
		case when state = 'unknown' then at end, case when n % 997 = 0 then 'rare' else 'default' end, n,
		state, case when state = 'unknown' then 'timeout' else '' end, '["shop:1"]', to_json(repeat('x', 300))
	from generate_series(1, 40000) n, lateral (
		select timestamptz '2020-01-01 00:00Z' + n * interval '1s' as at,
			case n % 400 when 1 then 'pending' when 2 then 'unknown' when 3 then 'rejected' else 'confirmed' end as state
	) kind`

// planNode is a step of EXPLAIN ANALYZE.
type planNode struct {
	Type     string  `json:"Node Type"`
	Relation string  `json:"Relation Name"`
	Search   string  `json:"Index Cond"`
	Rows     float64 `json:"Actual Rows"`
	Removed  float64 `json:"Rows Removed by Filter"`
	Loops    float64 `json:"Actual Loops"`
	Hit      int     `json:"Shared Hit Blocks"`
	Read     int     `json:"Shared Read Blocks"`
	Plans    []planNode
}

// wantNoScan also counts rows and pages, since reading a whole index is a scan too.
func (n planNode) wantNoScan(t *testing.T, what string) {
	t.Helper()
	const most = 300
	if n.Relation != "" && n.Type != "ModifyTable" {
		rows, pages := (n.Rows+n.Removed)*n.Loops, n.Hit+n.Read
		if !slices.Contains([]string{"Index Scan", "Index Only Scan", "Tid Scan"}, n.Type) || rows > most || pages > most {
			t.Errorf("%s: %s on %s read %.0f rows from %d pages", what, n.Type, n.Relation, rows, pages)
		}
	}
	for _, child := range n.Plans {
		child.wantNoScan(t, what)
	}
}

func (n planNode) wantLookupsByID(t *testing.T) {
	t.Helper()
	if n.Relation != "" && n.Type != "ModifyTable" && n.Type != "Tid Scan" && !strings.HasPrefix(strings.TrimLeft(n.Search, "("), "id = ") {
		t.Errorf("%s on %s searches by %q, want by id", n.Type, n.Relation, n.Search)
	}
	for _, child := range n.Plans {
		child.wantLookupsByID(t)
	}
}

func explain(t *testing.T, conn *pgx.Conn, query statement) planNode {
	t.Helper()
	must(t, conn.PgConn().Exec(t.Context(), beginSQL+";"+beginReadSQL).Close())
	var plans []struct{ Plan planNode }
	must(t, conn.QueryRow(t.Context(), "explain (analyze, buffers, format json) "+query.sql, query.arguments...).Scan(&plans))
	must(t, conn.PgConn().Exec(t.Context(), "rollback").Close())
	return plans[0].Plan
}

func everyListQuery() (queries []store.Query) {
	middle := time.Date(2020, 1, 1, 5, 0, 0, 0, time.UTC)
	queries = []store.Query{{Limit: 10}}
	for _, filter := range []func(*store.Query){
		func(q *store.Query) { q.Key = "7" },
		func(q *store.Query) { q.Namespace = "rare" },
		func(q *store.Query) { q.State = record.Unknown },
		func(q *store.Query) { q.Cause = record.CauseTimeout },
		func(q *store.Query) { q.Label = record.Label{Name: "shop", Value: "1"} },
		func(q *store.Query) { q.Since = middle },
		func(q *store.Query) { q.Until = middle.Add(time.Hour) },
		func(q *store.Query) { q.After.CreatedAt = middle.Add(time.Minute) },
	} {
		for _, query := range queries {
			filter(&query)
			queries = append(queries, query)
		}
	}
	return append(queries,
		store.Query{Limit: 10, State: record.Confirmed}, store.Query{Limit: 10, Namespace: "none"},
		store.Query{Limit: 10, Label: record.Label{Name: "a", Value: "none"}})
}

func TestLargeTable(t *testing.T) {
	t.Parallel()
	dsn := pgtest.Shared(t).NewDatabase(t)
	s, conn := open(t, dsn), connect(t, dsn)
	pgtest.Exec(t, dsn, `
		alter table idempotency_records set (autovacuum_enabled = off);
		alter table idempotency_labels set (autovacuum_enabled = off);
		alter table idempotency_queues set (autovacuum_enabled = off);
		analyze`)
	pgtest.Exec(t, dsn, fillSQL+`;
		insert into idempotency_audit select created_at, id, 'erase', '{}' from idempotency_records limit 5000;
		insert into idempotency_audit_labels select at, record_id, action, '[]' from idempotency_audit;
		insert into idempotency_blobs select id, 'request', '' from idempotency_records;
		insert into idempotency_usage select 1, 1, 1, id, namespace from idempotency_records;
		insert into idempotency_queues select created_at, id, 'd', namespace from idempotency_records`)

	var writes []store.Write
	var gets []*get
	for i := range 30 {
		r := storetest.Pending(strconv.Itoa(i))
		if r.Revision = uint64(i % 3); r.Revision == 2 {
			r.State = record.Absent
		}
		writes, gets = append(writes, store.Write{Record: r}), append(gets, &get{id: r.ID.String(), blobName: record.RequestBlob})
	}
	encoded, err := encodeCommit(&store.Commit{Writes: writes})
	must(t, err)
	ids, now, none := column(gets, func(g *get) string { return g.id }), time.Now(), []string{}
	queries := map[string]statement{
		"Get":                   getStatement(gets),
		"ReadBlob":              {readBlobSQL, []any{ids[0], 1, "request"}},
		"Revisions":             {revisionsSQL, []any{ids}},
		"Commit":                {changesSQL, changeArguments(inLockOrder([]*commit{encoded}))},
		"deleting placeholders": {deleteRecordsSQL, []any{ids}},
		"leaving queues":        {deleteQueuesSQL, []any{ids}},
		"dropping blobs":        {deleteBlobsSQL, []any{ids, none, none}},
		"erasing labels":        {eraseAuditSQL, []any{ids}},
		"adding usage":          {addUsageSQL, []any{ids, ids, []int64{1}, []int64{1}, []int64{1}}},
		"Usage":                 {usageSQL, []any{ids}},
		"Namespaces":            {namespacesSQL, []any{listedStates(&store.Query{})}},
		"Due timers":            dueStatement(record.Queue{Kind: record.Timers}, now, 10),
		"Due look-ups":          dueStatement(record.Queue{Kind: record.Lookups, Namespace: "default"}, now, 10),
		"Due in a long queue":   dueStatement(record.Queue{Kind: record.Deliveries, Namespace: "default"}, now, 10),
		"Due beside it":         dueStatement(record.Queue{Kind: record.Deliveries, Namespace: "rare"}, now, 10),
		"Audit":                 auditStatement(&store.AuditQuery{}, 10),
		"Audit by key":          auditStatement(&store.AuditQuery{Key: "7"}, 10),
		"a later page of Audit": auditStatement(&store.AuditQuery{Past: &record.Audit{At: time.Date(2020, 1, 1, 0, 9, 0, 0, time.UTC)}}, 10),
	}
	for _, query := range everyListQuery() {
		queries[fmt.Sprintf("List %+v", query)] = listStatement(&query, query.Limit)
	}
	for _, statistics := range []string{"from an empty table", "fresh"} {
		for what, query := range queries {
			explain(t, conn, query).wantNoScan(t, what+", with statistics "+statistics)
		}
		pgtest.Exec(t, dsn, "analyze")
	}

	stats, err := s.Stats(t.Context())
	must(t, err)
	counts := stats.Records
	if counts[record.Pending] != 100 || counts[record.Unknown] != 100 || counts[record.Rejected] != 100 ||
		counts[record.Confirmed] < 32000 || counts[record.Confirmed] > 48000 || stats.FreeBytes != -1 {
		t.Errorf("got %+v, want 100 of each, and about 39,700 confirmed", stats)
	}
	pgtest.Exec(t, dsn, "update idempotency_records set state = 'unknown', labels = null where revision <= 25000")
	stats, err = s.Stats(t.Context())
	must(t, err)
	if want := pgtest.Value[int64](t, dsn, "select count(*) from idempotency_records where state = 'unknown'"); stats.Records[record.Unknown] != want {
		t.Errorf("got %d unknown records, want exactly %d", stats.Records[record.Unknown], want)
	}
}

// On a direct connection, the request path is planned once, perhaps on an empty table.
func TestPreparedPlansUseTheIndex(t *testing.T) {
	t.Parallel()
	dsn := pgtest.Shared(t).NewDatabase(t)
	s := open(t, dsn)
	pgtest.Exec(t, dsn, "vacuum analyze")
	c := &connection{db: s.db}
	defer c.close()
	must(t, c.connect(t.Context()))
	for _, sql := range []string{getSQL, changesSQL} {
		var execute string
		must(t, c.conn.QueryRow(t.Context(), `
			select format('execute %I(null%s)', name, repeat(', null', cardinality(parameter_types) - 1))
			from pg_prepared_statements where statement = $1`, sql).Scan(&execute))
		explain(t, c.conn, statement{sql: execute}).wantLookupsByID(t)
	}
}
