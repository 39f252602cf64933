package backup

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"go.uber.org/zap"

	"github.com/caddyidempotency/caddy-idempotency/internal/archive"
	"github.com/caddyidempotency/caddy-idempotency/internal/engine"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/telemetry"
	"github.com/caddyidempotency/caddy-idempotency/internal/wholefile"
)

const (
	// syncInterval is the pause between two syncs of the journal, and so about what a power cut can take from it.
	syncInterval = 100 * time.Millisecond
	// firstSnapshotWait lets a small store have a backup that can be restored before it takes a request.
	firstSnapshotWait = 2 * time.Second

	firstRetry = time.Second
	lastRetry  = 10 * time.Minute
)

// Settings are what a reload can change in a backup that goes on.
type Settings struct {
	// Every is the time between snapshots, and Keep how many stay.
	Every time.Duration
	Keep  int
	// Engine takes the snapshots, and seals them under its newest key.
	Engine *engine.Engine
}

// Backup is a directory that this process has locked. It is written once a [Store] uses it.
type Backup struct {
	dir      directory
	lock     *flock.Flock
	journal  journal
	settings atomic.Pointer[Settings]
	// snapshotAt is when the newest whole snapshot was taken, or else when the backup was opened.
	snapshotAt   atomic.Pointer[time.Time]
	snapshotSize atomic.Int64

	store    *Store
	stopWork context.CancelFunc
	work     sync.WaitGroup

	// generation and hasSnapshot belong to the goroutine that takes snapshots.
	generation  int
	hasSnapshot bool
}

// Open makes a backup's directory if need be, locks it, and checks that it can be written.
func Open(dir string) (*Backup, error) {
	b := &Backup{dir: directory(dir), lock: directory(dir).lock(), stopWork: func() {}}
	b.journal.broken, b.journal.running = errors.New("no journal could be begun"), map[record.ID]struct{}{}
	if err := b.open(); err != nil {
		return nil, errors.Join(fmt.Errorf("backup in %s: %w", dir, err), b.lock.Unlock())
	}
	return b, nil
}

func (b *Backup) open() error {
	if err := os.MkdirAll(string(b.dir), 0o700); err != nil {
		return err
	}
	if locked, err := b.lock.TryLock(); err != nil {
		return err
	} else if !locked {
		return errors.New("another store writes its backup there: give each store a directory of its own")
	}
	probe, err := os.CreateTemp(string(b.dir), ".probe.partial-*")
	if err != nil {
		return err
	}
	_ = probe.Close()
	entries, _ := os.ReadDir(string(b.dir))
	for _, entry := range entries {
		if partial, _ := filepath.Match(wholefile.PartialPattern, entry.Name()); partial {
			_ = os.Remove(filepath.Join(string(b.dir), entry.Name()))
		}
	}
	found, err := b.dir.list()
	snapshotAt := time.Now()
	if info, err := os.Stat(b.dir.file(newest(found.snapshots), snapshotSuffix)); err == nil {
		snapshotAt = info.ModTime()
		b.snapshotSize.Store(info.Size())
	}
	b.snapshotAt.Store(&snapshotAt)
	return err
}

// Dir returns the directory.
func (b *Backup) Dir() string { return string(b.dir) }

// Health returns the backup's gauges. A store must be using it.
func (b *Backup) Health() *telemetry.Backup {
	return &telemetry.Backup{Age: max(time.Since(*b.snapshotAt.Load()), 0), Every: b.settings.Load().Every}
}

func (b *Backup) log() *zap.Logger {
	return b.settings.Load().Engine.Log.With(zap.String("backup", b.Dir()))
}

