package main

import (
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
	// bodySize is zero for a GET, which needs no key.
	bodySize int
	// replayed is how many known keys are sent again. Zero sends only new ones.
	replayed  int
	prefilled bool
	// rate is requests a second. Zero is as fast as the answers come.
	rate int
}

// sample is one measurement of a load.
type sample struct {
	requests    int
	perSecond   float64
	median, p99 time.Duration
	// written is the bytes that the server sent to the disk.
	written int
}

const seededPrefix = "seeded"

// keyOf makes a key of 36 characters, as the script does.
func keyOf(prefix string, number int) string {
	return fmt.Sprintf("%-12.12s%024d", prefix+"------------", number)
}

func (l *lab) measure(shape load, profileAs string) (s sample, err error) {
	if err := l.warm(shape); err != nil {
		return s, err
	}
	before, err := shape.server.settledCounters()
	if err != nil {
		return s, err
	}
	profiled := shape.server.profile(profileAs)
	if s, err = l.send(shape, *duration); err != nil {
		return s, err
	}
	shape.server.awaitQuiet()
	after, err := shape.server.settledCounters()
	if err != nil {
		return s, err
	}
	s.written = after.written - before.written
	return s, errors.Join(<-profiled, shape.check(before, after, s.requests))
}

func (l *lab) warm(shape load) error {
	cold := shape.server.process == nil
	if err := errors.Join(l.start(l.backend), l.start(shape.server)); err != nil {
		return err
	}
	if shape.replayed > 0 && !shape.prefilled && !shape.server.seeded {
		for number := range shape.replayed {
			if err := shape.post(keyOf(seededPrefix, number)); err != nil {
				return err
			}
		}
		shape.server.seeded = true
	}
	if !cold {
		return nil
	}
	_, err := l.send(shape, time.Second)
	shape.server.awaitQuiet()
	return errors.Join(err, l.checkPeerReplays(shape))
}

// checkPeerReplays makes sure that the peer is doing the job that it is timed on.
func (l *lab) checkPeerReplays(shape load) error {
	if shape.server.config != "" {
		return nil
	}
	shape.path = "/once"
	key := keyOf("once", l.runs)
	return errors.Join(shape.post(key), shape.post(key))
}

// check makes sure that the module did what the load was meant to make it do.
func (shape load) check(before, after counters, requests int) error {
	recorded, replayed := after.confirmed-before.confirmed, after.replayed-before.replayed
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
	prefix := fmt.Sprint("run", l.runs)
	if shape.rate > 0 {
		return shape.pace(prefix, length)
	}
	if shape.replayed > 0 {
		prefix = seededPrefix
	}
	path := filepath.Join(l.dir, "wrk.lua")
	if err := os.WriteFile(path, script, 0o600); err != nil {
		return s, err
	}
	output, err := exec.CommandContext(l.ctx, "wrk", "--threads=1", "--timeout=30s", "--script="+path,
		fmt.Sprint("--connections=", shape.connections), fmt.Sprint("--duration=", int(length.Seconds())),
		"http://"+shape.server.addr+shape.path, "--",
		keyOf(prefix, 0)[:12], strconv.Itoa(shape.replayed), strconv.Itoa(shape.bodySize), credential, strconv.Itoa(l.runs)).CombinedOutput()
	_, result, _ := strings.Cut(string(output), "result ")
	var micros, failures int
	if _, scanErr := fmt.Sscan(result, &s.requests, &micros, &failures, &s.median, &s.p99); err != nil || scanErr != nil || failures > 0 || s.requests == 0 {
		return s, fmt.Errorf("wrk on %s failed: %s", shape.server.name, output)
	}
	s.perSecond = float64(s.requests) / float64(micros) * 1e6
	return s, nil
}
