package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
	"github.com/caddyidempotency/caddy-idempotency/internal/telemetry"
)

// ErrQuota reports a caller that has stored as much as it may.
var ErrQuota = errors.New("the caller's quota is used up")

// admitNew decides whether a client's transaction may add its records.
func (o *operation) admitNew(txn *record.Transaction, earlierCallers []record.Digest, quota int64) error {
	var admitted *record.Record
	for _, change := range txn.Changes {
		r := &change.Record
		isNew := r.State == record.Pending && change.Verdict == record.Forward || r.State == record.Queued && change.Before.State != record.Queued
		if !isNew || admitted != nil && admitted.Caller == r.Caller {
			continue
		}
		if !o.stillServed(&r.Request) {
			return errors.New("the request began under a config that has been replaced by one that would not find its record")
		}
		if err := o.checkRoom(o.ctx, r.Caller, earlierCallers, quota); err != nil {
			return err
		}
		// A config was checked at its start, but another node or an import may
		// have written the namespace's first record since.
		if err := o.ensureScheme(o.ctx, r.Namespace); err != nil {
			return err
		}
		admitted = r
	}
	return nil
}

// Admit returns an error if there is no room for more data from a caller, given under each of its identities.
// With none, the caller is not yet known, and only a full disk refuses it.
func (e *Engine) Admit(ctx context.Context, callers []record.Digest) error {
	if len(callers) == 0 {
		return e.store.Room().Full
	}
	return e.checkRoom(ctx, callers[0], callers[1:], 0)
}

// checkRoom keeps the last of the disk for callers that have succeeded before.
func (e *Engine) checkRoom(ctx context.Context, caller record.Digest, earlierCallers []record.Digest, quota int64) error {
	room := e.store.Room()
	err := room.Full
	if err == nil && (room.Low != nil || quota > 0) {
		succeeded := func(earlier record.Digest) bool {
			known, _ := e.hasSucceeded(ctx, earlier) // after an error the caller is refused, and may retry
			return known
		}
		var usage store.Usage
		switch usage, err = e.store.Usage(ctx, caller); {
		case err != nil:
		case quota > 0 && usage.Bytes >= quota:
			return fmt.Errorf("%w: it has stored %s", ErrQuota, humanize.IBytes(uint64(usage.Bytes)))
		case room.Low != nil && usage.Successes == 0 && !slices.ContainsFunc(earlierCallers, succeeded):
			err = fmt.Errorf("callers that never got a 2xx are refused: %w", room.Low)
		}
	}
	if err != nil {
		telemetry.StoreAdmit.Errors.Inc()
	}
	return err
}

// Ready returns an error unless a new key could be claimed now. It proves that with an empty commit.
func (e *Engine) Ready(ctx context.Context) error {
	if err := e.store.Room().Full; err != nil {
		return err
	}
	_, readErr := e.get(ctx, record.CatalogID, record.NoBlob)
	if readErr != nil {
		return readErr
	}
	_, err := e.store.Commit(ctx, &store.Commit{})
	return cmp.Or(err, ctx.Err())
}

// stillServed stops a request that outlasts its config, such as a slow upload, from
// making a record where its retries will not look.
func (e *Engine) stillServed(request *record.Request) bool {
	if e.successor.Load() == nil {
		return true
	}
	current := e.running()
	if current == nil {
		return false
	}
	namespace := current.Namespaces[request.Namespace]
	// The claim leaves an alias under each of its own config's earlier schemes.
	ours := e.Namespaces[request.Namespace]
	return namespace != nil && (namespace.finds(request.Scheme) || ours != nil && ours.finds(namespace.Scheme))
}
