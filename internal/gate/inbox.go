package gate

import (
	"net/http"

	"go.uber.org/zap"

	"github.com/caddyidempotency/caddy-idempotency/internal/engine"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/response"
)

// Queued is the decision on a request that brought the inbox a new event.
const Queued Decision = "queued"

// accept stores a request that is one event, and then answers its sender.
func (x *exchange) accept(e *engine.Engine, claim *record.Claim, unidentified *refusal) error {
	result, refused := x.storeEvent(e, claim)
	if refused != nil {
		return x.refuse(refused)
	}
	x.report.ID, x.report.State = result.Record.ID, result.Record.State
	if refused := x.refusalOfEvent(result, unidentified); refused != nil {
		return x.refuse(refused)
	}
	// A request that was rejected before the inbox is not in it, so it is not acknowledged.
	if x.Inbox.Ack == nil || result.Record.State == record.Rejected && !result.Record.IsEvent() {
		return x.awaitBackend(e, result)
	}
	x.acknowledge(result.Verdict == record.Accepted)
	return nil
}

func (x *exchange) storeEvent(e *engine.Engine, claim *record.Claim) (*record.Result, *refusal) {
	room := roomFor(eventCopies * x.body.size)
	if err := room.take(x.r.Context()); err != nil {
		return nil, x.storeFailed(err)
	}
	defer room.release()
	body, refused := x.storedBody()
	if refused != nil {
		return nil, refused
	}
	event, refused := x.event(claim, body)
	if refused != nil {
		return nil, refused
	}
	results, err := e.Accept(x.r.Context(), []engine.Event{event}, x.Quota)
	if err != nil {
		return nil, x.storeFailed(err)
	}
	return &results[0], nil
}

// refusalOfEvent is nil for an event that the inbox has, whatever has become of it.
func (x *exchange) refusalOfEvent(result *record.Result, unidentified *refusal) *refusal {
	switch result.Verdict {
	case record.NotFound:
		return unidentified
	case record.KeyCancelled:
		if result.Record.IsEvent() {
			return nil // it was acknowledged before it was cancelled
		}
	case record.Conflict:
	default:
		// An unsettled request from before the inbox may not be stored, and its sender must then keep trying.
		if result.Record.IsEvent() || result.Record.State.Settled() {
			return nil
		}
	}
	return x.refusalOfClaim(result)
}

func (x *exchange) acknowledge(isNew bool) {
	ack := x.Inbox.Ack
	answer := &response.Response{Status: ack.Status, Header: http.Header{}}
	if ack.ContentType != "" {
		answer.Header["Content-Type"], answer.Body = []string{ack.ContentType}, ack.Body.Render(ack.ContentType, x.lookup)
	}
	if isNew {
		x.decide(Queued)
	} else {
		x.decide(Replayed)
		answer.Header["Idempotent-Replayed"] = []string{"true"}
	}
	x.send(answer)
}

// awaitBackend gives the sender the backend's answer, if that comes in time. The delivery does not depend on it.
func (x *exchange) awaitBackend(e *engine.Engine, accepted *record.Result) error {
	claim, err := e.Await(x.r.Context(), accepted.Record.ID, x.Wait)
	if err != nil {
		x.Log.Error("cannot read a delivery's outcome", zap.String("namespace", x.Namespace), zap.String("key", x.report.Key), zap.Error(err))
		claim.Verdict, claim.Record = record.InProgress, accepted.Record
	}
	defer claim.Response.Close()
	x.report.State = claim.Record.State
	if claim.Verdict != record.Replay {
		return x.refuse(x.refusalOfClaim(&claim.Result.Result))
	}
	answer, err := response.Decode(claim.Response.Data)
	if err != nil || accepted.Verdict != record.Accepted {
		return x.replay(claim.Response.Data)
	}
	x.decide(Queued)
	x.send(&answer)
	return nil
}
