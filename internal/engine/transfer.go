package engine

import (
	"context"
	"errors"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
)

// Snapshot streams the store as of one instant, sealed under the newest key. The
// catalog comes first, and lines are left out, since an import makes them anew.
func (e *Engine) Snapshot(ctx context.Context, to store.Sink) error {
	// If the catalog is damaged, the snapshot names it among its losses.
	var catalog store.Entry
	err := e.store.Get(ctx, record.CatalogID, record.NoBlob, &catalog)
	if err != nil && !errors.Is(err, store.ErrDamaged) {
		return err
	}
	return e.store.Snapshot(ctx, &resealer{Sink: to, engine: e, catalog: catalog.Record})
}

type resealer struct {
	store.Sink
	engine  *Engine
	catalog record.Record
}

func (s *resealer) Begin(revision uint64, records int64) error {
	if err := s.Sink.Begin(revision, records); err != nil || s.catalog.State != record.Catalog {
		return err
	}
	return s.Sink.Record(s.catalog, nil)
}

func (s *resealer) Record(r record.Record, blobs store.Blobs) error {
	switch {
	case r.Newer || !r.State.Known():
		return errors.Join(errors.New("record "+r.ID.String()+" cannot be exported whole"), ErrNewer)
	case r.State == record.Line, r.State == record.Catalog:
		return nil
	}
	blobs, _ = s.engine.reseal(&r, blobs)
	return s.Sink.Record(r, blobs)
}

// reseal puts a record and its blobs under the newest key. It reports false, and leaves
// them as they are, if no key opens them: the record must keep its key spent all the same.
func (e *Engine) reseal(r *record.Record, blobs store.Blobs) (store.Blobs, bool) {
	opened := *r
	if !r.State.Listed() {
		return blobs, true
	} else if e.keys().OpenFingerprint(&opened) != nil {
		return blobs, false
	}
	resealed := make(store.Blobs, len(blobs))
	for i, blob := range blobs {
		plain, err := e.keys().Open(r.ID, blob.Name, blob.Data)
		if err != nil {
			return blobs, false
		}
		resealed[i] = store.BlobData{Name: blob.Name, Data: e.keys().Seal(r.ID, blob.Name, plain)}
	}
	e.keys().SealFingerprint(&opened)
	*r = opened
	return resealed, true
}

// BeginImport makes every later version greater than floor.
func (e *Engine) BeginImport(ctx context.Context, floor uint64) error {
	return e.store.Advance(ctx, floor)
}

// Exported is a record with its blobs, as an export has it.
type Exported struct {
	Record record.Record
	Blobs  store.Blobs
	// These are set by [Engine.Import]. A record is not readable if no key opens it.
	// Outdated says that the store keeps an earlier copy of it.
	Added, Readable, Outdated bool
}

// Import adds records in one commit, except those whose keys are taken. Their
// look-ups and deliveries wait for [Engine.EndImport].
func (e *Engine) Import(ctx context.Context, records []Exported) error {
	if err := e.store.Room().Full; errors.Is(err, store.ErrNoRoom) {
		return err
	}
	ids := make([]record.ID, len(records))
	for i := range records {
		one := &records[i]
		one.Blobs, one.Readable = e.reseal(&one.Record, one.Blobs)
		ids[i] = one.Record.ID
	}
	o := e.begin(ctx)
	defer o.end()
	if err := o.expectAbsent(ids); err != nil {
		return err
	}
	return o.run(func(txn *record.Transaction) {
		var event record.Import
		for i := range records {
			one := &records[i]
			event.Record = one.Record
			verdict := txn.Apply(one.Record.ID, &event).Verdict
			if one.Added, one.Outdated = verdict == record.Applied, verdict == record.Stale; one.Added {
				o.attach(one.Record.ID, one.Blobs)
			}
		}
	})
}

// expectAbsent saves the reads of the records that one call shows to be absent.
func (o *operation) expectAbsent(ids []record.ID) error {
	revisions, err := o.store.Revisions(o.ctx, ids)
	if err != nil {
		return err
	}
	clock, err := o.get(o.ctx, record.CatalogID, record.NoBlob)
	absent := &store.Entry{Now: clock.Now, Skew: clock.Skew}
	o.known = make(map[record.ID]*store.Entry, len(ids))
	for i, id := range ids {
		if revisions[i] == 0 {
			o.known[id] = absent
		}
	}
	return err
}

// EndImport lets look-ups and deliveries begin, also for the records of an earlier import that was cut short.
func (e *Engine) EndImport(ctx context.Context) error {
	// Ordered events join their lines as they are resumed. The unknown one was a line's first.
	for _, state := range []record.State{record.Unknown, record.Queued} {
		var batch []record.ID
		for r, err := range store.All(ctx, e.store, store.Query{State: state, Limit: 1000, SkipDamaged: true}) {
			if err == nil && r.Lookup.Paused {
				if batch = append(batch, r.ID); len(batch) == bulkWorkers {
					batch, err = nil, e.resume(ctx, batch)
				}
			}
			if err != nil {
				return err
			}
		}
		if err := e.resume(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

func (e *Engine) resume(ctx context.Context, ids []record.ID) error {
	o := e.begin(ctx)
	defer o.end()
	return o.run(func(txn *record.Transaction) {
		for _, id := range ids {
			txn.Apply(id, record.Imported{})
		}
	})
}
