// Package engine is the one place where records change. It reads a record,
// steps the state machine, and swaps the result in, again if another got there first.
package engine

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/seal"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
	"github.com/caddyidempotency/caddy-idempotency/internal/telemetry"
)

// Engine applies events to the records of a store, under one config.
type Engine struct {
	Store      *store.Shared
	Keys       seal.Keyring
	Namespaces map[string]*Namespace
	Log        *zap.Logger

	// successor is set once the config is replaced.
	successor atomic.Pointer[func() *Engine]
}

// Namespace is what the config says of one namespace.
type Namespace struct {
	Scheme record.Digest
	// LookupAfter is zero where the namespace does not reconcile.
	LookupAfter time.Duration
	Observes    bool

	// agreed is set once a stored record has shown the same scheme.
	agreed atomic.Bool
}

// Source gives a caller an engine, whose store stays open until [Engine.Release].
type Source func(ctx context.Context) (*Engine, error)

// Release ends the hold that came with the engine from a [Source].
func (e *Engine) Release() {
	if err := e.Store.Release(); err != nil {
		e.Log.Error("closing the store", zap.Error(err))
	}
}

// Result is the effect of an event, as it was stored.
type Result struct {
	record.Result
	// Response is the stored response, if it was read.
	Response []byte
	// Now is the store's clock at the event.
	Now time.Time
	// Stored says that something was written.
	Stored bool
}

// change is an event on its way to a record.
type change struct {
	id    record.ID
	event record.Event
	// response goes with the event, if the state machine takes it.
	response []byte
	// withResponse reads the stored response too.
	withResponse bool
	// compares says that the event needs the fingerprint decrypted.
	compares bool
	// namespace is for an event that may find no record.
	namespace string
	// guess saves the first read. If it is stale, the swap says so.
	guess *Claim
	// admit may refuse to make a new record.
	admit func() error
}

// Apply applies an event, with the response that it may bring.
func (e *Engine) Apply(ctx context.Context, id record.ID, event record.Event, response []byte) (Result, error) {
	return e.run(ctx, &change{id: id, event: event, response: response})
}

// Import adds a record, unless its key is taken.
func (e *Engine) Import(ctx context.Context, r record.Record, response []byte) (added bool, err error) {
	result, err := e.run(ctx, &change{
		id: r.ID, event: &record.Import{Record: r}, response: response, namespace: r.Namespace,
	})
	return result.Changed, err
}

// Read returns a record as it is now, and its response still sealed.
func (e *Engine) Read(ctx context.Context, id record.ID) (Result, error) {
	return e.run(ctx, &change{id: id, event: record.Tick{}, withResponse: true})
}

// run returns its last result with an error too, as far as it got.
func (e *Engine) run(ctx context.Context, c *change) (Result, error) {
	for {
		entry, err := e.read(ctx, c)
		if err != nil {
			return Result{}, err
		}
		result := Result{Result: record.Step(entry.Record, c.event, e.moment(c, &entry)), Now: entry.Now}
		if result.Record.HasResponse {
			result.Response = entry.Response
		}
		if !result.Changed && !result.Lapsed {
			return result, nil
		}
		if result.Verdict == record.Forward {
			if err := c.admit(); err != nil {
				return result, err
			}
		}
		switch err := e.write(ctx, c, &result); {
		case err == nil:
			result.Stored = true
			e.report(&entry.Record, &result)
			return result, nil
		case errors.Is(err, store.ErrStale):
		case !result.Changed:
			result.Record.Version = entry.Record.Version
			return result, nil // time did it, and will again
		default:
			return result, err
		}
	}
}

func (e *Engine) read(ctx context.Context, c *change) (store.Entry, error) {
	if guess := c.guess; guess != nil {
		c.guess = nil
		return store.Entry{Record: guess.Record, Now: guess.Now.Add(time.Since(guess.began)).Truncate(time.Microsecond)}, nil
	}
	began := time.Now()
	entry, err := e.Store.Get(ctx, c.id, c.withResponse)
	telemetry.StoreGet.Done(began, err != nil)
	if err == nil && c.compares {
		err = e.Keys.OpenFingerprint(&entry.Record)
	}
	return entry, err
}

func (e *Engine) moment(c *change, entry *store.Entry) record.Moment {
	at := record.Moment{Now: entry.Now, Abandoned: entry.Abandoned}
	if namespace := e.Namespaces[cmp.Or(entry.Record.Namespace, c.namespace)]; namespace != nil {
		at.LookupAfter = namespace.LookupAfter
	}
	return at
}

func (e *Engine) write(ctx context.Context, c *change, result *Result) error {
	next := store.Change{Record: result.Record, Audit: result.Audit}
	next.AuditOnly = result.Audit != nil && result.Audit.Action == record.ActionLateResult
	if next.Record.State != record.Absent {
		e.Keys.SealFingerprint(&next.Record)
	}
	if result.Responds {
		next.Response = e.Keys.SealResponse(c.id, c.response)
	}
	began := time.Now()
	stored, err := e.Store.Swap(ctx, next)
	telemetry.StoreSwap.Done(began, err != nil && !errors.Is(err, store.ErrStale))
	if err == nil && !next.AuditOnly {
		result.Record = stored
	}
	return err
}
