package store

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Pool shares open stores between the configs of one process, so that a
// reload neither closes a store nor opens it twice.
type Pool struct {
	mu   sync.Mutex
	open map[string]*Shared
}

// Shared is a store that closes when its last holder lets go. Requests hold
// it as configs do, because a reload does not wait for them.
type Shared struct {
	Store
	pool    *Pool
	name    string
	holders atomic.Int64
}

// Open holds the store of that name, opening it if no one else has.
func (p *Pool) Open(name string, open func() (Store, error)) (*Shared, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	shared := p.open[name]
	if shared == nil {
		opened, err := open()
		if err != nil {
			return nil, err
		}
		shared = &Shared{Store: opened, pool: p, name: name}
		if p.open == nil {
			p.open = map[string]*Shared{}
		}
		p.open[name] = shared
	}
	shared.holders.Add(1)
	return shared, nil
}

// Drain waits until every store is closed or the context ends, and returns how many are still open.
func (p *Pool) Drain(ctx context.Context) int {
	for {
		p.mu.Lock()
		open := len(p.open)
		p.mu.Unlock()
		if open == 0 || ctx.Err() != nil {
			return open
		}
		time.Sleep(5 * time.Millisecond)
	}
}

// Hold keeps the store open until Release. It fails once all have let go.
func (s *Shared) Hold() bool {
	for {
		holders := s.holders.Load()
		if holders == 0 {
			return false
		}
		if s.holders.CompareAndSwap(holders, holders+1) {
			return true
		}
	}
}

// Release lets go of the store, and closes it if no one else holds it.
func (s *Shared) Release() error {
	if s.holders.Add(-1) > 0 {
		return nil
	}
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	if s.holders.Load() > 0 || s.pool.open[s.name] != s {
		return nil // a new config took it over meanwhile
	}
	delete(s.pool.open, s.name)
	return s.Close()
}
