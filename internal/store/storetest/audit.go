package storetest

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
)

func auditOf(r record.Record, at time.Time, action record.Action) *record.Audit {
	return &record.Audit{
		At: at, RecordID: r.ID, Action: action, Namespace: r.Namespace, Key: r.Key, Version: 7,
		From: record.Unknown, Outcome: record.OutcomeReleased, Force: true, Actor: "ann", Reason: "nul \x00 'é'",
	}
}

// audit reads every entry, a page at a time.
func (f *fixture) audit(limit int) (entries []record.Audit) {
	f.Helper()
	var last *record.Audit
	for {
		page, err := f.store.Audit(f.Context(), last, limit)
		f.must(err)
		if len(page) > limit {
			f.Fatalf("got %d entries with a limit of %d", len(page), limit)
		}
		if entries = append(entries, page...); len(page) < limit {
			return entries
		}
		end := page[limit-1]
		last = &record.Audit{At: end.At, RecordID: end.RecordID, Action: end.Action}
	}
}

func testAuditStep(f *fixture) {
	old := f.put(confirmed("key"))
	r := f.put(old)
	release, late := auditOf(r, past, record.ActionResolve), auditOf(r, past.Add(time.Second), record.ActionLateResult)

	_, err := f.store.Swap(f.Context(), store.Change{Record: deletion(old), Audit: release})
	f.wantError("a stale swap", err, store.ErrStale)
	equal(f, "entries after a stale swap", len(f.audit(10)), 0)

	f.together(8, func(int) error {
		_, err := f.store.Swap(f.Context(), store.Change{Record: deletion(old), Audit: late, AuditOnly: true})
		return err
	})
	equal(f, "the record after AuditOnly", f.get(r.ID).Record, r)
	equal(f, "an entry added many times", f.audit(10), []record.Audit{*late})

	f.swap(store.Change{Record: deletion(r), Audit: release})
	f.swap(store.Change{Record: r, Audit: release, AuditOnly: true})
	f.reopen()
	equal(f, "the record", f.get(r.ID).Record.State, record.Absent)
	equal(f, "entries that outlive their record", f.audit(10), []record.Audit{*late, *release})
}

func testAuditPaging(f *fixture) {
	var want []record.Audit
	for i := range 12 {
		for _, action := range []record.Action{record.ActionResolve, record.ActionErase, record.ActionLateResult} {
			want = append(want, *auditOf(Pending(strconv.Itoa(i%4)), past.Add(time.Duration(i/4)*time.Microsecond), action))
		}
	}
	f.together(len(want), func(i int) error {
		_, err := f.store.Swap(f.Context(), store.Change{Audit: &want[i], AuditOnly: true})
		return err
	})
	slices.SortFunc(want, func(a, b record.Audit) int {
		return cmp.Or(b.At.Compare(a.At), bytes.Compare(b.RecordID[:], a.RecordID[:]), cmp.Compare(b.Action, a.Action))
	})
	for _, limit := range []int{1, 5, len(want), 100} {
		equal(f, "in pages of "+strconv.Itoa(limit), f.audit(limit), want)
	}
}
