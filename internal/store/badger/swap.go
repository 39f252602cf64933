package badger

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"

	"github.com/dgraph-io/badger/v4"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
)

// Swap implements [store.Store]. It ignores its context: a commit that has
// begun cannot be called back, and the caller must learn how it ended.
func (s *Store) Swap(_ context.Context, change store.Change) (result record.Record, err error) {
	w := &write{sets: make([]*badger.Entry, 0, 4)}
	if change.Audit != nil {
		payload, err := json.Marshal(change.Audit)
		if err != nil {
			return result, err
		}
		w.set(checked(auditKey(change.Audit), payload))
	}
	if change.AuditOnly {
		return change.Record, s.guard(func() error { return s.queue.write(w) })
	}
	err = s.withSlot(change.Record.ID, func(slot *slot) error {
		if slot.value.Revision != change.Record.Revision {
			return store.ErrStale
		}
		next, err := s.replace(w, slot.value, &change)
		if err != nil {
			return err
		}
		slot.value, result = next, next.Record
		result.ID = slot.id
		if next.State.Settled() {
			slot.value = nil // most are never asked for again, and would only burden the collector
		}
		return nil
	})
	return result, err
}

// replace commits a change, along with what w holds already.
func (s *Store) replace(w *write, old *stored, change *store.Change) (*stored, error) {
	id, next := change.Record.ID, absent
	if change.Record.State != record.Absent {
		next = &stored{Record: change.Record}
		next.Revision = s.revision.Add(1)
		next.place = cmp.Or(old.place, next.Revision)
		if next.Version == 0 {
			next.Version = next.Revision
		}
	}

	if next.HasResponse && change.Response == nil {
		next.response = old.response
	} else if next.HasResponse {
		var err error
		if next.response, err = s.placeResponse(id, next.Revision, change.Response); err != nil {
			return nil, err
		}
	}

	w.old, w.next = &old.Record, &next.Record
	switch {
	case next == absent:
		w.delete(recordKey(old.place))
		w.delete(placeKey(id))
		w.delete(witnessKey(id))
	case old == absent:
		w.set(&badger.Entry{Key: witnessKey(id)})
		w.set(checked(placeKey(id), binary.BigEndian.AppendUint64(make([]byte, 0, 8+trailerSize), next.place)))
		fallthrough
	default:
		w.set(checked(recordKey(next.place), next.encode()))
	}
	w.reindex(indexKeys(w.old), indexKeys(w.next))

	var mark *badger.Entry
	if next.State == record.Confirmed {
		if mark = s.known.mark(w.next); mark != nil {
			w.set(mark)
		}
	}
	err := s.queue.write(w)
	switch {
	case next.response.file == old.response.file, errors.Is(err, store.ErrUncertain):
	case err == nil:
		s.dropResponse(id, old.response)
	default:
		s.dropResponse(id, next.response)
	}
	if err != nil {
		return nil, err
	}
	if mark != nil {
		s.known.marked(next.Caller, mark)
	}
	s.floors.lower(w.next)
	return next, nil
}

func (w *write) reindex(old, next [][]byte) {
	for _, key := range old {
		if !containsKey(next, key) {
			w.delete(key)
		}
	}
	for _, key := range next {
		if !containsKey(old, key) {
			w.set(&badger.Entry{Key: key})
		}
	}
}
