package engine

import (
	"cmp"
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
	"github.com/caddyidempotency/caddy-idempotency/internal/telemetry"
)

func about(r *record.Record) []zap.Field {
	return []zap.Field{zap.Stringer("id", r.ID), zap.String("namespace", r.Namespace), zap.String("key", r.Key)}
}

// report logs and counts the changes that on-call must know of.
func (e *Engine) report(before *record.Record, result *Result) {
	after, audit := &result.Record, result.Audit
	switch {
	case audit != nil && audit.Action == record.ActionLateResult:
		telemetry.Contradictions.WithLabelValues(audit.Namespace).Inc()
		e.Log.Error("a late result contradicts a decision; check the ledger", zap.Stringer("id", audit.RecordID),
			zap.String("namespace", audit.Namespace), zap.String("key", audit.Key), zap.String("detail", audit.Reason))

	case (before.Running() || before.State == record.Absent && after.Cause == record.CauseImported) &&
		after.State == record.Unknown && !after.Running():
		telemetry.BecameUnknown.WithLabelValues(after.Namespace, string(after.Cause)).Inc()
		e.Log.Warn("outcome unknown; the key is held", append(about(after), zap.String("cause", string(after.Cause)))...)

	case before.State == record.Unknown && after.State != record.Unknown, audit != nil && audit.Action == record.ActionResolve:
		outcome, by := cmp.Or(string(after.State), string(record.OutcomeReleased)), string(result.By)
		telemetry.Resolved.WithLabelValues(before.Namespace, outcome, by).Inc()
		e.Log.Info("record resolved", append(about(before), zap.String("outcome", outcome), zap.String("by", by))...)
	}
}

// Health reads the gauges.
func (e *Engine) Health(ctx context.Context) (telemetry.Health, store.Stats, error) {
	stats, err := e.Store.Stats(ctx)
	if err != nil {
		return telemetry.Health{}, stats, err
	}
	health := telemetry.Health{
		Pending: stats.Records[record.Pending], Unknown: stats.Records[record.Unknown], FreeBytes: stats.FreeBytes,
	}
	oldest, err := e.Store.List(ctx, store.Query{State: record.Unknown, Limit: sample, SkipDamaged: true})
	if len(oldest) > 0 {
		health.OldestUnknown = max(0, time.Since(oldest[0].CreatedAt))
	}
	return health, stats, err
}
