package badger

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
)

// wipe zeroes part of a table, as bad sectors would.
func wipe(t *testing.T, path string, at, size int) {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := file.WriteAt(make([]byte, size), int64(at)); errors.Join(err, file.Close()) != nil {
		t.Fatal(err)
	}
}

// fillTable leaves a table with many blocks, and returns its records.
func fillTable(t *testing.T, path, prefix string) (records []record.Record) {
	s := mustOpen(t, path)
	for i := range 300 {
		records = append(records, confirm(t, s, fmt.Sprint(prefix, i), nil))
	}
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
	return records
}

func TestCompactionNeverDropsKeysAfterADamagedBlock(t *testing.T) {
	t.Parallel()
	path := t.TempDir()
	records := fillTable(t, path, "old")
	tables, _ := filepath.Glob(filepath.Join(path, "*.sst"))
	// Each start leaves a table, and ten make a compaction due.
	for i := range 8 {
		s := mustOpen(t, path)
		confirm(t, s, fmt.Sprint("start", i), nil)
		_ = s.Close()
	}
	wipe(t, tables[0], 0, 8<<10)
	for i := range 4 {
		s := mustOpen(t, path)
		confirm(t, s, fmt.Sprint("new", i), nil)
		_ = s.Close()
	}

	s := mustOpen(t, path)
	if s.db.Opts().NumCompactors > 0 {
		if err := s.db.Flatten(1); err != nil { // what they would soon do
			t.Fatal(err)
		}
	}
	for _, r := range records {
		if entry, err := s.Get(t.Context(), r.ID, false); entry.Record.State != record.Confirmed && !errors.Is(err, store.ErrDamaged) {
			t.Fatalf("%s reads as %q: %v", r.Key, entry.Record.State, err)
		}
	}
}

func TestAKeyWhoseEntriesAreAllLostStaysSpent(t *testing.T) {
	t.Parallel()
	path := t.TempDir()
	records := fillTable(t, path, "old")
	tables, _ := filepath.Glob(filepath.Join(path, "*.sst"))
	fillTable(t, path, "new")
	lost := records[0]
	data, _ := os.ReadFile(tables[0])
	wipe(t, tables[0], 0, bytes.Index(data, []byte(lost.Key))) // all that comes before the records
	if entry, err := mustOpen(t, path).Get(t.Context(), lost.ID, false); !errors.Is(err, store.ErrDamaged) {
		t.Errorf("it reads as %q: %v", entry.Record.State, err)
	}
}

func TestDamageToAnOpenStoreStopsWrites(t *testing.T) {
	t.Parallel()
	for _, part := range []string{"a block", "the index"} {
		path := t.TempDir()
		fillTable(t, path, "old")
		s := mustOpen(t, path)
		s.checkTables()
		confirm(t, s, "sound", nil)
		tables, _ := filepath.Glob(filepath.Join(path, "*.sst"))
		data, _ := os.ReadFile(tables[0])
		wipe(t, tables[0], map[string]int{"a block": 100, "the index": len(data) - 200}[part], 50)
		s.checkTables()
		if err := s.Advance(t.Context(), 1); !errors.Is(err, store.ErrDamaged) {
			t.Errorf("with %s damaged, a write gives %v", part, err)
		}
	}
}

// salvage notes the ids that a snapshot sends, and the losses.
type salvage struct {
	store.Sink
	sent   map[record.ID]bool
	losses int
	warned bool
}

func (*salvage) Begin(uint64, int64) error { return nil }

func (s *salvage) Record(r record.Record, _ []byte) error {
	s.sent[r.ID] = true
	return nil
}

func (s *salvage) Damaged(loss store.Loss, _ error) error {
	if s.warned = true; loss.Part == store.RecordPart {
		s.losses++
	}
	return nil
}

func TestWhicheverPageIsWipedNoKeyIsFreeAndASalvageHasAllThatCanBeRead(t *testing.T) {
	t.Parallel()
	const page = 4 << 10
	sound := t.TempDir()
	records := fillTable(t, sound, "old")
	tables, _ := filepath.Glob(filepath.Join(sound, "*.sst"))
	data, _ := os.ReadFile(tables[0])
	fillTable(t, sound, "new")
	// Past this, Badger itself refuses to open the table.
	for at := 0; at < len(data)-4*page; at += page {
		path := t.TempDir()
		if err := os.CopyFS(path, os.DirFS(sound)); err != nil {
			t.Fatal(err)
		}
		wipe(t, filepath.Join(path, filepath.Base(tables[0])), at, page)
		s, saved := mustOpen(t, path), &salvage{sent: map[record.ID]bool{}}
		if err := s.Snapshot(t.Context(), saved); err != nil || !saved.warned || len(saved.sent)+saved.losses < 2*len(records) {
			t.Fatalf("page at %d: %d records and %d losses: %v", at, len(saved.sent), saved.losses, err)
		}
		for _, r := range records {
			entry, err := s.Get(t.Context(), r.ID, false)
			if !errors.Is(err, store.ErrDamaged) && (entry.Record.State != record.Confirmed || !saved.sent[r.ID]) {
				t.Fatalf("page at %d: %s reads as %q, and saved is %t: %v", at, r.Key, entry.Record.State, saved.sent[r.ID], err)
			}
		}
		_ = s.Close()
	}
}

func TestAnOlderSummaryIsNotTakenForTheLast(t *testing.T) {
	t.Parallel()
	s := mustOpen(t, t.TempDir())
	confirm(t, s, "k", nil)
	txn := s.db.NewTransactionAt(s.committed.Load()+1, false)
	defer txn.Discard()
	if _, err := readSummary(txn); !errors.Is(err, store.ErrDamaged) {
		t.Errorf("got %v", err)
	}
}
