package gate

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/caddyidempotency/caddy-idempotency/internal/engine"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/telemetry"
	"github.com/caddyidempotency/caddy-idempotency/internal/transmit"
)

// trial is a keyed request in a dry run. All its work with the store is done on a
// goroutine of its own, which the request waits for only while the store is quick.
type trial struct {
	gate    *Gate
	request *record.Claim
	terms   engine.Terms
	seen    telemetry.Sighting
	call    transmit.Call
	// overQuota says that enforcement would have refused a new key for its caller's quota.
	overQuota bool

	// report is the latest word on the request. What it points to never changes.
	report atomic.Pointer[Report]
	// waiting is set while enforcement would have made the request wait.
	waiting atomic.Bool
	// Each is closed when its step is over: the first claim, the handlers, and the recording.
	claimed, answered, recorded chan struct{}
}

// dryRun forwards a request whatever its record says, and records what enforcement will need.
func (x *exchange) dryRun(request *record.Claim, terms engine.Terms) error {
	if storePace.isOverloaded() {
		return x.refuse(&refusal{code: StoreUnavailable})
	}
	x.take("")
	request.DryRun = true
	t := &trial{
		gate: x.Gate, request: request, terms: terms, seen: x.sighting(),
		call:    transmit.Call{Settings: x.TransmitSettings(), Host: x.host, Lookup: x.lookup, Request: x.r},
		claimed: make(chan struct{}), answered: make(chan struct{}), recorded: make(chan struct{}),
	}
	t.update(*x.report)
	go t.run()

	storePace.await(t.claimed)
	*x.report = *t.report.Load()
	defer func() {
		close(t.answered)
		if !t.waiting.Load() {
			storePace.await(t.recorded)
		}
		if !x.shared.unverified {
			*x.report = *t.report.Load()
		}
	}()
	x.restoreBody()
	return t.call.Watch(x.w, x.Timeout)
}

func (t *trial) update(report Report) { t.report.Store(&report) }

func (t *trial) run() {
	letRequestEnd := sync.OnceFunc(func() { close(t.recorded) })
	defer letRequestEnd()
	defer func() {
		if t.call.Engine != nil {
			t.call.Engine.Release()
		}
	}()
	claim, err := t.claim(0)
	waits := err == nil && claim.Verdict == record.InProgress && t.terms.Wait > 0
	t.waiting.Store(waits)
	report := t.describe(&claim, err)
	if waits {
		close(t.claimed)
		claim, err = t.claim(t.terms.Wait)
		t.count(t.describe(&claim, err))
		t.waiting.Store(false)
	} else {
		t.count(report)
		close(t.claimed)
	}

	<-t.answered
	defer t.call.Close()
	if err != nil || !claim.Verdict.Sends() && mayCorrect(&claim) {
		// Meanwhile the store may have come back, or the first request may have freed the key.
		if claim, err = t.claim(0); err != nil {
			return
		}
	}
	outcome := t.record(&claim)
	isOpen := outcome == record.OutcomeUnknown || outcome == record.OutcomeConfirmed && claim.Verdict == record.Conflict
	if isOpen && !claim.Verdict.Sends() && claim.Record.RetryVerdict() == record.InProgress {
		// The first request may yet be refused, which says nothing of this one.
		letRequestEnd()
		if claim, err = t.claim(t.gate.Timeout); err == nil {
			t.record(&claim)
		}
	}
}

// claim asks for the key as enforcement would.
func (t *trial) claim(wait time.Duration) (claim engine.Claim, err error) {
	if wait == 0 {
		defer storePace.end(storePace.begin())
	}
	if t.call.Engine == nil {
		if t.call.Engine, err = t.gate.Engine(context.Background()); err != nil {
			return claim, err
		}
	}
	terms := t.terms
	terms.Wait = wait
	err = t.call.Engine.Claim(context.Background(), t.request, terms, &claim)
	if errors.Is(err, engine.ErrQuota) {
		// The request runs all the same, and without a record its retry would run again.
		t.overQuota, terms.Quota = true, 0
		err = t.call.Engine.Claim(context.Background(), t.request, terms, &claim)
	}
	claim.Response.Close()
	return claim, err
}

// describe updates the report with what enforcement would have made of a claim.
func (t *trial) describe(claim *engine.Claim, err error) *Report {
	report := *t.report.Load()
	report.Code = ""
	if err == nil {
		report.ID, report.State = claim.Record.ID, claim.Record.State
	}
	switch verdict := cmp.Or(claim.Objection, claim.Verdict); {
	case err != nil:
		report.Code = t.gate.refusalForError(err, report.Key).code
	case verdict.Sends() && t.overQuota:
		report.Code = QuotaExceeded
	case verdict.Sends():
		report.Decision = sendDecision(verdict)
	case verdict == record.Replay:
		report.Decision, report.Observed = Replayed, true
	default:
		report.Code = refusalFor(&record.Result{Verdict: verdict}).code
	}
	if report.Code != "" {
		report.Decision, report.Observed = report.Code.decision(), true
	} else if report.Decision != Replayed {
		report.Observed = false
	}
	t.update(report)
	return &report
}

func (t *trial) count(report *Report) {
	t.gate.counters.count(report.Namespace, report.Decision)
	if report.Decision != Forwarded {
		t.gate.announce(t.seen, report)
	}
}

// mayCorrect reports whether the key has a record that the request could prove wrong.
func mayCorrect(claim *engine.Claim) bool {
	return claim.Record.State.Listed() && claim.Record.State != record.Confirmed
}

// record stores what the request has shown, and returns its outcome if the record can depend on that.
func (t *trial) record(claim *engine.Claim) record.Outcome {
	defer storePace.end(storePace.begin())
	if claim.Verdict.Sends() {
		t.call.Claim = claim
		result, report := t.call.Record(), *t.report.Load()
		report.State = result.State
		report.addLabels(result.Labels)
		t.update(report)
		return result.Outcome
	}
	if !mayCorrect(claim) {
		return ""
	}
	outcome, err := t.call.RecordDuplicate(claim.Record.ID, record.Duplicate{Claim: t.request, Conflicts: claim.Verdict == record.Conflict})
	if err != nil {
		t.gate.Log.Error("observe: a duplicate may have moved money, but its record could not be corrected",
			zap.Stringer("id", claim.Record.ID), zap.String("key", claim.Record.Key), zap.Error(err))
	}
	return outcome
}
