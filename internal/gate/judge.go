package gate

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/response"
)

// statusCancelled is what reverse_proxy writes, with no error, when it is cancelled.
const statusCancelled = 499

var errUnanswered = errors.New("reverse_proxy ended with no response from the backend")

// ending is how a call ended.
type ending struct {
	record.Finish
	// answer is nil if there is none fit to show.
	answer *response.Response
	// err is for the log.
	err error
}

func unknown(cause record.Cause, err error) ending {
	return ending{Finish: record.Finish{Outcome: record.OutcomeUnknown, Cause: cause}, err: err}
}

func released(err error) ending {
	return ending{Finish: record.Finish{Outcome: record.OutcomeReleased}, err: err}
}

// judge says what is known of a call whose handlers have returned. A key is
// freed only on proof that nothing left, and a nil error is no proof of an answer.
func (c *call) judge(err error) ending {
	journey, trail := c.guard.soFar(), c.host.Trail(err)
	answer, cancelled := &c.capture.answer, context.Cause(c.ctx)
	if err == nil && c.answerIsCaddys(trail) {
		err = cmp.Or(cancelled, errUnanswered)
	}
	failure := cmp.Or(err, cancelled)

	if !journey.sent {
		switch {
		case c.refusedByInnerGate():
			end := released(nil)
			end.answer = answer
			return end
		case trail.Unrouted && !trail.Proxied && answer.Status == 0 && err == nil:
			return released(errors.New("no route behind the directive matches the request"))
		case trail.Proxied && trail.Status == 0 && failure != nil && (journey.dialed || trail.NoUpstream):
			return released(failure)
		}
	}

	switch {
	case errors.Is(cancelled, errTimeout) && (err != nil || trail.Status == 0 || trail.Status != answer.Status):
		return unknown(record.CauseTimeout, cancelled)
	case errors.Is(err, http.ErrAbortHandler) && answer.Status != 0:
		return unknown(record.CauseCutBody, errors.New("the response ended early"))
	case trail.Status != 0 && (journey.blocked || err != nil || answer.Status == 0):
		return unknown(record.CauseReplaced, failure)
	case journey.blocked || journey.sent && trail.Unanswered:
		return unknown(record.CauseConnection, failure)
	case err != nil || answer.Status == 0:
		return unknown(record.CauseHandler, cmp.Or(err, errors.New("the handlers wrote no response")))
	case journey.fastCGI && c.fastCGISilent():
		return unknown(record.CauseConnection, errors.New("the FastCGI backend closed the connection with no response"))
	case c.r.Method != http.MethodHead && c.capture.isCut():
		return unknown(record.CauseCutBody, errors.New("the response ended early"))
	}

	answer.Trailer = c.capture.trailer()
	err = gunzip(answer, c.MaxResponseBody)
	if err != nil && !errors.Is(err, errTooLarge) {
		return unknown(record.CauseCutBody, err)
	}
	return c.judgeAnswer(trail, err == nil)
}

// answerIsCaddys reports whether what was written only stands in for a call that
// failed. A cancellation can come from outside: over HTTP/3, a shared dial ends
// with the request that began it.
func (c *call) answerIsCaddys(trail Trail) bool {
	return trail.Unanswered &&
		(c.guard.soFar().sent || c.ctx.Err() != nil || cmp.Or(trail.Status, c.capture.answer.Status) == statusCancelled)
}

// refusedByInnerGate reports whether a second handler's verify stopped the
// request. Its refusal may be in a dialect that looks like a success.
func (c *call) refusedByInnerGate() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.answered && c.report.Code != ""
}

// judgeAnswer reads the backend's answer, which is whole unless it is over the limit.
func (c *call) judgeAnswer(trail Trail, whole bool) ending {
	answer := &c.capture.answer
	end := unknown(record.CauseStatus, nil)
	end.answer, end.Answer.Status = answer, answer.Status
	switch {
	case trail.Status != 0 && trail.Status != answer.Status:
		end.Cause, end.Answer.Status = record.CauseReplaced, trail.Status
		return end
	case !whole && c.Rules.HasFields():
		return end
	}
	end.Outcome, end.ByRule = c.Rules.Match(answer, c.Rules.Read(answer), c.lookup)
	if !end.ByRule {
		end.Outcome = c.Rules.Default(answer.Status, c.Verifier != nil && c.Verifier.Redelivers())
	}
	end.Answer.Kept = whole && end.Outcome.Settles()
	return end
}

// fastCGISilent spots a backend that died before it answered, which Caddy
// reports as an empty 200. A CGI response has one of these headers (RFC 3875).
func (c *call) fastCGISilent() bool {
	return len(c.capture.answer.Body) == 0 &&
		!c.host.UpstreamSent("Content-Type") && !c.host.UpstreamSent("Status") && !c.host.UpstreamSent("Location")
}
