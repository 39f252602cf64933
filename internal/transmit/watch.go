package transmit

import (
	"context"
	"net/http"
	"time"

	"github.com/caddyidempotency/caddy-idempotency/internal/fields"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
)

// Watch runs the handlers as if nothing stood before them, and keeps a copy of the answer for
// [Call.Record] or [Call.RecordDuplicate], which any one goroutine may call later. It needs no claim yet,
// and leaves the request's own body in place. It returns the handlers' error, and lets their panics through.
//
// If the client hangs up, the call still has the timeout to reach its result. Call [Call.Close] afterwards.
func (c *Call) Watch(w http.ResponseWriter, timeout time.Duration) (err error) {
	c.guard.passive = true
	r, ctx, deadline := c.Request, c.begin(time.Time{}), time.Now().Add(timeout)
	ended := c.guard.Context
	stop := context.AfterFunc(c.caller, func() {
		select {
		case <-time.After(time.Until(deadline)):
			c.guard.cancel(errTimeout)
		case <-ended.Done():
		}
	})
	defer func() {
		c.end = c.diagnose(err)
		c.freezeLookup()
		stop()
		c.guard.cancel(nil)
		*r = *r.WithContext(c.caller)
	}()
	*r = *r.WithContext(ctx)
	c.capture.live = w.Header()
	err = http.ErrAbortHandler // This stays if the handlers panic.
	return c.Host.Next(&teeWriter{ResponseWriter: w, call: c, outer: w.Header().Clone()}, r)
}

// freezeLookup reads every placeholder that judging needs, while the request is still there.
func (c *Call) freezeLookup() {
	names := c.Rules.Names()
	for _, label := range c.Labels {
		names = append(names, label.Value.Names()...)
	}
	values := make(map[string]fields.Value, len(names))
	for _, name := range names {
		values[name] = c.Lookup(name)
	}
	c.Lookup = func(name string) fields.Value { return values[name] }
}

// Record stores the outcome of a watched call as the result of its claim.
func (c *Call) Record() Result { return c.finish(c.end) }

// RecordDuplicate corrects a record, if the watched call was a duplicate of it that moved money, or may have.
func (c *Call) RecordDuplicate(id record.ID, duplicate record.Duplicate) (record.Outcome, error) {
	// The call may be recorded once more, and must then be judged again to give its response.
	defer func(diagnosed ending) { c.end = diagnosed }(c.end)
	end, err := c.withVerdict(c.end, func(end *ending, response []byte) (err error) {
		if end.Outcome == record.OutcomeConfirmed || end.Outcome == record.OutcomeUnknown {
			duplicate.Outcome, duplicate.Cause, duplicate.Answer, duplicate.Labels = end.Outcome, end.Cause, end.Answer, end.Labels
			_, err = c.Engine.Apply(context.Background(), id, &duplicate, response)
		}
		return err
	})
	return end.Outcome, err
}

// teeWriter passes everything on to the client at once, and copies it.
type teeWriter struct {
	http.ResponseWriter
	call *Call
	// outer has the headers that were set before the call.
	outer http.Header
}

func (w *teeWriter) WriteHeader(status int) {
	w.call.capture.keepHead(status, w.outer)
	w.ResponseWriter.WriteHeader(status)
}

// Write hides a client's hang-up from the handlers, so that the answer is still read to its end.
func (w *teeWriter) Write(p []byte) (int, error) {
	capture := &w.call.capture
	capture.keepHead(http.StatusOK, w.outer)
	if !capture.partial && !w.call.keep(p) {
		capture.partial = true
		capture.body.discard()
	}
	_, _ = w.ResponseWriter.Write(p)
	return len(p), nil
}

// Unwrap lets [http.ResponseController] flush and hijack.
func (w *teeWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
