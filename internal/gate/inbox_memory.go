package gate

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// These bound the memory of the events and batches that are being stored.
	// Cheap ones have a budget of their own, so that they never wait behind a burst of costly ones.
	cheapEventCost    = 2 << 20
	cheapEventBudget  = 16 << 20
	costlyEventBudget = 80 << 20
	eventWait         = 30 * time.Second

	// An event is in memory as it came, encoded, sealed, and once more in the store.
	eventCopies = 4
	// elementOverhead is what one element's record takes on its way to the store.
	elementOverhead = 16 << 10
	// freeEventCost is not counted, as a small request body is not.
	freeEventCost = eventCopies * smallBody
)

var (
	cheapEventMemory  = semaphore.NewWeighted(cheapEventBudget)
	costlyEventMemory = semaphore.NewWeighted(costlyEventBudget)
)

// eventRoom is a share of a budget. One that costs more than the whole budget takes all of it.
type eventRoom int64

func roomFor(cost int64) eventRoom {
	if cost <= freeEventCost {
		return 0
	}
	return eventRoom(min(cost, costlyEventBudget))
}

func (r eventRoom) budget() *semaphore.Weighted {
	if r <= cheapEventCost {
		return cheapEventMemory
	}
	return costlyEventMemory
}

// room returns what the batch needs once each element has its own copy of the headers and the envelope.
func (b *batch) room() eventRoom {
	shared := len(b.array.Before) + len(b.array.After)
	for name, values := range b.request.r.Header {
		for _, value := range values {
			shared += len(name) + len(value)
		}
	}
	var cost int64
	for _, element := range b.array.Elements {
		cost += int64(eventCopies*(shared+len(element)) + elementOverhead)
	}
	return roomFor(cost)
}

func (r eventRoom) tryTake() bool { return r == 0 || r.budget().TryAcquire(int64(r)) }

func (r eventRoom) take(ctx context.Context) error {
	if r.tryTake() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, eventWait)
	defer cancel()
	if err := r.budget().Acquire(ctx, int64(r)); err != nil {
		return fmt.Errorf("too many large events are being stored: %w", err)
	}
	return nil
}

func (r eventRoom) release() {
	if r > 0 {
		r.budget().Release(int64(r))
	}
}
