package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"
)

// memoryCap is the most memory of its own, in MiB, that a proxy may take here. Past it, the proxy is killed.
const memoryCap = 512

// bound is a load that must not make the proxy's memory or its store grow without limit.
type bound struct {
	name   string
	server *server
	run    func(*server) (result string, err error)
}

// asInContainer tells Go of the cap, as Caddy does when it finds a container's limit: it takes nine tenths.
func (s *server) asInContainer() *server {
	s.env = []string{fmt.Sprintf("GOMEMLIMIT=%dMiB", memoryCap*9/10)}
	return s
}

func (l *lab) bounds() []bound {
	compacted, count := l.onBadger("compacted", "", directive()), min(*records, 1e6)
	compacted.prepare = func() error { return l.fill(compacted, count, confirmed) }
	bounds := []bound{
		{"disk for a spent key", l.onBadger("spent", "", directive("keep_response off")), l.spendKeys},
		{fmt.Sprintf("compact of %d records, beside 1,000 requests a second", count), compacted, l.compactUnderTraffic},
		l.importBound(count),
	}
	add := func(store string, on onStore) {
		bounds = append(bounds,
			bound{"150 slow readers of one 10 MiB response, " + store, on("readers-"+store, "", directive()), readSlowly},
			bound{"100 first-time responses of 10 MiB, encrypted, " + store, on("huge-"+store, encrypted, directive()), storeHugeResponses},
			bound{"invented credentials, strangers 4MiB, " + store, on("strangers-"+store, "strangers 4MiB", directive()), inventCredentials},
			l.waitersBound(store, on), l.largeEventsBound(store, on), l.batchesBound(store, on))
	}
	if add("Badger", l.onBadger); *dsn != "" {
		add("PostgreSQL", l.onPostgres)
	}
	return bounds
}

func (l *lab) checkBounds(selected *regexp.Regexp) (failures error) {
	header := "\n| Case | Result | Peak of own memory |\n|---|---|---|\n"
	for _, b := range l.bounds() {
		if !selected.MatchString(b.name) {
			continue
		}
		if result, peak, err := l.underCap(b); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: at %d MiB, of %d allowed: %w", b.name, peak, memoryCap, err))
		} else {
			fmt.Printf("%s| %s | %s | %d MiB |\n", header, b.name, result, peak)
			header = ""
		}
	}
	return failures
}

func (l *lab) underCap(b bound) (result string, peak int, err error) {
	if err := errors.Join(l.start(l.backend), l.start(b.server)); err != nil {
		return "", 0, err
	}
	defer b.server.stop()
	done := make(chan struct{})
	go func() {
		defer close(done)
		result, err = b.run(b.server)
	}()
	for {
		select {
		case <-done:
			return result, peak, err
		case <-time.After(10 * time.Millisecond):
			if peak = max(peak, b.server.proc("status", "RssAnon:")>>10); peak > memoryCap {
				_ = b.server.process.Process.Kill()
			}
		}
	}
}

// slowWriter counts bytes, and until its time has come takes them at about 300 kB a second.
type slowWriter struct {
	until time.Time
	size  int
}

func (w *slowWriter) Write(data []byte) (int, error) {
	if w.size += len(data); time.Now().Before(w.until) {
		time.Sleep(100 * time.Millisecond)
	}
	return len(data), nil
}

func getHuge(s *server, number int, slowUntil time.Time) error {
	shape, body := usual.to(s), slowWriter{until: slowUntil}
	shape.path = "/huge"
	status, err := shape.do(keyOf(0, number), &body)
	if err == nil && (status != http.StatusCreated || body.size != hugeResponse) {
		return fmt.Errorf("the answer was %d, with %d bytes", status, body.size)
	}
	return err
}

func readSlowly(s *server) (string, error) {
	const readers = 150
	firstErr, began := getHuge(s, 0, time.Time{}), time.Now()
	readErr := inParallel(readers, readers, func(int) error { return getHuge(s, 0, began.Add(4*time.Second)) })
	took := time.Since(began)
	c, err := s.settledCounters()
	if err == nil && c.replayed != readers {
		err = fmt.Errorf("%d were replays", c.replayed)
	}
	return fmt.Sprintf("all whole in %.0f s", took.Seconds()), cmp.Or(firstErr, readErr, err)
}

func storeHugeResponses(s *server) (string, error) {
	const callers = 100
	get, began := func(number int) error { return getHuge(s, number, time.Time{}) }, time.Now()
	firstErr := inParallel(callers, callers, get)
	took := time.Since(began)
	replayErr := inParallel(callers, 4, get)
	c, err := s.settledCounters()
	if err == nil && c.replayed != callers {
		err = fmt.Errorf("%d were stored", c.replayed)
	}
	return fmt.Sprintf("all stored in %.0f s", took.Seconds()), cmp.Or(firstErr, replayErr, err)
}

// inventCredentials sends refused requests under ever new credentials. Each tenth is a good caller's, and must succeed.
func inventCredentials(s *server) (string, error) {
	const requests, mostKept = 30_000, 4 << 10
	err := inParallel(requests, 32, func(number int) error {
		shape := usual.to(s)
		if number%10 == 0 {
			return shape.post(keyOf(0, number))
		}
		shape.path, shape.credential = "/forbidden", fmt.Sprint("Bearer invented-", number)
		status, err := shape.do(keyOf(0, number), io.Discard)
		if err == nil && status != http.StatusForbidden {
			return fmt.Errorf("a stranger got %d", status)
		}
		return err
	})
	for ended := time.Now(); err == nil; time.Sleep(200 * time.Millisecond) {
		var list string
		list, err = s.get("/idempotency/records?state=rejected&limit=10000")
		if kept := strings.Count(list, `"id":`); err == nil && kept > 0 && kept <= mostKept {
			return fmt.Sprintf("%d of %d kept, %.0f s after the last; no good request failed", kept, requests/10*9, time.Since(ended).Seconds()), nil
		} else if time.Since(ended) > 30*time.Second {
			err = fmt.Errorf("%d refusals are still stored", kept)
		}
	}
	return "", err
}

// spendKeys measures what stays of a key that is kept for ever, once it has no response.
func (l *lab) spendKeys(s *server) (string, error) {
	empty := diskUse(s.store)
	_, sendErr := l.send(usual.to(s), 5**duration)
	c, err := s.settledCounters()
	err = cmp.Or(sendErr, err, l.command(s, "compact"))
	return fmt.Sprintf("%d B, after `compact`", (diskUse(s.store)-empty)/int64(max(c.recorded, 1))), err
}

func (l *lab) compactUnderTraffic(s *server) (string, error) {
	done, began := make(chan error, 1), time.Now()
	go func() { done <- l.command(s, "compact") }()
	shape := usual.to(s)
	shape.rate = 1000
	var worst time.Duration
	for len(done) == 0 {
		measured, err := l.send(shape, time.Second)
		if err != nil {
			return "", err
		}
		worst = max(worst, measured.p99)
	}
	return fmt.Sprintf("%.0f s; p99 of its worst second %d ms", time.Since(began).Seconds(), worst.Milliseconds()), <-done
}
