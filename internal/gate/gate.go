// Package gate is the request path: identify, claim, forward, settle, respond.
// It is written on plain net/http; what it needs of Caddy comes through [Host].
package gate

import (
	"net/http"

	"go.uber.org/zap"

	"github.com/caddyidempotency/caddy-idempotency/internal/engine"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
)

// Serve answers a request. It returns an error only from a request that it let
// pass: any other would reach error routes, which could send it again.
func (g *Gate) Serve(w http.ResponseWriter, r *http.Request, host Host, shared *Shared) error {
	x := g.begin(w, r, host, shared)
	defer x.body.close()

	if !x.verified() {
		return nil
	}
	switch {
	case x.isTaken():
		return x.pass() // an outer handler has it
	case g.asksStatus(r):
		return x.serveStatus()
	case !g.Covers(r):
		return x.pass()
	case g.Each != nil:
		return x.acceptBatch()
	}

	request, refused := x.identify()
	terms := engine.Terms{Wait: g.Wait, Quota: g.Quota}
	switch {
	case request == nil && refused.code == KeyMissing && !g.requiresKey(r.Method):
		return x.passWithoutKey()
	case request == nil, refused != nil && g.Observe:
		return x.refuse(refused)
	case g.Observe:
		return x.dryRun(request, terms)
	}

	e, err := g.Engine(r.Context())
	if err != nil {
		return x.refuse(x.storeFailed(err))
	}
	defer e.Release()
	if g.Inbox != nil {
		return x.accept(e, request, refused)
	}
	var claim engine.Claim
	if err := e.Claim(r.Context(), request, terms, &claim); err != nil {
		return x.refuse(x.storeFailed(err))
	}

	x.report.ID, x.report.State = claim.Record.ID, claim.Record.State
	switch claim.Verdict {
	case record.Forward, record.Resend:
		x.spellKeyAsRecorded(claim.Record.Key)
		x.forward(e, &claim)
		return nil
	case record.Replay:
		defer claim.Response.Close()
		return x.replay(claim.Response.Data)
	case record.NotFound:
		return x.refuse(refused)
	default:
		return x.refuse(x.refusalOfClaim(&claim.Result.Result))
	}
}

// refusalOfClaim explains a verdict that neither sends nor replays.
func (x *exchange) refusalOfClaim(result *record.Result) *refusal {
	switch {
	case result.Verdict == record.InProgress && result.Record.State == record.Absent:
		return awaitsOther
	case result.Verdict == record.CredentialChanged && x.reusesSignature():
		return signatureReused
	case result.Verdict == record.CredentialChanged:
		x.Log.Warn("a key came again under another credential, and was refused. If that is one caller with a refreshed token, "+
			"use `verify jwt` with `credential {jwt.sub}`, and a previous block, so that its retries get their answers",
			zap.String("namespace", x.Namespace), zap.String("key", x.report.Key))
	}
	return refusalFor(result)
}

var awaitsOther = &refusal{code: InProgress, detail: "This try was not forwarded, since a request that it depends on has not ended. " +
	"Retry shortly with the same key."}

// Verify only checks a request's signature, and lets it pass if that is valid.
func (g *Gate) Verify(w http.ResponseWriter, r *http.Request, host Host, shared *Shared) error {
	x := g.begin(w, r, host, shared)
	defer x.body.close()
	if !x.verified() {
		return nil
	}
	return x.pass()
}

// roomToSpill holds uploads to the store's rule for free space: they may share its disk.
func (x *exchange) roomToSpill() error {
	if x.Observe {
		return nil // a dry run never waits for the store
	}
	e, err := x.Engine(x.r.Context())
	if err != nil {
		return err
	}
	defer e.Release()
	return e.Admit(x.r.Context(), x.callersBeforeBody())
}