// start always begins a generation. Its snapshot covers whatever the earlier ones
// have missed, and replaces a last line whose commit a crash prevented.
func (b *Backup) start(s *Store) {
	b.store, b.journal.lastCommit = s, s.LastCommit
	if err := b.nextGeneration(); err != nil {
		b.log().Error("cannot begin the backup's journal, so new keys get 503", zap.Error(err))
		s.SetJournal(&b.journal)
	}
	ctx, stop := context.WithCancel(context.Background())
	b.stopWork = stop
	tried := make(chan struct{})
	b.work.Go(func() { b.takeSnapshots(ctx, sync.OnceFunc(func() { close(tried) })) })
	b.work.Go(func() {
		for sleep(ctx, syncInterval) {
			if err := b.journal.sync(); err != nil {
				b.log().Error("cannot sync the backup's journal", zap.Error(err))
			}
		}
	})
	select {
	case <-tried:
	case <-time.After(firstSnapshotWait):
	}
}

func (b *Backup) takeSnapshots(ctx context.Context, tried func()) {
	var retryAt time.Time
	retry, wasBroken := firstRetry, false
	for going := true; going; going = sleep(ctx, syncInterval) {
		// A journal that has just broken stops payments, so it does not wait for a failing snapshot's next try.
		broken := b.journal.isBroken()
		if time.Now().Before(retryAt) && (wasBroken || !broken) {
			continue
		}
		err := b.snapshotIfDue(ctx, broken)
		tried()
		if wasBroken = b.journal.isBroken(); err == nil || wasBroken {
			retry = firstRetry
		}
		if err != nil && ctx.Err() == nil {
			telemetry.BackupSnapshotFailures.Inc()
			b.log().Error("the backup's snapshot failed, and will be tried again", zap.Duration("in", retry), zap.Error(err))
			retryAt, retry = time.Now().Add(retry), min(2*retry, lastRetry)
		}
	}
}

func (b *Backup) snapshotIfDue(ctx context.Context, journalBroken bool) error {
	settings := b.settings.Load()
	if journalBroken || b.hasSnapshot && time.Since(*b.snapshotAt.Load()) >= settings.Every {
		if err := b.nextGeneration(); err != nil {
			return err
		}
	}
	if b.hasSnapshot {
		return nil
	}
	began := time.Now()
	if err := wholefile.Write(b.dir.file(b.generation, snapshotSuffix), func(file io.Writer) error {
		if err := archive.Export(ctx, settings.Engine, file); err != nil {
			return err
		}
		// A restore prefers the journal's lines, so a power cut must not leave them older than the snapshot.
		_, err := syncedSize(b.dir.file(b.generation, journalSuffix))
		return err
	}); err != nil {
		return err
	}
	b.hasSnapshot = true
	b.snapshotAt.Store(&began)
	if info, err := os.Stat(b.dir.file(b.generation, snapshotSuffix)); err == nil {
		b.snapshotSize.Store(info.Size())
	}
	return b.dir.prune(settings.Keep)
}

func (b *Backup) nextGeneration() error {
	found, listErr := b.dir.list()
	linked, err := readLink(b.store.path)
	if err = errors.Join(listErr, err); err != nil {
		return err
	}
	next := max(found.last(), b.generation, linked.Generation) + 1
	header := journalHeader{
		Store:     cmp.Or(linked.Store, rand.Text()),
		Continues: linked.wrote(b.dir.latest(found)) && !linked.Detached,
	}
	// The link goes first: one that is behind the backup marks the store as an earlier copy.
	if err := (link{Store: header.Store, Dir: b.dir, Generation: next}).write(b.store.path); err != nil {
		return err
	}
	if err := b.journal.begin(b.dir, next, header); err != nil {
		return errors.Join(err, linked.write(b.store.path))
	}
	if linked.Dir == b.dir && linked.Generation > found.last() {
		b.log().Warn("the backup's newest files are gone, so it begins anew: check that its volume is mounted")
	}
	b.generation, b.hasSnapshot = next, false
	// This waits for a batch that went to the earlier journal, so that the snapshot has it.
	b.store.SetJournal(&b.journal)
	return nil
}

func (b *Backup) stop() {
	b.stopWork()
	b.work.Wait()
}

// Close releases a backup that no store uses.
func (b *Backup) Close() error { return errors.Join(b.journal.close(), b.lock.Unlock()) }

// sleep reports false if the context ended first.
func sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(pause):
		return true
	}
}
