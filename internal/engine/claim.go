package engine

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
)

// Claim is the answer to a request. On Forward and Resend it permits one
// transmission, before Expires, and must be ended with [Engine.Finish].
type Claim struct {
	Result
	// Expires is by this process's clock, and not after the record's deadline.
	Expires time.Time
	// Response is set on Replay, and must be closed.
	Response Blob
	// began is this process's clock just before the store's read.
	began time.Time
	// earlierCallers are the request's callers under its earlier identities.
	earlierCallers []record.Digest
}

// Terms are the settings under which a request is claimed.
type Terms struct {
	// Wait is how long to wait while the same request, or a related one, runs.
	Wait time.Duration
	// Quota bounds the bytes that the caller may have stored. Zero is no bound.
	Quota int64
}

// Claim decides what becomes of a request, and puts that in claim, which is too large to return cheaply.
func (e *Engine) Claim(ctx context.Context, request *record.Claim, terms Terms, claim *Claim) error {
	request.Attempt = rand.Uint64()
	// A client that hangs up must not leave a write in doubt.
	uncancelled := context.WithoutCancel(ctx)
	err := e.answer(ctx, claim, terms.Wait, request.DryRun, func(o *operation) error {
		o.ctx, o.admit = uncancelled, func(txn *record.Transaction) error { return o.admitNew(txn, request.EarlierCallers, terms.Quota) }
		return o.claim(request.Timeout, func(txn *record.Transaction) *record.Result { return txn.Claim(request) })
	})
	claim.earlierCallers = request.EarlierCallers
	return err
}

// Await returns what a retry of the request would get, once it has an outcome or the wait is over. It claims nothing.
func (e *Engine) Await(ctx context.Context, id record.ID, wait time.Duration) (claim Claim, err error) {
	err = e.answer(ctx, &claim, wait, false, func(o *operation) error {
		err := o.apply(id, record.Tick{}, nil)
		result := &o.last
		result.Verdict, result.Awaits = result.Record.RetryVerdict(), record.Version{ID: id, Revision: result.Record.Revision}
		if result.Verdict == record.Held || result.Verdict == record.Forward {
			result.Verdict = record.InProgress
		}
		return err
	})
	return claim, err
}

// answer tries until the verdict is not InProgress or the wait is over, and then reads a replay's response.
// With untilEnded, a conflict waits for the other request too, as a dry run's must to correct its record.
func (e *Engine) answer(ctx context.Context, claim *Claim, wait time.Duration, untilEnded bool, try func(*operation) error) error {
	var until time.Time
	if wait > 0 {
		until = time.Now().Add(wait)
	}
	for {
		o := e.begin(ctx)
		o.blob, o.opens = record.ResponseBlob, true
		err := try(o)
		*claim = o.last
		if err == nil && claim.Verdict == record.Replay {
			claim.Response, err = o.openBlob(ctx, &claim.Record)
		}
		o.end()
		waits := err == nil && wait > 0 && (claim.Verdict == record.InProgress || untilEnded && claim.Verdict == record.Conflict && claim.Record.Running())
		if !errors.Is(err, store.ErrStale) && (!waits || !e.waitFor(ctx, claim.Awaits, until)) {
			return err
		}
	}
}

// Peek returns the record that a request would find, and claims nothing.
func (e *Engine) Peek(ctx context.Context, request *record.Claim) (Result, error) {
	o := e.begin(ctx)
	defer o.end()
	err := o.runOne(func(txn *record.Transaction) *record.Result { return txn.Peek(request) })
	return o.last.Result, err
}

// claim runs an event that may permit a transmission, and takes the permit back if it cannot be used.
func (o *operation) claim(timeout time.Duration, decide func(*record.Transaction) *record.Result) error {
	claim := &o.last
	claim.began = time.Now()
	claim.Expires = claim.began.Add(timeout)
	err := o.runOne(decide)
	switch {
	case !claim.Verdict.Sends():
	case errors.Is(err, store.ErrUncertain):
		o.withdraw(&claim.Record, timeout)
	case err == nil && time.Now().After(claim.Expires):
		// Others read the record as unknown by now, and may act on that.
		o.withdraw(&claim.Record, 0)
		err = errors.New("the claim took longer than the timeout to store")
	}
	return err
}
