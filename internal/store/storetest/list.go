package storetest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
)

func (f *fixture) list(query store.Query) []record.Record {
	f.Helper()
	records, err := f.store.List(f.Context(), query)
	f.must(err)
	return records
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

const uuid = "0192f3a7-5b1c-7d2e-8f3a-4b5c6d7e8f90"

// Some names begin others, and many records share a creation time.
var (
	someKeys       = []string{"k", "K", "k%", uuid, strings.ToUpper(uuid), "k:" + uuid, "k:" + strings.ToUpper(uuid)}
	someNamespaces = []string{"a", "ab", "b"}
	someCallers    = []record.Digest{{1}, {1, 1}, {0, 1}, {2}}
	someCauses     = []record.Cause{record.CauseTimeout, record.CauseCrash}
	someLabels     = []record.Label{{Name: "shop", Value: "1"}, {Name: "shop", Value: "1:2"}, {Name: "shop:1", Value: "2"}}
)

func someTime(random *rand.Rand) time.Time {
	return past.Add(time.Duration(random.IntN(30)) * time.Microsecond)
}

// vary gives a record a new state, cause and labels.
func vary(random *rand.Rand, r *record.Record) {
	r.State, r.Cause, r.Labels = pick(random, record.States...), "", nil
	if r.State == record.Unknown {
		r.Cause = pick(random, someCauses...)
	}
	for _, label := range someLabels {
		if random.IntN(2) == 0 {
			r.Labels = append(r.Labels, label)
		}
	}
}

func testList(f *fixture) {
	random := rand.New(rand.NewPCG(1, 1))
	records := make([]record.Record, 400)
	for i := range records {
		r := Pending(pick(random, someKeys...))
		r.ID, r.Namespace, r.CreatedAt = ID(strconv.Itoa(i), r.Key), pick(random, someNamespaces...), someTime(random)
		r.Caller = pick(random, someCallers...)
		vary(random, &r)
		records[i] = r
	}
	records = f.commit(store.Commit{Writes: writes(records...)})
	f.putAll(internal())

	// What an index held for a record must go when the record changes.
	changed := records[:200]
	for i := range changed {
		if vary(random, &changed[i]); i%4 == 0 {
			changed[i] = deletion(changed[i])
		}
	}
	f.putAll(changed)
	records = slices.DeleteFunc(records, func(r record.Record) bool { return r.State == record.Absent })
	slices.SortFunc(records, func(a, b record.Record) int { return store.PositionOf(&a).Compare(store.PositionOf(&b)) })

	filters := []func(*store.Query){
		func(q *store.Query) { q.Key = pick(random, someKeys...) },
		func(q *store.Query) { q.Namespace = pick(random, someNamespaces...) },
		func(q *store.Query) {
			if q.Unsettled = random.IntN(3) == 0; !q.Unsettled {
				q.State = pick(random, record.States...)
			}
		},
		func(q *store.Query) { q.Cause = pick(random, someCauses...) },
		func(q *store.Query) { q.Label = pick(random, someLabels...) },
		func(q *store.Query) { q.Caller = pick(random, someCallers...) },
		func(q *store.Query) { q.Since = someTime(random).Add(-10 * time.Microsecond) },
		func(q *store.Query) { q.Until = someTime(random).Add(10 * time.Microsecond) },
		func(q *store.Query) { q.After = store.PositionOf(&records[random.IntN(len(records)/2)]) },
	}
	for combination := range 1 << len(filters) {
		query := store.Query{Limit: pick(random, 7, 40, 1000)}
		for i, filter := range filters {
			if combination&(1<<i) != 0 {
				filter(&query)
			}
		}
		f.wantListed(query, records)
	}

	f.reopen()
	for _, query := range []store.Query{
		{}, {State: record.Pending}, {Key: "none"}, {Key: "nul\x00"}, {Namespace: "\xff"}, {State: "other"},
		{State: record.Alias}, {Namespace: "internal"}, {Key: "alias"},
		{Label: record.Label{Name: "shop"}}, {Label: record.Label{Name: "shop", Value: "1\x00a"}},
		{Since: time.Date(1960, 1, 1, 0, 0, 0, 0, time.UTC)}, {Since: past.Add(time.Hour), Until: past},
	} {
		query.Limit = 50
		f.wantListed(query, records)
	}
}

// A record shows its key as it was sent, while its id comes from the folded key.
func testListFoldedKey(f *fixture) {
	mixed := strings.ToUpper(uuid[:18]) + uuid[18:]
	r := confirmed(mixed)
	r.ID = ID("caller", uuid)
	r = f.put(r)
	for _, key := range []string{mixed, uuid, strings.ToUpper(uuid)} {
		equal(f, "listed by "+key, f.list(store.Query{Key: key, Limit: 10}), []record.Record{r})
	}
}

// wantListed pages through a query, with [store.Query.Matches] as the oracle.
func (f *fixture) wantListed(query store.Query, all []record.Record) {
	f.Helper()
	want := slices.DeleteFunc(slices.Clone(all), func(r record.Record) bool { return !query.Matches(&r) })
	for {
		page, size := f.list(query), min(query.Limit, len(want))
		equal(f, fmt.Sprintf("records for %+v", query), len(page), size)
		for i, r := range page {
			equal(f, "listed", r, want[i])
		}
		if size < query.Limit {
			return
		}
		query.After, want = store.PositionOf(&page[size-1]), want[size:]
	}
}
