package postgres

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	maxQueued = 1 << 14
	// maxQueueTime sheds load when the database answers, but too slowly.
	maxQueueTime = 10 * time.Second
)

var errOverloaded = errors.New("PostgreSQL cannot keep up: too many calls are waiting")

// lane is a queue of jobs of one kind, and the workers that serve it in batches.
type lane[Job any] struct {
	queue   chan *call[Job]
	workers sync.WaitGroup
}

type call[Job any] struct {
	ctx      context.Context
	job      Job
	queuedAt time.Time
	done     chan error
}

// startLane starts the workers. An error from serve is given to every job of its batch.
func startLane[Job any](db *database, workers, batchSize int, serve func(*link, []Job) error) *lane[Job] {
	l := &lane[Job]{queue: make(chan *call[Job], maxQueued)}
	for range workers {
		l.workers.Go(func() {
			link := &link{db: db}
			defer link.close()
			for first := range l.queue {
				l.serveBatch(l.gather(first, batchSize), func(jobs []Job) error { return serve(link, jobs) })
			}
		})
	}
	return l
}

// do waits until the job is served, so that the caller always learns how it
// ended. The context counts only until then.
func (l *lane[Job]) do(ctx context.Context, job Job) error {
	c := &call[Job]{ctx: ctx, job: job, queuedAt: time.Now(), done: make(chan error, 1)}
	select {
	case l.queue <- c:
		return <-c.done
	default:
		return errOverloaded
	}
}

func (l *lane[Job]) gather(first *call[Job], batchSize int) (calls []*call[Job]) {
	for c := first; c != nil; c = l.next() {
		switch {
		case c.ctx.Err() != nil:
			c.done <- c.ctx.Err()
		case time.Since(c.queuedAt) > maxQueueTime:
			c.done <- errOverloaded
		default:
			calls = append(calls, c)
		}
		if len(calls) == batchSize {
			break
		}
	}
	return calls
}

// next returns a waiting call, or nil.
func (l *lane[Job]) next() *call[Job] {
	select {
	case c := <-l.queue:
		return c
	default:
		return nil
	}
}

func (l *lane[Job]) serveBatch(calls []*call[Job], serve func([]Job) error) {
	if len(calls) == 0 {
		return
	}
	jobs := make([]Job, len(calls))
	for i, c := range calls {
		jobs[i] = c.job
	}
	err := serve(jobs)
	if errors.Is(err, errUnavailable) {
		// Those behind would each wait as long again, for the same answer.
		for range len(l.queue) {
			if c := l.next(); c != nil {
				c.done <- notMade(err)
			}
		}
	}
	for _, c := range calls {
		c.done <- err
	}
}

// notMade passes on another call's failure, without the claim that this one may have been made.
func notMade(err error) error {
	return fmt.Errorf("%w: nothing was done, after another call failed: %s", errUnavailable, err.Error())
}

// stop ends the workers. No call may be under way or follow.
func (l *lane[Job]) stop() {
	close(l.queue)
	l.workers.Wait()
}
