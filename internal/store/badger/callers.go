package badger

import (
	"errors"
	"math"
	"sync"

	"github.com/dgraph-io/badger/v4"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
)

const maxRememberedCallers = 1 << 16

// knownCallers remembers which callers are already marked as having a
// confirmed record, and until when, to save a write for each request.
type knownCallers struct {
	mu    sync.Mutex
	until map[record.Digest]int64
}

// mark returns the entry that a confirmed record needs, or nil. A mark
// outlives the record, but not for ever: tokens come and go.
func (k *knownCallers) mark(r *record.Record) *badger.Entry {
	needed, expiresAt := int64(math.MaxInt64), uint64(0)
	if expiry := r.KeyExpiry(); !expiry.IsZero() {
		needed = expiry.Unix() + 1
		expiresAt = uint64(needed) + uint64(r.KeepKey.Seconds())
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.until[r.Caller] >= needed {
		return nil
	}
	return &badger.Entry{Key: callerKey(r.Caller), ExpiresAt: expiresAt}
}

// marked notes that the entry from mark is stored.
func (k *knownCallers) marked(caller record.Digest, entry *badger.Entry) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.until == nil || len(k.until) >= maxRememberedCallers {
		k.until = map[record.Digest]int64{}
	}
	k.until[caller] = math.MaxInt64
	if entry.ExpiresAt != 0 {
		k.until[caller] = int64(entry.ExpiresAt)
	}
}

func (s *Store) knows(caller record.Digest) (bool, error) {
	txn := s.db.NewTransactionAt(math.MaxUint64, false)
	defer txn.Discard()
	_, err := txn.Get(callerKey(caller))
	if errors.Is(err, badger.ErrKeyNotFound) {
		return false, nil
	}
	return err == nil, err
}
