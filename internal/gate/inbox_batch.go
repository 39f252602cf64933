package gate

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"go.uber.org/zap"

	"github.com/caddyidempotency/caddy-idempotency/internal/engine"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
)

// acceptBatch stores each element of a batch as an event of its own, all in one commit.
func (x *exchange) acceptBatch() error {
	batch, refused := x.batch()
	if refused != nil && refused.code == KeyInvalid && !x.listed(x.r.Method) && x.undecodable == nil {
		return x.passWithoutKey()
	} else if refused != nil {
		return x.refuse(refused)
	}
	room := batch.room()
	if room.tryTake() {
		defer room.release()
		return x.storeBatch(batch)
	}
	// The batch is split again afterwards, so that its copy of the body takes no memory during the wait.
	if err := room.take(x.r.Context()); err != nil {
		return x.refuse(x.storeFailed(err))
	}
	defer room.release()
	if batch, refused = x.batch(); refused != nil {
		return x.refuse(refused)
	}
	return x.storeBatch(batch)
}

func (x *exchange) storeBatch(batch *batch) error {
	refusals := make([]*refusal, batch.len())
	var events []engine.Event
	var indexes []int
	size := 0
	for i := range refusals {
		item := batch.item(i)
		claim, refused := item.identify()
		if refusals[i] = refused; claim == nil {
			continue
		}
		event, refused := item.event(claim, batch.envelope(i))
		if refused != nil {
			refusals[i] = refused
			continue
		}
		if size += len(event.Request); size > maxStoredBatch {
			return x.refuse(&refusal{code: RequestTooLarge, detail: "The batch is over " + humanize.IBytes(maxStoredBatch) +
				" once each element has its own copy of the headers and the envelope. Send smaller batches."})
		}
		events, indexes = append(events, event), append(indexes, i)
	}

	e, err := x.Engine(x.r.Context())
	if err != nil {
		return x.refuse(x.storeFailed(err))
	}
	defer e.Release()
	results, err := e.Accept(x.r.Context(), events, x.Quota)
	if err != nil {
		return x.refuse(x.storeFailed(err))
	}
	if batch.len() != 1 {
		x.report.Key, x.report.Labels = "", nil // they are the last element's
	} else if len(results) == 1 {
		x.report.ID, x.report.State = results[0].Record.ID, results[0].Record.State
	}
	isNew := batch.len() == 0
	for i := range results {
		refusals[indexes[i]] = x.refusalOfEvent(&results[i], refusals[indexes[i]])
		if results[i].Verdict == record.Accepted {
			isNew = true
		}
	}
	if refused := x.refusalOfBatch(refusals); refused != nil {
		return x.refuse(refused)
	}
	if isNew && len(results) > 0 {
		x.report.State = record.Queued
	}
	x.acknowledge(isNew)
	return nil
}

// maxStoredBatch leaves room for what sealing adds.
const maxStoredBatch = store.MaxCommitBlobs - 1<<20

// refusalOfBatch names the elements that were refused, and is nil if none was.
func (x *exchange) refusalOfBatch(refusals []*refusal) *refusal {
	const maxNamed = 20
	var named []string
	chosen := -1
	for i, refused := range refusals {
		if refused == nil {
			continue
		}
		// A sender that may get further by trying again must be told so.
		if chosen < 0 || Problems[refused.code].RetryAfter != "" && Problems[refusals[chosen].code].RetryAfter == "" {
			chosen = i
		}
		named = append(named, fmt.Sprint(i))
	}
	if chosen < 0 {
		return nil
	}
	refused := *refusals[chosen]
	refused.detail = fmt.Sprintf("The element at index %d of %s was not queued. %s", chosen, x.Each, refused.detail)
	if len(named) > 1 {
		refused.detail += fmt.Sprintf(" In all, %d were not queued, beginning with those at %s.", len(named), strings.Join(named[:min(len(named), maxNamed)], ", "))
	}
	if len(named) < len(refusals) {
		refused.detail += " The other elements are in the inbox."
	}
	// A reply in the sender's dialect may not show the detail.
	x.Log.Warn("elements of a batch were refused", zap.String("namespace", x.Namespace), zap.String("detail", refused.detail))
	return &refused
}
