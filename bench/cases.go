package main

import (
	"fmt"
	"time"
)

// comparison is a load on the module beside a load on something else.
type comparison struct {
	name              string
	subject, baseline load
	// latency, if set, picks the figure whose difference is reported, in place of the ratio of rates.
	latency func(sample) time.Duration
	aim     float64
	pairs   []pair
}

type pair struct{ subject, baseline sample }

func (l *lab) cases() []*comparison {
	fresh := func(name string) *server { return l.caddy(name, l.badger(name), directive+l.proxyTo()) }
	plain, guarded := l.caddy("plain", "", l.proxyTo()), fresh("badger")
	encrypted := l.caddy("encrypted", l.badger("encrypted")+"\nencryption_key "+encryptionKey, directive+l.proxyTo())
	respond := l.caddy("respond", "", "respond `"+responseBody+"` 201")
	fiberSynced, fiberMemory := l.helper("fiber", l.dir+"/fiber"), l.helper("fiber", "")

	versus := func(name string, aim float64, subject, baseline *server, shape load) *comparison {
		c := &comparison{name: name, aim: aim, subject: shape, baseline: shape}
		c.subject.server, c.baseline.server = subject, baseline
		return c
	}
	usual := load{connections: 64, path: "/pay", bodySize: 200}
	with := func(change func(*load)) load {
		shape := usual
		change(&shape)
		return shape
	}
	replay := with(func(s *load) { s.replayed = 1000 })

	alone := versus("median latency added at 1 connection", 0, guarded, plain, with(func(s *load) { s.connections = 1 }))
	alone.latency = func(s sample) time.Duration { return s.median }
	paced := versus("p99 latency added at 1,000 requests/s", 0, guarded, plain, with(func(s *load) { s.rate = 1000 }))
	paced.latency = func(s sample) time.Duration { return s.p99 }
	pacedSlow := versus("median latency added at 1,000 requests/s, 10 ms backend", 0, guarded, plain, with(func(s *load) { s.rate, s.path = 1000, "/slow" }))
	pacedSlow.latency = alone.latency

	cases := []*comparison{
		versus("first-time / reverse_proxy", 0.8, guarded, plain, usual),
		versus("first-time / reverse_proxy, 10 ms backend", 0.9, guarded, plain, with(func(s *load) { s.path = "/slow" })),
		versus("first-time / Fiber, synced Badger", 2.5, guarded, fiberSynced, usual),
		versus("first-time / Fiber, in memory", 0, guarded, fiberMemory, usual),
		versus("replay of 1,000 keys / respond", 0.97, guarded, respond, replay),
		versus("no key needed / reverse_proxy", 1, guarded, plain, with(func(s *load) { s.bodySize = 0 })),
		versus("first-time / reverse_proxy, 256 connections", 0, guarded, plain, with(func(s *load) { s.connections = 256 })),
		versus("first-time / reverse_proxy, 1 MiB requests", 0, guarded, plain, with(func(s *load) { s.connections, s.bodySize = 16, 1<<20 })),
		versus("first-time / reverse_proxy, 1 MiB responses", 0, fresh("large"), plain,
			with(func(s *load) { s.connections, s.path = 16, "/large" })),
		versus("first-time, encryption_key / without", 0, encrypted, fresh("unencrypted"), usual),
		alone, paced, pacedSlow,
	}
	size := fmt.Sprintf("%g million records", float64(*records)/1e6)
	if *records > 0 {
		full := fresh("full")
		full.prepare = func() error { return fillBadger(l.ctx, l.dir+"/full", *records) }
		stored := with(func(s *load) { s.replayed, s.prefilled = *records, true })
		cold := versus("replay of any of "+size+" / respond", 0, full, respond, stored)
		cases = append(cases, versus("first-time, "+size+" / empty store", 0.95, full, fresh("empty"), usual), cold)
	}
	if *dsn != "" {
		postgres, guarded := l.caddy("postgres", postgresStore(*dsn), directive+l.proxyTo()), fresh("beside-postgres")
		cases = append(cases,
			versus("first-time, PostgreSQL / Badger", 0.5, postgres, guarded, usual),
			versus("replay, PostgreSQL / Badger", 0, postgres, guarded, replay))
		if *fullDSN != "" && *records > 0 {
			full := l.caddy("full-postgres", postgresStore(*fullDSN), directive+l.proxyTo())
			full.prepare = func() error { return fillPostgres(l.ctx, *fullDSN, *records) }
			cases = append(cases, versus("first-time, PostgreSQL, "+size+" / empty table", 0.8, full, postgres, usual))
		}
	}
	return cases
}

// measure runs both loads back to back, taking turns to go first.
func (c *comparison) measure(l *lab, round int) (err error) {
	var p pair
	steps := []func(){
		func() { p.baseline, err = l.measure(c.baseline, "") },
		func() { p.subject, err = l.measure(c.subject, c.name) },
	}
	for turn := range steps {
		if steps[(turn+round)%2](); err != nil {
			return err
		}
	}
	c.pairs = append(c.pairs, p)
	return nil
}
