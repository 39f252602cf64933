package storetest

import (
	"math"
	"reflect"
	"strings"
	"time"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
)

func testEmpty(f *fixture) {
	id := ID("caller", "never used")
	entry := f.get(id)
	if entry.Now.Location() != time.UTC || entry.Now.Nanosecond()%1000 != 0 || time.Since(entry.Now).Abs() > time.Hour {
		f.Errorf("Now is %v, want the present to the microsecond, in UTC", entry.Now)
	}
	equal(f, "a free key", entry, store.Entry{Record: record.Record{ID: id}, Now: entry.Now})
	f.must(f.store.Admit(f.Context(), record.Digest{1}))
	equal(f, "listed", len(f.list(store.Query{Limit: 10})), 0)
	equal(f, "audited", len(f.audit(10)), 0)
	f.wantDue(store.Timers)
	f.wantCounts(0, 0, 0, 0)
}

// everyField has no zero value in it, and text that a careless encoding would change.
func everyField() record.Record {
	const awkward = "'\"\\ <&> {a,b} NULL é 日本 🙂"
	at := func(n time.Duration) time.Time { return past.Add(n * time.Microsecond) }
	return record.Record{
		ID: ID("caller", awkward), Version: 1 << 60,
		Request: record.Request{
			Namespace: "wallet é", Key: awkward, Caller: record.Digest{1}, Scheme: record.Digest{15: 2},
			Method: "PATCH", Path: "/nul/\x00/" + awkward,
			Fingerprint: record.Fingerprint{
				Path: record.Digest{3}, Query: record.Digest{4}, Body: record.Digest{5},
				CanonicalQuery: record.Digest{6}, CanonicalBody: record.Digest{7}, Also: record.Digest{8},
				Sealed: []byte{0, 0xff, 0},
			},
			Labels:       []record.Label{{Name: "z", Value: awkward}, {Name: "a", Value: strings.Repeat("x", 255)}},
			KeepResponse: time.Hour + 1, KeepKey: math.MaxInt64,
		},
		State: record.Unknown, Cause: record.CauseCutBody, Attempt: math.MaxUint64, Deadline: at(1), Resends: 3,
		CreatedAt: at(2), UpdatedAt: at(3), UnknownAt: at(4), SettledAt: at(5), SettledBy: record.ByOperator,
		Status: 599, HasResponse: true,
		Lookup: record.Lookup{Paused: true, Count: 2, Last: at(6), Result: "saw \x00" + awkward, Next: at(7)},
		History: []record.Entry{
			{At: at(8), Event: "erased", By: record.ByOperator, Actor: "ann\x00", Detail: awkward},
			{At: at(9), Event: "resent", By: record.ByClient, Actor: "b", Detail: "c"},
		},
	}
}

// requireFilled fails when a field is added to the record and not to everyField.
func (f *fixture) requireFilled(path string, value reflect.Value) {
	f.Helper()
	switch {
	case value.IsZero():
		f.Fatalf("%s has no value in everyField", path)
	case value.Kind() == reflect.Slice && value.Index(0).Kind() == reflect.Struct:
		f.requireFilled(path, value.Index(0))
	case value.Kind() == reflect.Struct && value.Type() != reflect.TypeFor[time.Time]():
		for field, inner := range value.Fields() {
			f.requireFilled(path+"."+field.Name, inner)
		}
	}
}

func testRoundTrip(f *fixture) {
	full := f.swap(store.Change{Record: everyField(), Response: []byte{0}})
	f.requireFilled("Record", reflect.ValueOf(full))
	want := everyField()
	want.Revision = full.Revision
	equal(f, "returned by Swap", full, want)

	records := []record.Record{full, f.put(Pending("pending")), f.put(confirmed("confirmed"))}
	for range 2 {
		for _, r := range records {
			equal(f, "read", f.get(r.ID).Record, r)
			equal(f, "listed", f.list(store.Query{Key: r.Key, Limit: 10}), []record.Record{r})
		}
		equal(f, "listed by label", f.list(store.Query{Label: full.Labels[0], Limit: 10}), records[:1])
		f.reopen()
	}
	if claim := f.put(Pending("alive")); f.get(claim.ID).Abandoned {
		f.Error("a claim of this process is called abandoned")
	}
}

func testTimes(f *fixture) {
	r := confirmed("times")
	r.CreatedAt = past.Add(999).In(time.FixedZone("east", 3600))
	f.put(r)
	f.reopen()
	equal(f, "creation time", f.get(r.ID).Record.CreatedAt, past)
	equal(f, "listed since a nanosecond later", len(f.list(store.Query{Since: past.Add(1), Limit: 1})), 0)
	equal(f, "listed until a nanosecond later", len(f.list(store.Query{Until: past.Add(1), Limit: 1})), 1)
}
