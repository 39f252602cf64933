package badger

import (
	"context"
	"fmt"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
)

const (
	// Below this many times min_free, only known callers may claim.
	strangerFactor = 4
	// Results and decisions may use the space under min_free, down to a
	// quarter of it, or down to this.
	maxWriteFloor = 64 << 20
	// A reading of free space is good enough for admission for this long.
	readingLife = 20 * time.Millisecond
)

// space watches the disk. Badger writes through memory maps, so a full disk
// is no error: it kills the process with SIGBUS.
type space struct {
	path    string
	minFree atomic.Int64
	free    atomic.Int64
	readAt  atomic.Int64
}

// SetMinFree changes the free space below which no new key is admitted.
func (s *Store) SetMinFree(bytes int64) { s.space.minFree.Store(bytes) }

// measure returns the free bytes. A disk that cannot say has none.
func (s *space) measure() int64 {
	free, _ := freeBytes(s.path)
	s.free.Store(free)
	s.readAt.Store(time.Now().UnixNano())
	return free
}

func (s *space) recent() int64 {
	if time.Since(time.Unix(0, s.readAt.Load())).Abs() > readingLife {
		return s.measure()
	}
	return s.free.Load()
}

func (s *space) checkWrite(size int) error {
	if free := s.measure(); free-int64(size) < max(min(s.minFree.Load()/4, maxWriteFloor), 1<<20) {
		return s.full(free, "all writes wait")
	}
	return nil
}

func (s *space) checkFlush() error { return checkRoomToOpen(s.path) }

// checkRoomToOpen makes sure that the logs can be flushed to tables, which
// opening and closing both do.
func checkRoomToOpen(path string) error {
	need := int64(1 << 20)
	logs, _ := filepath.Glob(filepath.Join(path, "*.mem"))
	for _, log := range logs {
		need += min(usedBytes(log), memTableSize)
	}
	free, err := freeBytes(path)
	if err == nil && free < need {
		err = fmt.Errorf("%w: %s is free and %s is needed; free some space or grow the volume",
			store.ErrNoRoom, humanize.IBytes(uint64(free)), humanize.IBytes(uint64(need)))
	}
	return err
}

func (s *space) full(free int64, effect string) error {
	return fmt.Errorf("%w: %s is free under %s and min_free is %s, so %s; free some space or grow the volume",
		store.ErrNoRoom, humanize.IBytes(uint64(free)), s.path, humanize.IBytes(uint64(s.minFree.Load())), effect)
}

// Admit implements [store.Store].
func (s *Store) Admit(_ context.Context, caller record.Digest) error {
	free, minFree := s.space.recent(), s.space.minFree.Load()
	switch {
	case free/strangerFactor >= minFree:
		return nil
	case free < minFree:
		return s.space.full(free, "new keys are refused")
	}
	return s.guard(func() error {
		known, err := s.knows(caller)
		if err == nil && !known {
			err = s.space.full(free, "callers with no confirmed record are refused until four times that is free")
		}
		return err
	})
}
