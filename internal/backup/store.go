package backup

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/dustin/go-humanize"

	"github.com/caddyidempotency/caddy-idempotency/internal/store"
	"github.com/caddyidempotency/caddy-idempotency/internal/store/badger"
)

// Store is a Badger store with its backup, if it has one. Both outlast a reload, and close together.
type Store struct {
	*badger.Store
	path   string
	backup atomic.Pointer[Backup]
}

// Wrap returns the store that is open in a directory, with no backup yet.
func Wrap(opened *badger.Store, path string) *Store { return &Store{Store: opened, path: path} }

// Backup returns the backup in use, or nil.
func (s *Store) Backup() *Backup { return s.backup.Load() }

// Use sends every later commit to a backup, which the store then owns, or to none
// if that is nil. For the backup already in use, it only changes the settings.
func (s *Store) Use(next *Backup, settings Settings) (err error) {
	current := s.Backup()
	if next != nil {
		next.settings.Store(&settings)
	}
	if next != nil && next == current {
		return nil
	}
	if current != nil {
		current.stop()
	}
	if err = s.leaveBackup(current, next); next == nil {
		s.SetJournal(nil)
	} else {
		next.start(s)
	}
	if s.backup.Store(next); current != nil {
		err = errors.Join(err, current.Close())
	}
	return err
}

// leaveBackup ends the backup that the store wrote last, in this process or an earlier one, unless it goes on.
func (s *Store) leaveBackup(current, next *Backup) error {
	l, err := readLink(s.path)
	if err != nil || l.Store == "" || l.Detached || next != nil && next.dir == l.Dir {
		return err
	}
	if err = l.endBackup(current != nil && current.dir == l.Dir); err != nil {
		err = fmt.Errorf("the backup in %s is out of date from now on, and could not be marked so: delete it, since a restore from it would forget keys: %w", l.Dir, err)
	}
	if l.Detached = next == nil; l.Detached {
		err = errors.Join(err, l.write(s.path))
	}
	return err
}

// journalReserve is the room in the backup that a rewrite leaves to new keys.
const journalReserve = 64 << 20

// CheckRoomToRewrite implements [store.Store]. Each rewritten record goes into the journal too. The
// backup must keep room for its next snapshot, since nothing in it is deleted before that is whole.
func (s *Store) CheckRoomToRewrite() error {
	if b := s.Backup(); b != nil {
		free, _ := badger.FreeBytes(b.Dir()) // after an error it is zero
		if need := b.snapshotSize.Load() + journalReserve; free < need {
			return fmt.Errorf("%w: %s is free under the backup's %s, and compact leaves %s there for the next snapshot and for new keys; "+
				"free some space or grow the volume", store.ErrNoRoom, humanize.IBytes(uint64(free)), b.Dir(), humanize.IBytes(uint64(need)))
		}
	}
	return s.Store.CheckRoomToRewrite()
}

// Close closes the store, and then its backup.
func (s *Store) Close() error {
	current := s.backup.Swap(nil)
	if current == nil {
		return s.Store.Close()
	}
	current.stop()
	return errors.Join(s.Store.Close(), current.Close())
}
