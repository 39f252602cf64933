package gate

import (
	"net/http"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/caddyidempotency/caddy-idempotency/internal/fields"
	"github.com/caddyidempotency/caddy-idempotency/internal/identity"
	"github.com/caddyidempotency/caddy-idempotency/internal/telemetry"
	"github.com/caddyidempotency/caddy-idempotency/internal/verify"
)

// exchange is one request on its way through a gate.
type exchange struct {
	*Gate
	w      http.ResponseWriter
	r      *http.Request
	host   Host
	report *Report

	body body
	// document is nil until the body is read, and if the config wants no field.
	document *fields.Document
}

// load reads the body and its fields, once.
func (x *exchange) load() *refusal {
	if x.body.started {
		return nil
	}
	if refusal := x.body.read(x.r, x.MaxRequestBody, x.roomToSpill); refusal != nil {
		if refusal.cause != nil {
			x.Log.Error("cannot buffer a request body", zap.Error(refusal.cause))
		}
		return refusal
	}
	if x.plan == nil {
		return nil
	}
	_, target := x.host.Original()
	message := fields.Message{ContentType: x.r.Header.Get("Content-Type"), Query: target.RawQuery}
	if !x.plan.NeedsBody() {
		x.document = x.plan.Read(message)
		return nil
	}
	if err := x.body.withBytes(func(body []byte) {
		message.Body = body
		x.document = x.plan.Read(message)
	}); err != nil {
		return x.storeFailed(err)
	}
	return nil
}

// roomToSpill holds uploads to the store's rule for free space: they may share its disk.
func (x *exchange) roomToSpill() error {
	engine, err := x.Engine(x.r.Context())
	if err != nil {
		return err
	}
	defer engine.Release()
	credential, _ := x.credential() // with none yet, the caller is a stranger
	return engine.Store.Admit(x.r.Context(), identity.Caller(x.Namespace, credential))
}

// value returns a placeholder's value, or why the body does not give one.
func (x *exchange) value(name string) (fields.Value, error) {
	if path, inBody := x.paths[name]; inBody && x.document != nil {
		return x.document.Value(path)
	}
	if text := x.host.Placeholder(name); text != "" {
		return fields.Value{Kind: fields.String, Text: text}, nil
	}
	return fields.Value{}, nil
}

// lookup is value for where an unreadable field counts as absent.
func (x *exchange) lookup(name string) fields.Value {
	value, err := x.value(name)
	if err != nil {
		return fields.Value{}
	}
	return value
}

// verified refuses a request with no valid signature, in a dry run too. An outer
// handler that has claimed it learns from the report that it went no further.
func (x *exchange) verified() bool {
	if x.Verifier == nil {
		return true
	}
	refusal := x.verify()
	if refusal != nil {
		x.decide(refusal.code.decision())
		x.report.Observed = false
		x.send(x.problem(refusal))
	}
	return refusal == nil
}

func (x *exchange) verify() *refusal {
	if refusal := x.load(); refusal != nil {
		return refusal
	}
	err := x.Verifier.Verify(verify.Request{Header: x.r.Header, Body: x.body.reader, Lookup: x.lookup, Now: time.Now()})
	if err != nil {
		return &refusal{code: SignatureInvalid, detail: "The signature is not valid: " + err.Error() + "."}
	}
	return nil
}

func (x *exchange) decide(decision Decision) {
	x.report.Namespace, x.report.Decision = x.Namespace, decision
	x.counters.count(x.Namespace, decision)
}

// pass sends the request on as it came, with whatever was read put back.
func (x *exchange) pass() error {
	if x.body.started {
		x.r.Body = x.body.restored(x.r.Body)
	}
	return x.host.Next(x.w, x.r)
}

// passWithoutKey leaves the report undecided, so that a later handler may claim the request.
func (x *exchange) passWithoutKey() error {
	x.counters.count(x.Namespace, Passed)
	return x.pass()
}

// observe forwards a request that would have been answered here, and says so.
func (x *exchange) observe(decision Decision) error {
	x.decide(decision)
	x.report.Observed = true
	seen := telemetry.Sighting{
		Namespace: x.Namespace, Decision: string(decision), Client: x.host.ClientIP(), Last: time.Now().UTC(),
		UserAgent: strings.ToValidUTF8(clip(x.r.UserAgent(), 128), "?"), Key: x.report.Key, ID: x.report.idText(),
	}
	telemetry.Observed(seen)
	x.Log.Info("observe: forwarded a request that would have been answered here",
		zap.Object("idempotency", x.report), zap.String("client_ip", seen.Client), zap.String("user_agent", seen.UserAgent))
	return x.pass()
}

func clip(text string, size int) string { return text[:min(len(text), size)] }
