package storetest

import (
	"slices"
	"strconv"
	"time"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
)

func (f *fixture) wantDue(queue store.Queue, records ...record.Record) {
	f.Helper()
	ids, err := f.store.Due(f.Context(), queue, 100)
	f.must(err)
	var got, want []string
	for _, id := range ids {
		got = append(got, id.String())
	}
	for _, r := range records {
		want = append(want, r.ID.String())
	}
	slices.Sort(got)
	slices.Sort(want)
	equal(f, "due in queue "+string(queue), got, want)
}

func testDue(f *fixture) {
	// Each makes a record that comes due at, or just after, the given time.
	kinds := []func(key string, at time.Time) record.Record{
		func(key string, at time.Time) record.Record { // a deadline
			r := Pending(key)
			r.Deadline = at
			return r
		},
		func(key string, at time.Time) record.Record { // a resend's deadline
			r := Finished(Pending(key), record.OutcomeUnknown, false)
			r.Deadline = at
			return r
		},
		func(key string, at time.Time) record.Record { // a response's expiry
			r := Finished(Pending(key), record.OutcomeConfirmed, true)
			r.SettledAt, r.KeepResponse = at, time.Millisecond
			return r
		},
		func(key string, at time.Time) record.Record { // a key's expiry
			r := confirmed(key)
			r.SettledAt, r.KeepKey = at, time.Millisecond
			return r
		},
	}
	lookupAt := func(key string, at time.Time) record.Record {
		r := Finished(Pending(key), record.OutcomeUnknown, false)
		r.Lookup.Next = at
		return f.put(r)
	}
	future := f.get(record.ID{}).Now.Add(time.Hour)
	f.put(confirmed("kept for ever"))
	lookupAt("later", future)
	f.wantDue(store.Timers)
	f.wantDue(store.Lookups)

	var timers []record.Record
	for i, kind := range kinds {
		f.put(kind("later "+strconv.Itoa(i), future))
		timers = append(timers, f.put(kind("due "+strconv.Itoa(i), past.Add(-time.Duration(i)*time.Hour))))
		f.wantDue(store.Timers, timers...)
	}
	lookup := lookupAt("due", past)
	f.wantDue(store.Lookups, lookup)
	for limit := 1; limit <= len(timers); limit++ {
		ids, err := f.store.Due(f.Context(), store.Timers, limit)
		f.must(err)
		equal(f, "ids up to the limit", len(ids), limit)
	}
	f.wantDue(store.Timers, timers...)

	lookup.Lookup.Next = future
	f.put(lookup)
	f.wantDue(store.Lookups)
	for _, r := range timers {
		f.put(deletion(r))
	}
	f.wantDue(store.Timers)

	soon := lookupAt("soon", f.get(record.ID{}).Now.Add(20*time.Millisecond))
	for f.get(soon.ID).Now.Before(soon.Lookup.Next) {
		time.Sleep(5 * time.Millisecond)
	}
	f.wantDue(store.Lookups, soon)

	f.reopen()
	f.wantDue(store.Lookups, soon)
	if entry := f.get(ID("caller", "later 0")); entry.Abandoned {
		f.wantDue(store.Timers, entry.Record)
	} else {
		f.wantDue(store.Timers)
	}
}
