package archive

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/caddyidempotency/caddy-idempotency/internal/engine"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
)

const (
	// A batch is one commit. It ends at whichever of these it reaches first.
	batchRecords = 500
	batchBytes   = 4 << 20

	// loadMemory bounds what waits for the store. Each write counts for at least
	// its share, so that 4 batches or 256 audit entries are under way at a time.
	loadMemory = 64 << 20
	batchShare = loadMemory / 4
	auditShare = loadMemory / 256

	maxListed = 100
	// versionGap is large, but leaves versions short enough for a spreadsheet.
	versionGap = 1_000_000_000
)

// Summary is what an import did.
type Summary struct {
	Imported int64 `json:"imported"`
	// Skipped counts the records that were there already, or have expired.
	Skipped int64 `json:"skipped"`
	// SkippedIDs names some of them: at most 100.
	SkippedIDs []record.ID `json:"skipped_ids"`
	// Outdated counts those of which the store keeps an earlier copy, in another state.
	Outdated int64 `json:"outdated,omitzero"`
	// Undecryptable counts the records that no configured key opens.
	Undecryptable int64 `json:"undecryptable"`
	Audit         int64 `json:"audit"`
}

// Loader adds records to a store in batches. One goroutine calls its methods.
type Loader struct {
	ctx    context.Context
	engine *engine.Engine
	writes *errgroup.Group
	memory *semaphore.Weighted

	batch     []engine.Exported
	batchSize int

	mu      sync.Mutex
	summary Summary
}

// Load stores what fill adds, whose versions must not exceed revision.
// Look-ups and deliveries of those records begin only if fill succeeds.
func Load(ctx context.Context, into *engine.Engine, revision uint64, fill func(*Loader) error) (Summary, error) {
	l := &Loader{engine: into, memory: semaphore.NewWeighted(loadMemory), summary: Summary{SkippedIDs: []record.ID{}}}
	// No version that an operator saw may come again: not one that the old
	// store gave out after the export, nor one from an earlier restore of it.
	if err := into.BeginImport(ctx, revision+versionGap+rand.Uint64N(versionGap)); err != nil {
		return l.summary, err
	}
	l.writes, l.ctx = errgroup.WithContext(ctx)
	fillErr := fill(l)
	flushErr := l.flush()
	err := cmp.Or(l.writes.Wait(), fillErr, flushErr)
	if err == nil {
		err = into.EndImport(ctx)
	}
	return l.summary, err
}

// Add stores a record, unless its key is taken.
func (l *Loader) Add(entry *Entry) error {
	exported := engine.Exported{Record: entry.Record, Blobs: entry.blobs()}
	if entry.State == record.Catalog {
		// The checks of the records that follow read it, so it cannot wait for a batch.
		return l.engine.Import(l.ctx, []engine.Exported{exported})
	}
	size := len(entry.Response) + len(entry.StoredRequest)
	if len(l.batch) == batchRecords || l.batchSize+size > batchBytes {
		if err := l.flush(); err != nil {
			return err
		}
	}
	if l.batch == nil {
		l.batch = make([]engine.Exported, 0, batchRecords)
	}
	l.batch, l.batchSize = append(l.batch, exported), l.batchSize+size
	return nil
}

func (l *Loader) flush() error {
	batch, size := l.batch, l.batchSize
	if l.batch, l.batchSize = nil, 0; len(batch) == 0 {
		return nil
	}
	return l.start(min(max(size, batchShare), loadMemory), func() error {
		err := l.engine.Import(l.ctx, batch)
		if err == nil {
			l.count(batch)
		}
		return err
	})
}

func (l *Loader) count(batch []engine.Exported) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range batch {
		one := &batch[i]
		if !one.Record.State.Listed() {
			continue
		}
		if !one.Readable {
			l.summary.Undecryptable++
		}
		if one.Outdated {
			l.summary.Outdated++
		}
		if one.Added {
			l.summary.Imported++
		} else if l.summary.Skipped++; l.summary.Skipped <= maxListed {
			l.summary.SkippedIDs = append(l.summary.SkippedIDs, one.Record.ID)
		}
	}
}

// AddAudit stores an audit entry. One that is already there stays one entry.
func (l *Loader) AddAudit(audit record.Audit) error {
	return l.start(auditShare, func() error {
		err := l.engine.AddAudit(l.ctx, audit)
		if err == nil {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.summary.Audit++
		}
		return err
	})
}

func (l *Loader) start(memory int, write func() error) error {
	if err := l.memory.Acquire(l.ctx, int64(memory)); err != nil {
		return err
	}
	l.writes.Go(func() error {
		defer l.memory.Release(int64(memory))
		return write()
	})
	return nil
}
