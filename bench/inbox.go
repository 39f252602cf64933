package main

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// inbox adds a server whose deliveries may be held for as long as a run takes.
func (l *lab) inbox(name, receiver string) *server {
	return l.caddy(name, l.badger(name), directive("timeout 1h", inboxTo(receiver, "")))
}

func inboxTo(receiver, settings string) string {
	return "inbox {\n" + settings + "\ndeliver {\n" + proxyTo(receiver) + "}\n}"
}

// away is a receiver whose socket does not exist.
func (l *lab) away() string { return "unix/" + filepath.Join(l.dir, "away.sock") }

// acknowledgements loads an inbox whose receiver is away.
func (l *lab) acknowledgements() side {
	return l.rate(usual.to(l.inbox("inbox", l.away())))
}

// drain times the next deliveries from a long queue and from a short one.
func (l *lab) drain() *comparison {
	const warmUp, timed = 1000, 5000
	from := func(name string, backlog int) side {
		to := l.newReceiver()
		s := l.inbox(name, to.addr)
		s.prepare = func() error { return l.fill(s, backlog, queued) }
		return func() (sample, error) {
			if err := l.start(s); err != nil {
				return sample{}, err
			}
			s.awaitQuiet()
			_, warmErr := to.take(warmUp)
			before, beforeErr := s.counters()
			profiled, began := s.profile(len(to.seen)), time.Now()
			ended, takeErr := to.take(timed)
			after, err := s.counters()
			return sample{requests: timed, perSecond: timed / ended.Sub(began).Seconds(), cost: after.since(before.cost)},
				cmp.Or(warmErr, beforeErr, takeErr, err, <-profiled)
		}
	}
	short := *rounds * (warmUp + timed)
	long := max(min(*records, 1e6), short)
	return &comparison{name: fmt.Sprintf("inbox drain, backlog of %d / of %d", long, short), goal: 0.8, subject: from("long-queue", long), baseline: from("short-queue", short)}
}

// idleInbox times the way from an acknowledgement to its delivery, which may even come first.
func (l *lab) idleInbox() *comparison {
	to := l.newReceiver()
	s := l.inbox("idle-inbox", to.addr)
	delivery := func() (sample, error) {
		if err := l.start(s); err != nil {
			return sample{}, err
		}
		l.runs++
		delays := make([]time.Duration, 100)
		for number := range delays {
			time.Sleep(10 * time.Millisecond)
			if err := usual.to(s).post(keyOf(l.runs, number)); err != nil {
				return sample{}, err
			}
			acknowledged := time.Now()
			arrived, err := to.take(1)
			if err != nil {
				return sample{}, err
			}
			delays[number] = arrived.Sub(acknowledged)
		}
		slices.Sort(delays)
		return sample{p99: delays[98]}, nil
	}
	return &comparison{
		name: "inbox, idle: p99 from acknowledgement to delivery", goal: 10, latency: func(s sample) time.Duration { return s.p99 },
		subject: delivery, baseline: func() (sample, error) { return sample{}, nil },
	}
}

// burstSize is how many requests a sender has under way as it flushes its backlog.
const burstSize = 96

// burstBound sends a burst to an inbox whose receiver is away.
func (l *lab) burstBound(name string, s *server, body func(number int) string) bound {
	return bound{name, s, func(s *server) (string, error) {
		began := time.Now()
		err := inParallel(burstSize, burstSize, func(number int) error {
			shape := usual.to(s)
			shape.body = body(number)
			return shape.post(keyOf(0, number))
		})
		return fmt.Sprintf("all acknowledged in %.0f s", time.Since(began).Seconds()), err
	}}
}

func (l *lab) largeEventsBound(store string, on onStore) bound {
	event := requestBody(9 << 20)
	return l.burstBound(fmt.Sprintf("%d events of 9 MiB at once, encrypted, %s", burstSize, store),
		on("events-"+store, encrypted, directive(inboxTo(l.away(), ""))), func(int) string { return event })
}

func (l *lab) batchesBound(store string, on onStore) bound {
	batch := func(number int) string {
		elements := make([]string, 1000)
		for i := range elements {
			elements[i] = fmt.Sprintf(`{"id":"%d-%d","amount":"110.00"}`, number, i)
		}
		return "[" + strings.Join(elements, ",") + "]"
	}
	return l.burstBound(fmt.Sprintf("%d batches of 1,000 events at once, %s", burstSize, store),
		on("batches-"+store, "", directive("key {item.id}", inboxTo(l.away(), "each json"))), batch)
}
