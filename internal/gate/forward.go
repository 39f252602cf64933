package gate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/net/http/httpguts"

	"github.com/caddyidempotency/caddy-idempotency/internal/engine"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
)

// call is the one transmission that a claim permits.
type call struct {
	*exchange
	engine *engine.Engine
	claim  engine.Claim
	// client ends when the client hangs up, and ctx only when the call is cancelled.
	client, ctx context.Context
	guard       guard
	capture     capture
	timer       *time.Timer
	// decision is counted when the call ends.
	decision Decision
	// overflowed says that the call was settled early, by its status and headers.
	overflowed bool

	// mu orders the timer and the handler, either of which may answer the client.
	mu       sync.Mutex
	answered bool
	// gaveUp is closed once the timer has answered. It is nil over HTTP/1.
	gaveUp chan struct{}
}

// forward sends the request, records how that ended, and only then answers.
// The call goes on if the client hangs up: its retry will want the result.
func (x *exchange) forward(engine *engine.Engine, claim *engine.Claim) {
	x.report.Namespace, x.report.Decision = x.Namespace, Forwarded
	if claim.Verdict == record.Resend {
		x.report.Decision = Resent
	}

	c := &call{exchange: x, engine: engine, claim: *claim, client: x.r.Context(), decision: x.report.Decision}
	c.capture = capture{live: http.Header{}, limit: x.MaxResponseBody, overflow: c.overflow}
	if outer := x.w.Header()["Content-Type"]; outer != nil {
		c.capture.live["Content-Type"] = slices.Clone(outer) // respond sets one only if there is none
	}
	if x.r.ProtoMajor == 1 {
		c.complete()
	} else if !c.completeAside() {
		return
	}
	*x.r = *x.r.WithContext(c.client)
}

func (c *call) complete() {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(c.client))
	defer cancel(nil)
	defer func() { c.counters.count(c.Namespace, c.decision) }()
	c.ctx = c.guard.watch(ctx, cancel, c.host.Upstream)
	c.timer = time.AfterFunc(time.Until(c.claim.Expires), c.timedOut)
	defer c.timer.Stop()

	c.host.ClearTrail()
	c.prepare(c.ctx)
	err := c.run()
	if c.capture.stream != nil {
		if err != nil {
			panic(http.ErrAbortHandler) // the client must see that the body is cut
		}
		c.sendTrailer(c.capture.trailer())
		return
	}
	if !c.overflowed {
		c.conclude(c.judge(err))
	}
}

// prepare readies the request for the handlers behind the gate. It is changed
// in place, since placeholders read the request that came, and not a copy.
func (x *exchange) prepare(ctx context.Context) {
	header := x.r.Header
	delete(header, "Expect")
	delete(header, "Upgrade")
	// With no such header, the transport would ask for gzip.
	header["Accept-Encoding"] = []string{"identity"}
	// A proxy drops the headers that this one lists, and the key must arrive.
	if httpguts.HeaderValuesContainsToken(header["Connection"], x.KeyHeader) {
		delete(header, "Connection")
	}
	if x.r.ContentLength < 0 {
		header["Content-Length"] = []string{strconv.FormatInt(x.body.size, 10)}
	}
	// GetBody would let the transport send the body again. FastCGI needs the length.
	r := x.r
	*r = *r.WithContext(ctx)
	r.Body, r.GetBody, r.ContentLength, r.TransferEncoding = io.NopCloser(x.body.reader()), nil, x.body.size, nil
}

// run turns a panic into an error, since the outcome must still be recorded.
func (c *call) run() (err error) {
	defer func() {
		cause := recover()
		if aborted, _ := cause.(error); errors.Is(aborted, http.ErrAbortHandler) {
			err = aborted
		} else if cause != nil {
			err = fmt.Errorf("panic: %v", cause)
			c.Log.Error("a handler panicked", zap.Error(err), zap.Stack("stack"))
		}
	}()
	return c.host.Next(&c.capture, c.r)
}

func (c *call) conclude(end ending) {
	open := c.takeAnswer()
	state := c.record(end)
	if !open {
		return
	}
	c.report.State = state
	switch {
	case end.answer != nil:
		c.send(end.answer)
	case end.Outcome == record.OutcomeReleased && c.claim.Verdict == record.Forward:
		c.decision = NotForwarded.decision()
		c.report.Decision, c.report.ID = c.decision, record.ID{}
		c.send(c.problem(notForwarded))
	default:
		c.send(c.problem(unknownOutcome))
	}
}

// record stores an ending, and returns the state that the client may be told.
func (c *call) record(end ending) record.State {
	if end.err != nil {
		c.Log.Warn("the call failed", zap.Stringer("id", c.claim.Record.ID), zap.String("key", c.claim.Record.Key),
			zap.String("outcome", string(end.Outcome)), zap.Error(end.err))
	}
	var stored []byte
	if end.Answer.Kept {
		stored = end.answer.Encode()
	}
	result, err := c.engine.Finish(&c.claim, &end.Finish, stored)
	switch {
	case err != nil:
		return c.claim.Record.State
	case result.Verdict != record.Applied:
		return record.Unknown // someone else decided meanwhile, so a retry may not get this answer
	default:
		return result.Record.State
	}
}

// overflow settles a response that is too large to keep, and lets it stream.
func (c *call) overflow() (http.ResponseWriter, error) {
	if c.overflowed {
		return nil, errTimeout
	}
	trail := c.host.Trail(nil)
	if c.answerIsCaddys(trail) {
		return nil, errUnanswered
	}
	c.overflowed = true
	open := c.takeAnswer()
	state := c.record(c.judgeAnswer(trail, false))
	if !open {
		return nil, errTimeout
	}
	// With the outcome stored, only the client wants the rest, for as long as it likes.
	c.timer.Stop()
	context.AfterFunc(c.client, func() { c.guard.cancel(nil) })

	c.report.State = state
	head := c.capture.answer
	c.sendHead(&head)
	c.capture.answer.Body = nil
	_, err := c.w.Write(head.Body)
	return c.w, err
}
