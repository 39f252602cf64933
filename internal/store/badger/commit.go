package badger

import (
	"errors"
	"fmt"
	"maps"

	"github.com/dgraph-io/badger/v4"
	"go.uber.org/zap"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
	"github.com/caddyidempotency/caddy-idempotency/internal/wire"
)

// commit writes a batch as one synced transaction. Only the writer calls it.
func (s *Store) commit(b *batch) error {
	if failure := s.failure.Load(); failure != nil {
		return *failure
	}
	if err := s.space.checkWrite(int64(b.size)); err != nil {
		return err
	}
	timestamp := s.committed.Load() + 1
	txn := s.db.NewTransactionAt(timestamp-1, true)
	defer txn.Discard()

	counts, page := maps.Clone(s.counts), s.pending.nextPage()
	var claimed []byte
	var err error
	for _, w := range b.writes {
		err = errors.Join(err, w.addTo(txn))
		if w.next == nil {
			continue
		}
		count(counts, w.old.State, -1)
		count(counts, w.next.State, +1)
		if w.next.State == record.Pending {
			claimed = append(claimed, w.next.ID[:]...)
		}
	}
	if claimed != nil {
		err = errors.Join(err, txn.SetEntry(checked(pageKey(page), claimed)))
	}
	if err = errors.Join(err, txn.SetEntry(summary{s.revision.Load(), counts}.entry())); err != nil {
		return err
	}

	if err := txn.CommitAt(timestamp, nil); err != nil {
		// After a failed sync, no one knows what the disk holds, and a later
		// commit would bring this one into view. Reads go on.
		s.stopWrites(fmt.Errorf("a commit failed: %w", err))
		return fmt.Errorf("%w: %w", store.ErrUncertain, err)
	}
	if err := s.dir.noteCommit(timestamp); err != nil {
		s.log.Warn("cannot note the last commit", zap.Error(err))
	}
	s.publish(b, timestamp, counts, page)
	s.logs.wrote(b.size)
	return nil
}

func (s *Store) stopWrites(cause error) {
	failure := fmt.Errorf("the store takes no more writes; check the disk and restart the proxy: %w", cause)
	s.failure.Store(&failure)
	s.log.Error("writes are stopped", zap.Error(failure))
}

func (w *write) addTo(txn *badger.Txn) error {
	for _, key := range w.deletes {
		if err := txn.Delete(key); err != nil {
			return err
		}
	}
	for _, entry := range w.sets {
		if err := txn.SetEntry(entry); err != nil {
			return err
		}
	}
	return nil
}

func count(counts map[record.State]int64, state record.State, change int64) {
	if state != record.Absent && state != record.Pending {
		counts[state] += change
	}
}

// publish shows a commit to readers.
func (s *Store) publish(b *batch, timestamp uint64, counts map[record.State]int64, page uint32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending.update(b.writes, page)
	s.counts = counts
	s.committed.Store(timestamp)
	// Compaction may drop the versions that no open view can see.
	for reader := range s.readers {
		timestamp = min(timestamp, reader)
	}
	s.db.SetDiscardTs(timestamp)
}

func (s *Store) inFlight() int { return len(s.pending.records) }

// summary is written with every commit, so that a start needs no scan.
type summary struct {
	revision uint64
	counts   map[record.State]int64
}

// summaryStates are tagged from 2, after the revision.
var summaryStates = [...]record.State{record.Confirmed, record.Rejected, record.Unknown}

func (s summary) entry() *badger.Entry {
	m := make(wire.Message, 0, 48)
	m.Uint(1, s.revision)
	for i, state := range summaryStates {
		m.Uint(wire.Tag(2+i), uint64(s.counts[state]))
	}
	return checked([]byte{summaryPrefix}, m)
}

func readSummary(txn *badger.Txn) (summary, error) {
	s := summary{counts: map[record.State]int64{}}
	for _, state := range summaryStates {
		s.counts[state] = 0
	}
	if txn.ReadTs() == 0 {
		return s, nil
	}
	// An older summary would give out revisions, and so places, a second time.
	item, err := get(txn, []byte{summaryPrefix})
	if err != nil || item.Version() != txn.ReadTs() {
		return s, errors.Join(fmt.Errorf("%w: the last commit's summary is missing", store.ErrDamaged), err)
	}
	payload, err := readItem(item)
	if err != nil {
		return s, err
	}
	err = wire.Message(payload).Each(func(f wire.Field) {
		if i := int(f.Tag - 2); f.Tag == 1 {
			s.revision = f.Uint
		} else if i < len(summaryStates) {
			s.counts[summaryStates[i]] = int64(f.Uint)
		}
	})
	return s, err
}
