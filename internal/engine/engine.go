// Package engine owns the store, and is the one place where records change. It reads
// records, steps the state machine, and commits the result, again if another got there first.
package engine

import (
	"cmp"
	"context"
	"net/http"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/seal"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
)

// Config is what an engine takes from one config.
type Config struct {
	Keys seal.Keyring
	// Namespaces must be complete before the engine is used.
	Namespaces map[string]*Namespace
	// StrangerBudget bounds the bytes of refusals to callers that never succeeded. Zero is no bound.
	StrangerBudget int64
	Log            *zap.Logger
}

// Namespace is what the config says of one namespace.
type Namespace struct {
	Scheme record.Digest
	// Earlier are the schemes that previous lists for it.
	Earlier []record.Digest
	// OnlyEarlier says that only previous names it: its records answer retries, and no new ones are made.
	OnlyEarlier bool
	// Successors are the namespaces whose previous names it.
	Successors []string
	// Related are the namespaces that its cancels and follows name.
	Related []string
	record.Policy
	Observes bool
	// Labels names the labels that its records get.
	Labels []string
	// CredentialFields are the headers and query parameters that identify its callers, which operators are not shown.
	CredentialFields []string
	// Judge says what its outcome rules make of a response. Where they cannot tell, that is unknown.
	Judge func(status int, header http.Header, body []byte) record.Outcome
	// Sharers is nil where nothing reconciles.
	Sharers Sharers

	// checked is set once the store is known to agree with Scheme.
	checked atomic.Bool
}

// Sharers finds other records with a record's look-up URL. While this one shares it, they are not looked up.
type Sharers interface {
	// Find returns one that the query selects, or the zero id.
	Find(ctx context.Context, e *Engine, of *record.Record, among store.Query) (record.ID, error)
	// NeedsLabels reports whether the URL would be another without the record's labels.
	NeedsLabels(of *record.Record) bool
}

// Engine applies events to the records of a store, under one config.
type Engine struct {
	Namespaces map[string]*Namespace
	Log        *zap.Logger

	shared         *Shared
	store          store.Store
	ownKeys        seal.Keyring
	strangerBudget int64
	// successor is set once the config is replaced.
	successor atomic.Pointer[func() *Engine]
}

// New returns an engine that takes over the caller's use of the store.
func New(shared *Shared, config Config) *Engine {
	return &Engine{
		Namespaces: config.Namespaces, Log: config.Log,
		shared: shared, store: shared.Store, ownKeys: config.Keys, strangerBudget: config.StrangerBudget,
	}
}

// Source gives a caller an engine, whose store stays open until [Engine.Release].
type Source func(ctx context.Context) (*Engine, error)

// Retain keeps the store open until [Engine.Release]. It fails once the store has closed.
func (e *Engine) Retain() bool { return e.shared.Retain() }

// Release ends the use of the store that came with [New], [Engine.Retain] or a [Source].
func (e *Engine) Release() {
	if err := e.shared.Release(); err != nil {
		e.Log.Error("closing the store", zap.Error(err))
	}
}

// SharesStore reports whether two engines use the same open store.
func (e *Engine) SharesStore(other *Engine) bool { return e.shared == other.shared }

// Retire says that the config is replaced. The function returns the engine of
// the running config, or nil.
func (e *Engine) Retire(current func() *Engine) { e.successor.Store(&current) }

// running returns the engine of the running config, or nil if that has another store or none.
func (e *Engine) running() *Engine {
	successor := e.successor.Load()
	if successor == nil {
		return e
	}
	if current := (*successor)(); current != nil && current.SharesStore(e) {
		return current
	}
	return nil
}

// keys are those of the running config. A call that outlasts its own must not seal under a key that a compact has retired.
func (e *Engine) keys() seal.Keyring { return cmp.Or(e.running(), e).ownKeys }
