package main

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// load is a stream of requests to a server.
type load struct {
	server      *server
	connections int
	path        string
	credential  string
	// bodySize is zero for a GET, which needs no key.
	bodySize int
	// replayed is how many known keys are sent again. Zero sends only new ones.
	replayed int
	// rate is requests a second. Zero is as fast as the answers come.
	rate int
	// body replaces the usual one, in requests that are sent one by one.
	body string
}

var usual = load{connections: 64, path: "/pay", credential: credential, bodySize: 200}

func (shape load) to(s *server) load {
	shape.server = s
	return shape
}

// sample is one measurement of a load.
type sample struct {
	requests    int
	perSecond   float64
	median, p99 time.Duration
	// cost is what the server spent on those requests.
	cost
}

// keyOf makes a UUID, as the script does. Run 0 has the keys that are replayed.
func keyOf(run, number int) string { return fmt.Sprintf("%08d-0000-4000-8000-%012d", run, number) }

// rate is the side of a comparison that sends a load for the usual time.
func (l *lab) rate(shape load) side {
	return func() (s sample, err error) {
		if err := l.warm(shape); err != nil {
			return s, err
		}
		before, err := shape.server.settledCounters()
		if err != nil {
			return s, err
		}
		profiled := shape.server.profile(l.runs)
		if s, err = l.send(shape, *duration); err != nil {
			return s, err
		}
		shape.server.awaitQuiet()
		after, err := shape.server.settledCounters()
		s.cost = after.since(before.cost)
		return s, cmp.Or(err, <-profiled, shape.check(before, after, s.requests))
	}
}

// fromPageCache is rate for a store that is in memory. The kernel may have evicted
// it since the last round, so its tables are read first, and then mapped by a load that is not timed.
func (l *lab) fromPageCache(shape load) side {
	return func() (sample, error) {
		if err := l.warm(shape); err != nil {
			return sample{}, err
		}
		tables, _ := filepath.Glob(filepath.Join(shape.server.store, "*.sst"))
		for _, table := range tables {
			_, _ = os.ReadFile(table) // a compaction may have removed it
		}
		if _, err := l.send(shape, 10*time.Second); err != nil {
			return sample{}, err
		}
		return l.rate(shape)()
	}
}

func (l *lab) warm(shape load) error {
	s := shape.server
	cold := s.process == nil
	if err := errors.Join(l.start(l.backend), l.start(s)); err != nil {
		return err
	}
	if cold && s.confirm != nil {
		if err := s.confirm(); err != nil {
			return err
		}
	}
	if shape.replayed > 0 && s.admin != "" && !s.seeded {
		s.seeded = true
		if err := inParallel(shape.replayed, 16, func(number int) error { return shape.post(keyOf(0, number)) }); err != nil {
			return err
		}
	}
	if !cold {
		return nil
	}
	_, err := l.send(shape, time.Second)
	s.awaitQuiet()
	return err
}

// check makes sure that the module did what the load was meant to make it do.
func (shape load) check(before, after counters, requests int) error {
	recorded, replayed := after.recorded-before.recorded, after.replayed-before.replayed
	wantRecorded, wantReplayed := requests, 0
	switch {
	case shape.server.admin == "":
		return nil
	case shape.bodySize == 0:
		wantRecorded = 0
	case shape.replayed > 0:
		wantRecorded, wantReplayed = 0, requests
	}
	// wrk does not count the requests that are in flight when it stops.
	near := func(got, want int) bool { return got >= want && got <= want+min(want, shape.connections+1) }
	if !near(recorded, wantRecorded) || !near(replayed, wantReplayed) {
		return fmt.Errorf("%d requests made %d records and %d replays", requests, recorded, replayed)
	}
	return nil
}

//go:embed wrk.lua
var script []byte

func (l *lab) send(shape load, length time.Duration) (s sample, err error) {
	l.runs++
	run := l.runs
	if shape.rate > 0 {
		return shape.pace(run, length)
	}
	if shape.replayed > 0 {
		run = 0
	}
	path := filepath.Join(l.dir, "wrk.lua")
	if err := os.WriteFile(path, script, 0o600); err != nil {
		return s, err
	}
	output, err := exec.CommandContext(l.ctx, "wrk", "--threads=1", "--timeout=30s", "--script="+path,
		fmt.Sprint("--connections=", shape.connections), fmt.Sprint("--duration=", int(length.Seconds())),
		"http://"+shape.server.addr+shape.path, "--",
		keyOf(run, 0)[:24], strconv.Itoa(shape.replayed), strconv.Itoa(shape.bodySize), shape.credential, strconv.Itoa(l.runs), host).CombinedOutput()
	_, result, _ := strings.Cut(string(output), "result ")
	var micros, failures int
	if _, scanErr := fmt.Sscan(result, &s.requests, &micros, &failures, &s.median, &s.p99); err != nil || scanErr != nil || failures > 0 || s.requests == 0 {
		return s, fmt.Errorf("wrk on %s failed: %s", shape.server.name, output)
	}
	s.perSecond = float64(s.requests) / float64(micros) * 1e6
	return s, nil
}
