package badger

import (
	"context"
	"errors"
	"fmt"

	"github.com/dgraph-io/badger/v4"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
)

// Snapshot implements [store.Store].
func (s *Store) Snapshot(ctx context.Context, to store.Sink) error {
	stopped := func() error {
		if s.closing.Load() {
			return store.ErrClosed
		}
		return ctx.Err()
	}
	return s.withView(func(v view) error {
		if err := to.Begin(s.revision.Load(), v.records); err != nil {
			return err
		}
		if err := v.sendRecords(to, stopped); err != nil {
			return err
		}
		return scan(v.txn, []byte{auditPrefix}, func(item *badger.Item) error {
			entry, err := readAudit(item)
			if errors.Is(err, store.ErrDamaged) {
				return to.Damaged(store.Loss{Part: store.AuditPart}, err)
			} else if err != nil {
				return err
			}
			return to.Audit(entry)
		})
	})
}

func (v view) sendRecords(to store.Sink, stopped func() error) error {
	var sent, damaged int64
	err := scan(v.txn, []byte{placePrefix}, func(item *badger.Item) error {
		if err := stopped(); err != nil {
			return err
		}
		value, err := v.recordAt(item)
		if errors.Is(err, store.ErrDamaged) {
			damaged++
			return nil
		} else if err != nil {
			return err
		}
		sent++
		return v.sendRecord(to, value)
	})
	if lost := max(damaged, v.records-sent); err == nil && lost > 0 {
		return v.reportLost(to, lost, stopped)
	}
	return err
}

func (v view) sendRecord(to store.Sink, value *stored) error {
	r := value.Record
	response, err := v.dir.readResponse(value)
	if errors.Is(err, store.ErrDamaged) {
		r.HasResponse = false
		err = to.Damaged(store.Loss{Part: store.ResponsePart, ID: r.ID.String(), Namespace: r.Namespace, Key: r.Key}, err)
	}
	if err != nil {
		return err
	}
	return to.Record(r, response)
}

// reportLost names records by their witnesses, since a damaged record's own id may be what is wrong.
func (v view) reportLost(to store.Sink, lost int64, stopped func() error) error {
	err := scan(v.txn, []byte{witnessPrefix}, func(item *badger.Item) error {
		if err := stopped(); err != nil {
			return err
		}
		if len(item.Key()) != 1+idSize {
			return nil // a damaged witness names nothing
		}
		id := record.ID(item.Key()[1:])
		_, err := readRecord(v.txn, id)
		if !errors.Is(err, store.ErrDamaged) {
			return err
		}
		lost--
		return to.Damaged(store.Loss{Part: store.RecordPart, ID: id.String()}, err)
	})
	for ; err == nil && lost > 0; lost-- {
		err = to.Damaged(store.Loss{Part: store.RecordPart}, fmt.Errorf("%w: %d records were written and cannot be found", store.ErrDamaged, lost))
	}
	return err
}
