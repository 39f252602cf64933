package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
)

// sink keeps a snapshot, and refuses calls that are out of order.
type sink struct {
	revision  uint64
	records   map[record.ID]record.Record
	responses map[record.ID][]byte
	audit     []record.Audit
	// onRecord, if set, runs before each record is kept.
	onRecord func() error
}

func (s *sink) Begin(revision uint64, records int64) error {
	if s.records != nil || records < 0 {
		return fmt.Errorf("a second Begin, or one with a negative count (%d)", records)
	}
	s.revision, s.records, s.responses = revision, map[record.ID]record.Record{}, map[record.ID][]byte{}
	return nil
}

func (s *sink) Record(r record.Record, response []byte) error {
	if _, again := s.records[r.ID]; again || s.records == nil || s.audit != nil {
		return fmt.Errorf("record %s came twice or out of order", r.ID)
	}
	if r.Version > s.revision {
		return fmt.Errorf("version %d exceeds the snapshot's revision %d", r.Version, s.revision)
	}
	if s.onRecord != nil {
		if err := s.onRecord(); err != nil {
			return err
		}
	}
	s.records[r.ID], s.responses[r.ID] = r, response
	return nil
}

func (s *sink) Audit(entry record.Audit) error {
	s.audit = append(s.audit, entry)
	return nil
}

func (*sink) Damaged(_ store.Loss, cause error) error { return cause }

func testSnapshot(f *fixture) {
	want, responses := map[record.ID]record.Record{}, map[record.ID][]byte{}
	for i, size := range []int{0, 1, 400, 2 << 20} {
		r := Pending(strconv.Itoa(i))
		if size > 0 {
			r, responses[r.ID] = Finished(r, record.OutcomeConfirmed, true), noise(size)
		}
		want[r.ID] = f.swap(store.Change{Record: r, Response: responses[r.ID]})
	}
	entry := auditOf(Pending("gone"), past, record.ActionResolve)
	f.swap(store.Change{Audit: entry, AuditOnly: true})

	// These swaps end while the snapshot is open, and none of them may show.
	got := &sink{}
	got.onRecord = func() error {
		got.onRecord = nil
		for _, r := range want {
			f.swap(store.Change{Record: deletion(r), Audit: auditOf(r, past, record.ActionResolve)})
		}
		f.put(Pending("later"))
		return nil
	}
	f.must(f.store.Snapshot(f.Context(), got))
	equal(f, "records", got.records, want)
	equal(f, "audit", got.audit, []record.Audit{*entry})
	for id := range want {
		equal(f, "the response is the same", bytes.Equal(got.responses[id], responses[id]), true)
	}

	full := errors.New("the sink is full")
	f.wantError("a failing sink", f.store.Snapshot(f.Context(), &sink{onRecord: func() error { return full }}), full)
	cancelled, cancel := context.WithCancel(f.Context())
	cancel()
	f.wantError("a cancelled snapshot", f.store.Snapshot(cancelled, &sink{}), context.Canceled)
	f.must(f.store.Snapshot(f.Context(), &sink{}))
}

// Each writer counts up in two records in turn, with an audit entry for each
// step. At any one instant the counts differ by at most one, and add up to the entries.
func testSnapshotUnderWrites(f *fixture) {
	const writers = 4
	pairOf := func(i int) [2]record.Record {
		return [2]record.Record{Pending(fmt.Sprint(i, "a")), Pending(fmt.Sprint(i, "b"))}
	}
	check := func() error {
		got := &sink{}
		if err := f.store.Snapshot(f.Context(), got); err != nil {
			return err
		}
		steps := 0
		for i := range writers {
			pair := pairOf(i)
			a, b := got.records[pair[0].ID].Resends, got.records[pair[1].ID].Resends
			if steps += a + b; a != b && a != b+1 {
				return fmt.Errorf("counts %d and %d are not of one instant", a, b)
			}
		}
		if steps != len(got.audit) {
			return fmt.Errorf("%d steps came with %d audit entries", steps, len(got.audit))
		}
		return nil
	}
	var done atomic.Bool
	f.together(writers+1, func(i int) (err error) {
		if i == writers {
			defer done.Store(true)
			for n := 0; n < 10 && err == nil; n++ {
				time.Sleep(5 * time.Millisecond)
				err = check()
			}
			return err
		}
		pair := pairOf(i)
		for step := 0; !done.Load() && err == nil; step++ {
			r := &pair[step%2]
			r.Resends, r.Version = r.Resends+1, 0
			entry := auditOf(*r, past.Add(time.Duration(step)*time.Second), record.ActionResolve)
			*r, err = f.store.Swap(f.Context(), store.Change{Record: *r, Audit: entry})
		}
		return err
	})
}
