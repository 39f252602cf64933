package engine

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
	"github.com/caddyidempotency/caddy-idempotency/internal/telemetry"
)

// Claim is the answer to a request. On Forward and Resend it permits one
// transmission, before Expires, and must be ended with [Engine.Finish].
type Claim struct {
	Result
	// Expires is by this process's clock, and not after the record's deadline.
	Expires time.Time
	// began is this process's clock just before the store's read Now.
	began time.Time
}

// Waiters poll, since the result may come from another config or another node.
const (
	firstPoll = time.Millisecond
	lastPoll  = 40 * time.Millisecond
)

// Claim decides what becomes of a request. While the same request runs, it
// waits up to the given time for that to end.
func (e *Engine) Claim(ctx context.Context, id record.ID, request *record.Claim, wait time.Duration) (Claim, error) {
	request.Attempt = rand.Uint64()
	var until time.Time
	for pause := firstPoll; ; pause = min(2*pause, lastPoll) {
		// A client that hangs up must not leave a write in doubt.
		claim, err := e.claimOnce(context.WithoutCancel(ctx), id, request)
		if until.IsZero() {
			until = claim.began.Add(wait)
		}
		if err != nil || claim.Verdict != record.InProgress || !time.Now().Before(until) {
			return claim, err
		}
		select {
		case <-time.After(min(pause, time.Until(until))):
		case <-ctx.Done():
			return claim, nil
		}
	}
}

func (e *Engine) claimOnce(ctx context.Context, id record.ID, request *record.Claim) (claim Claim, err error) {
	claim.began = time.Now()
	claim.Expires = claim.began.Add(request.Timeout)
	claim.Result, err = e.run(ctx, &change{
		id: id, event: request, withResponse: true, compares: true,
		admit: func() error { return e.admit(ctx, &request.Request) },
	})
	switch {
	case errors.Is(err, store.ErrUncertain):
		e.withdraw(claim.Record, request.Timeout)
	case err != nil:
	case claim.Changed && time.Now().After(claim.Expires):
		// Others read the record as unknown by now, and may act on that.
		e.withdraw(claim.Record, 0)
		err = errors.New("the claim took longer than the timeout to store")
	case claim.Verdict == record.Replay:
		claim.Response, err = e.Keys.OpenResponse(id, claim.Response)
	}
	return claim, err
}

func (e *Engine) admit(ctx context.Context, request *record.Request) error {
	if !e.serves(request) {
		return errors.New("the request began under a config that has been replaced by one with another store or namespace")
	}
	if err := e.Store.Admit(ctx, request.Caller); err != nil {
		telemetry.StoreAdmit.Errors.Inc()
		return err
	}
	// A config was checked at its start, but another node or an import may
	// have written the namespace's first record since.
	if namespace := e.Namespaces[request.Namespace]; namespace != nil && !namespace.agreed.Load() {
		return e.CheckScheme(ctx, request.Namespace, request.Scheme)
	}
	return nil
}

// Retire says that the config is replaced. The function returns the engine of
// the running config, or nil.
func (e *Engine) Retire(current func() *Engine) { e.successor.Store(&current) }

// serves stops a request that outlasts its config, such as a slow upload, from
// making a record where its retries will not look.
func (e *Engine) serves(request *record.Request) bool {
	successor := e.successor.Load()
	if successor == nil {
		return true
	}
	current := (*successor)()
	if current == nil || current.Store != e.Store {
		return false
	}
	namespace := current.Namespaces[request.Namespace]
	return namespace != nil && namespace.Scheme == request.Scheme
}

// sample is how many records are read where any one will do, in case some are damaged.
const sample = 16

// ErrScheme reports a namespace whose records were identified in another way.
var ErrScheme = errors.New("another credential or key source")

// CheckScheme fails with ErrScheme if the namespace holds records of another scheme.
func (e *Engine) CheckScheme(ctx context.Context, name string, scheme record.Digest) error {
	oldest, err := e.Store.List(ctx, store.Query{Namespace: name, Limit: sample, SkipDamaged: true})
	if err != nil || len(oldest) == 0 {
		return err
	}
	if oldest[0].Scheme != scheme {
		return fmt.Errorf("namespace %q holds records made with %w, so every retry would look new and run again: "+
			"put the earlier credential and key settings back, or write a new namespace once earlier retries have ended",
			name, ErrScheme)
	}
	if namespace := e.Namespaces[name]; namespace != nil && namespace.Scheme == scheme {
		namespace.agreed.Store(true)
	}
	return nil
}
