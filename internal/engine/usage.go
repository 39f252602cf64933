package engine

import (
	"context"
	"slices"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
)

// strangers is the caller whose counters sum up the records of all strangers.
var strangers record.Digest

// charge adds what a write changes to the callers' counters, and notes the new charge in the record.
func charge(usage []store.Usage, before, next *record.Record) []store.Usage {
	next.Recharge()
	usage = count(count(usage, before, -1), next, +1)
	return slices.DeleteFunc(usage, func(u store.Usage) bool { return u.Records == 0 && u.Bytes == 0 && u.Successes == 0 })
}

func count(usage []store.Usage, r *record.Record, sign int64) []store.Usage {
	if r.Footprint.Charged == 0 {
		return usage
	}
	change := store.Usage{Caller: r.Caller, Namespace: r.Namespace, Records: sign, Bytes: sign * r.Footprint.Charged}
	if r.Footprint.Stranger {
		usage = add(usage, store.Usage{Caller: strangers, Records: change.Records, Bytes: change.Bytes})
	}
	if r.Succeeded() {
		change.Successes = sign
	}
	return add(usage, change)
}

func add(usage []store.Usage, change store.Usage) []store.Usage {
	for i := range usage {
		if sum := &usage[i]; sum.Caller == change.Caller {
			sum.Records, sum.Bytes, sum.Successes = sum.Records+change.Records, sum.Bytes+change.Bytes, sum.Successes+change.Successes
			return usage
		}
	}
	return append(usage, change)
}

// Callers returns the callers that have stored the most, largest first.
func (e *Engine) Callers(ctx context.Context, limit int) ([]store.Usage, error) {
	largest, err := e.store.LargestUsage(ctx, limit+1)
	largest = slices.DeleteFunc(largest, func(u store.Usage) bool { return u.Caller == strangers })
	return largest[:min(len(largest), limit)], err
}

func (e *Engine) hasSucceeded(ctx context.Context, caller record.Digest) (bool, error) {
	usage, err := e.store.Usage(ctx, caller)
	return usage.Successes > 0, err
}

// forgetStrangers frees the oldest refusals to strangers while they are over their budget.
func (e *Engine) forgetStrangers(ctx context.Context) (more bool, err error) {
	if e.strangerBudget == 0 {
		return false, nil
	}
	usage, err := e.store.Usage(ctx, strangers)
	if err != nil || usage.Bytes <= e.strangerBudget {
		return false, err
	}
	over := (usage.Bytes-e.strangerBudget)/(usage.Bytes/max(usage.Records, 1)) + 1
	ids, err := e.Due(ctx, record.Queue{Kind: record.Strangers}, int(min(over, sweepBatch)))
	if err != nil {
		return false, err
	}
	return applyEach(ids, func(id record.ID) (Result, error) {
		found, err := e.Read(ctx, id)
		if err != nil {
			return Result{}, err
		}
		keep, err := e.mustKeep(ctx, &found.Record)
		if err != nil {
			return Result{}, err
		}
		return e.Apply(ctx, id, record.Forget{Keep: keep}, nil)
	})
}

// mustKeep reports whether a refusal's caller has succeeded since, or the refusal shows that the look-up of
// an unsettled record is ambiguous. Most strangers have one record, and are not searched for that.
func (e *Engine) mustKeep(ctx context.Context, refusal *record.Record) (bool, error) {
	usage, err := e.store.Usage(ctx, refusal.Caller)
	namespace := e.Namespaces[refusal.Namespace]
	if err != nil || usage.Successes > 0 || usage.Records < 2 || namespace == nil || namespace.Sharers == nil {
		return usage.Successes > 0, err
	}
	unsettled, err := namespace.Sharers.Find(ctx, e, refusal, store.Query{Unsettled: true})
	if err != nil || unsettled == (record.ID{}) {
		return false, err
	}
	// One refusal is enough for that. Keeping only the newest leaves a stranger no way around the budget.
	newer, err := namespace.Sharers.Find(ctx, e, refusal, store.Query{State: record.Rejected, After: store.PositionOf(refusal)})
	return newer == record.ID{}, err
}
