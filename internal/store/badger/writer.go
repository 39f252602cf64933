package badger

import (
	"errors"
	"sync"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
)

const (
	// Badger refuses a transaction over 15% of a memtable.
	maxBatchSize  = 1 << 20
	entryOverhead = 96
	maxKey        = 4 << 10
	// A batch waits this long at most for others to share its sync.
	maxLinger = 2 * time.Millisecond
)

// write is entries that are committed together or not at all.
type write struct {
	sets    []*badger.Entry
	deletes [][]byte
	size    int
	invalid bool
	// old and next are the record before and after, if one changes.
	old, next *record.Record
}

func (w *write) set(entry *badger.Entry) {
	w.sets = append(w.sets, entry)
	w.size += len(entry.Key) + len(entry.Value) + entryOverhead
	w.invalid = w.invalid || len(entry.Key) > maxKey || len(entry.Value) > maxValue
}

func (w *write) delete(key []byte) {
	w.deletes = append(w.deletes, key)
	w.size += len(key) + entryOverhead
}

// batch is the writes that share one transaction and one sync.
type batch struct {
	writes []*write
	size   int
	done   chan struct{}
	err    error
}

// writeQueue is the group commit that Badger lacks.
type writeQueue struct {
	mu      sync.Mutex
	batches []*batch
	// enough is how many writes the writer waits for.
	enough   int
	stopping bool
	wake     chan struct{}
	stopped  chan struct{}
}

func (q *writeQueue) start(commit func(*batch) error, inFlight func() int) {
	q.wake, q.stopped = make(chan struct{}, 1), make(chan struct{})
	go func() {
		defer close(q.stopped)
		for q.await(1, nil) {
			// Half of the requests in flight are likely to write soon.
			q.await(inFlight()/2, time.After(maxLinger))
			b := q.take()
			b.err = commit(b)
			close(b.done)
		}
	}()
}

// await waits for the first batch to have enough writes, or for the limit.
// It reports false if the queue is stopping.
func (q *writeQueue) await(enough int, limit <-chan time.Time) bool {
	for {
		q.mu.Lock()
		q.enough = enough
		ready, stopping := q.ready(), q.stopping
		q.mu.Unlock()
		if ready || stopping {
			return ready
		}
		select {
		case <-q.wake:
		case <-limit:
			return true
		}
	}
}

func (q *writeQueue) ready() bool {
	return len(q.batches) > 1 || len(q.batches) == 1 && len(q.batches[0].writes) >= q.enough
}

func (q *writeQueue) take() *batch {
	q.mu.Lock()
	defer q.mu.Unlock()
	b := q.batches[0]
	q.batches[0], q.batches = nil, q.batches[1:]
	return b
}

// write returns once w is synced.
func (q *writeQueue) write(w *write) error {
	if w.invalid || w.size > maxBatchSize {
		return errors.New("the record is too large to store")
	}
	q.mu.Lock()
	if len(q.batches) == 0 || q.batches[len(q.batches)-1].size+w.size > maxBatchSize {
		q.batches = append(q.batches, &batch{writes: make([]*write, 0, 32), done: make(chan struct{})})
	}
	b := q.batches[len(q.batches)-1]
	b.writes, b.size = append(b.writes, w), b.size+w.size
	ready := q.ready()
	q.mu.Unlock()
	if ready {
		q.signal()
	}
	<-b.done
	return b.err
}

func (q *writeQueue) signal() {
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

// stop ends the writer. No write may be under way or follow.
func (q *writeQueue) stop() {
	q.mu.Lock()
	q.stopping = true
	q.mu.Unlock()
	q.signal()
	<-q.stopped
}
