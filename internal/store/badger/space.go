package badger

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/caddyidempotency/caddy-idempotency/internal/store"

	"github.com/caddyidempotency/caddy-idempotency/internal/store/badger/files"
)

const (
	// Below this many times min_free, the disk is low.
	lowFactor = 4
	// Results and decisions may use the space under min_free. They stop when a
	// quarter of it is left, or maxWriteFloor if that is less.
	maxWriteFloor = 64 << 20
	// maxUnflushed is more than all of Badger's logs can hold.
	maxUnflushed = 6 * memTableSize
	// A reading of free space is good enough for admission for this long.
	readingLife = 20 * time.Millisecond
)

// space watches the disk. Badger writes through memory maps, so a write to a full disk
// returns no error: it kills the process with SIGBUS.
type space struct {
	path    string
	minFree atomic.Int64
	last    atomic.Pointer[reading]
	// writing is the size of the blobs on their way into files.
	writing atomic.Int64
}

type reading struct {
	at   time.Time
	free int64
	// scratch is what Badger may need for its next flush and compactions.
	scratch int64
	// tables is the size of all tables, which a rare compaction may need once more.
	tables int64
	// uncompacted is the number of tables in level 0.
	uncompacted int
}

// SetMinFree changes the free space below which no new key is admitted.
func (s *Store) SetMinFree(bytes int64) { s.space.minFree.Store(bytes) }

// measure returns the free bytes. If the disk gives an error, that is zero, which stops writes.
func (s *space) measure() int64 {
	free, _ := FreeBytes(s.path)
	return free
}

func (s *Store) recentReading() *reading {
	if last := s.space.last.Load(); last != nil && time.Since(last.at) < readingLife {
		return last
	}
	fresh := measureDB(s.db)
	fresh.at, fresh.free = time.Now(), s.space.measure()
	s.space.last.Store(&fresh)
	return &fresh
}

// measureDB returns the part of a reading that depends on the database.
func measureDB(db *files.DB) reading {
	// A compaction writes its tables before it deletes any. The first takes all
	// of level 0 and the level below; a deeper one mostly takes about a dozen
	// tables. One that takes more waits for its room, in fitsCompaction.
	var first, deeper int64
	levels := db.Levels()
	for _, level := range levels {
		if level.Level == 0 || level.IsBaseLevel {
			first += level.Size
		} else {
			deeper += level.Size
		}
	}
	return reading{scratch: db.Unflushed() + first + min(deeper, 12*tableSize), tables: first + deeper, uncompacted: levels[0].NumTables}
}

// spare is the free space that new keys may take. Half of min_free is kept for the results of running calls.
func (s *space) spare(disk *reading) int64 {
	minFree := s.minFree.Load()
	return disk.free - max(minFree, disk.scratch+minFree/2)
}

func (s *space) checkWrite(size int64) error {
	// The write may fill a log, which then becomes a table. Logs are measured only when that could matter.
	free := s.measure()
	if left := free - size; left < s.writeFloor() || left < maxUnflushed && left < roomToFlush(s.path) {
		return s.full(free, "so all writes wait")
	}
	return nil
}

func (s *space) writeFloor() int64 { return max(min(s.minFree.Load()/4, maxWriteFloor), 1<<20) }

// fitsCompaction leaves room for the logs to be flushed, and for the results of running calls.
func (s *space) fitsCompaction(bytes int64) bool {
	return s.measure()-bytes >= files.Unflushed(s.path, memTableSize)+2*s.writeFloor()
}

func (s *Store) checkNoStall() error {
	if s.db.WouldStall() {
		return s.space.full(s.space.measure(), "and a compaction waits for room, so all writes wait")
	}
	return nil
}

func roomToFlush(path string) int64 { return files.Unflushed(path, memTableSize) + 1<<20 }

// checkRoomToOpen makes sure that the logs can be flushed to tables, which
// opening and closing both do.
func checkRoomToOpen(path string) error {
	need := roomToFlush(path)
	free, err := FreeBytes(path)
	if err == nil && free < need {
		err = fmt.Errorf("%w: %s is free and %s is needed; free some space or grow the volume",
			store.ErrNoRoom, humanize.IBytes(uint64(free)), humanize.IBytes(uint64(need)))
	}
	return err
}

func (s *space) full(free int64, effect string) error {
	return fmt.Errorf("%w: %s is free under %s, min_free is %s, %s; free some space or grow the volume",
		store.ErrNoRoom, humanize.IBytes(uint64(free)), s.path, humanize.IBytes(uint64(s.minFree.Load())), effect)
}

// Room implements [store.Store].
func (s *Store) Room() (room store.Room) {
	err := s.guard(func() error {
		if failure := s.failure.Load(); failure != nil {
			return *failure
		}
		disk := s.recentReading()
		switch spare := s.space.spare(disk); {
		case len(s.db.Damaged) > 0 && disk.uncompacted > maxUncompacted:
			return fmt.Errorf("%w, and compaction has been off for too long to take new keys; %s", s.db.Damaged.Err(), moveAdvice)
		case spare < 0:
			return s.space.full(disk.free, "and compaction needs "+humanize.IBytes(uint64(disk.scratch))+", so new keys are refused")
		case spare/(lowFactor-1) < s.space.minFree.Load():
			room.Low = s.space.full(disk.free, "so the disk is low")
		}
		return nil
	})
	if err != nil {
		return store.Room{Full: err, Low: err}
	}
	return room
}

// CheckRoomToRewrite implements [store.Store]. Rewriting old records brings on the largest compactions.
func (s *Store) CheckRoomToRewrite() error {
	return s.guard(func() error {
		compacting := s.db.Compacting()
		disk := s.recentReading()
		if short := max(disk.tables-compacting, 0) - s.space.spare(disk); short > 0 {
			return s.space.full(disk.free, "and compact needs at least "+humanize.IBytes(uint64(short))+" more to write the records again")
		}
		return nil
	})
}
