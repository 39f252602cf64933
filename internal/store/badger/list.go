package badger

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/dgraph-io/badger/v4"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
)

// List implements [store.Store].
func (s *Store) List(_ context.Context, query store.Query) (records []record.Record, err error) {
	err = s.withView(func(v view) (err error) {
		var positions []store.Position
		if query.Key != "" {
			positions, err = v.positionsByKey(&query)
		} else {
			positions = v.positionsByIndex(&query)
		}
		if err != nil {
			return err
		}
		slices.SortFunc(positions, store.Position.Compare)
		for _, position := range positions[:min(len(positions), query.Limit)] {
			value, err := v.record(position.ID)
			if value == absent {
				err = lost(position.ID)
			}
			if err == nil {
				records = append(records, value.Record)
			} else if !query.SkipDamaged || !errors.Is(err, store.ErrDamaged) {
				return err
			}
		}
		return nil
	})
	return records, err
}

func (v view) positionsByKey(query *store.Query) (positions []store.Position, err error) {
	hash := record.HashKey(query.Key)
	err = v.eachRecord(hash[:], func(value *stored) error {
		if query.Matches(&value.Record) {
			positions = append(positions, store.PositionOf(&value.Record))
		}
		return nil
	})
	return positions, err
}

// positionsByIndex returns the first matches of each kind of record. The
// index has one run, in list order, for each namespace, state and cause.
func (v view) positionsByIndex(query *store.Query) (positions []store.Position) {
	if strings.Contains(query.Label.Name+query.Label.Value, "\x00") {
		return nil // no label holds one, and it would be read as the end of a part of the key
	}
	for _, pending := range v.pending {
		if query.Matches(pending) {
			positions = append(positions, store.PositionOf(pending))
		}
	}
	start := query.After
	if query.Since.After(start.CreatedAt) {
		start = store.Position{CreatedAt: query.Since}
	}

	prefix := listKeyPrefix(query.Label)
	keys := v.txn.NewIterator(badger.IteratorOptions{Prefix: prefix})
	defer keys.Close()
	for keys.Rewind(); keys.Valid(); {
		key := keys.Item().Key()
		run := bytes.Clone(key[:len(key)-positionSize])
		kind := strings.Split(string(run[len(prefix):]), "\x00")
		if query.MatchesKind(kind[0], record.State(kind[1]), record.Cause(kind[2])) {
			keys.Seek(appendPosition(slices.Clip(run), start.CreatedAt, start.ID))
			positions = append(positions, firstInRun(keys, run, query)...)
		}
		keys.Seek(append(run, 0xff))
	}
	return positions
}

func firstInRun(keys *badger.Iterator, run []byte, query *store.Query) (positions []store.Position) {
	for ; keys.ValidForPrefix(run) && len(positions) < query.Limit; keys.Next() {
		position := positionIn(keys.Item().Key())
		if !query.Until.IsZero() && !position.CreatedAt.Before(query.Until) {
			break
		}
		if position.Compare(query.After) > 0 && !position.CreatedAt.Before(query.Since) {
			positions = append(positions, position)
		}
	}
	return positions
}
