package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
	"github.com/caddyidempotency/caddy-idempotency/internal/telemetry"
)

// Result is the effect of an event, as it was stored.
type Result struct {
	record.Result
	// At is the moment of the event.
	At record.Moment
	// Stored says that something was written.
	Stored bool
}

// operation is an event on its way to the store. It is the [record.Reader] of its transaction.
type operation struct {
	*Engine
	ctx context.Context
	settings
	// last is what the latest event with one result came to. It is large, so it is not passed up from call to call.
	last Claim

	// The rest belongs to one try.
	txn record.Transaction
	err error
	// entry is where each record is read.
	entry store.Entry
	// blobsRead are those that came with records, and blobs those to be written, not yet sealed.
	blobsRead []blobRead
	blobs     map[record.ID]store.Blobs
	writes    []store.Write
	stored    bool
}

// settings say how an operation reads and what it may write.
type settings struct {
	// blob is read along with each record.
	blob record.Blob
	// opens says that the event needs fingerprints decrypted.
	opens bool
	// known has records that need no read. If one is stale, the commit says so.
	known map[record.ID]*store.Entry
	// guess is the same for the one record of a claim.
	guess *Claim
	// admit may refuse the transaction before it is committed.
	admit func(*record.Transaction) error
}

type blobRead struct {
	id   record.ID
	data []byte
	size int64
}

// Operations are reused, since a transaction's records are most of what a request would allocate.
var operations = sync.Pool{New: func() any { return &operation{blobs: map[record.ID]store.Blobs{}} }}

func (e *Engine) begin(ctx context.Context) *operation {
	o, _ := operations.Get().(*operation)
	o.Engine, o.ctx, o.settings, o.err, o.stored = e, ctx, settings{}, nil, false
	return o
}

// end makes the operation's results invalid, except for the copies that it returned.
func (o *operation) end() {
	const maxReused = 1024
	if cap(o.txn.Changes) <= maxReused {
		clear(o.blobs)
		o.blobsRead = slices.Delete(o.blobsRead, 0, len(o.blobsRead))
		o.Engine, o.ctx, o.settings, o.entry.Blob = nil, nil, settings{}, nil
		operations.Put(o)
	}
}

// ErrNewer reports a record that a later release wrote.
var ErrNewer = errors.New("it was written by a later release: upgrade this proxy")

// Apply applies an event, with the response that it may bring.
func (e *Engine) Apply(ctx context.Context, id record.ID, event record.Event, response []byte) (Result, error) {
	o := e.begin(ctx)
	defer o.end()
	err := o.apply(id, event, response)
	return o.last.Result, err
}

func (o *operation) apply(id record.ID, event record.Event, response []byte) error {
	return o.runOne(func(txn *record.Transaction) *record.Result {
		result := txn.Apply(id, event)
		o.offer(result, response)
		return result
	})
}

// runOne is run for an event with one result. That is left in last, after a failed commit too.
func (o *operation) runOne(decide func(*record.Transaction) *record.Result) error {
	var result *record.Result
	err := o.run(func(txn *record.Transaction) { result = decide(txn) })
	if o.err != nil {
		o.last.Result = Result{}
		return err
	}
	if result.Record.State == record.Alias {
		result.Record = record.Record{ID: result.Record.ID, Revision: result.Record.Revision} // to callers, the key is free
	}
	o.last.Result.Result = *result
	o.last.At, o.last.Stored = o.txn.Changes[0].At, o.stored
	return err
}

// run is the one loop that changes records.
func (o *operation) run(decide func(*record.Transaction)) error {
	for {
		if err := o.try(decide); o.err != nil || !errors.Is(err, store.ErrStale) {
			return err
		}
	}
}

// try reads, decides and commits once.
func (o *operation) try(decide func(*record.Transaction)) error {
	o.txn.Begin(o)
	o.blobsRead = o.blobsRead[:0]
	clear(o.blobs)
	decide(&o.txn)
	o.known, o.guess = nil, nil
	if o.err != nil {
		return o.err
	}
	return o.commit()
}

// offer gives a result the blob that came with its event, if the state machine takes it.
func (o *operation) offer(result *record.Result, data []byte) {
	if result.Stores != record.NoBlob {
		o.attach(result.Record.ID, store.Blobs{{Name: result.Stores, Data: data}})
		result.Stores = record.NoBlob
	}
}

func (o *operation) attach(id record.ID, blobs store.Blobs) {
	o.blobs[id] = blobs
}

// Read implements [record.Reader].
func (o *operation) Read(r *record.Record, at *record.Moment) {
	if guess := o.guess; guess != nil && guess.Record.ID == r.ID {
		*r = guess.Record
		*at = guess.At
		at.Now, at.Abandoned = at.Now.Add(time.Since(guess.began)).Truncate(time.Microsecond), false
		at.Policy = o.policy(r.Namespace)
		return
	}
	if o.err != nil {
		return
	}
	entry := &o.entry
	if known := o.known[r.ID]; known == nil {
		o.err = o.getInto(o.ctx, entry, r.ID, o.blob)
	} else {
		*entry = *known
		entry.Record.ID = r.ID // absent records may share one entry
	}
	if o.err == nil && !entry.Record.State.Known() {
		o.err = fmt.Errorf("record %s is %s: %w", r.ID, entry.Record.State, ErrNewer)
	} else if o.err == nil && o.opens {
		o.err = o.keys().OpenFingerprint(&entry.Record)
	}
	if o.err != nil {
		return
	}
	*r = entry.Record
	*at = record.Moment{Now: entry.Now, Skew: entry.Skew, Abandoned: entry.Abandoned, Policy: o.policy(r.Namespace)}
	if entry.BlobSize > 0 {
		o.blobsRead = append(o.blobsRead, blobRead{r.ID, entry.Blob, entry.BlobSize})
	}
}

func (e *Engine) policy(name string) record.Policy {
	if namespace := e.Namespaces[name]; namespace != nil {
		return namespace.Policy
	}
	return record.Policy{}
}

// OtherCallers implements [record.Reader].
func (o *operation) OtherCallers(namespace string, request *record.Request) (ids []record.ID) {
	query := store.Query{Namespace: namespace, Key: request.Key, Limit: 100}
	for other, err := range store.All(o.ctx, o.store, query) {
		if o.err = cmp.Or(o.err, err); o.err != nil {
			return nil
		}
		// One rival is enough. The caller's own key in another letter case is one too, if format 1 stored it so.
		if (other.Caller != request.Caller || other.Key != request.Key) && other.StopsRivals() {
			if ids = append(ids, other.ID); len(ids) == sample {
				break
			}
		}
	}
	return ids
}

func (e *Engine) get(ctx context.Context, id record.ID, blob record.Blob) (entry store.Entry, err error) {
	err = e.getInto(ctx, &entry, id, blob)
	return entry, err
}

func (e *Engine) getInto(ctx context.Context, entry *store.Entry, id record.ID, blob record.Blob) error {
	began := time.Now()
	err := e.store.Get(ctx, id, blob, entry)
	took := time.Since(began)
	telemetry.StoreGet.Done(took, err != nil)
	if err == nil {
		entry.Skew = e.shared.clock.observe(entry.Now, began, began.Add(took), e.Log)
	}
	return err
}
