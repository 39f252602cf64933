package files

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"syscall"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/badger/v4/y"
	"github.com/dgraph-io/ristretto/v2/z"

	"github.com/caddyidempotency/caddy-idempotency/internal/store"
)

// timestampSize is what Badger adds to each key in a table.
const timestampSize = 8

// Checks says which damage to a table the database must not be opened over.
type Checks struct {
	// Whole picks, by their range of keys, the tables that are read in full before the open.
	Whole func(badger.TableInfo) bool
	// UnsafeEnd reports whether the open must fail if a table's damaged last block seems to end at this key.
	UnsafeEnd func(key []byte) bool
}

// DamagedTables fail their checksums.
type DamagedTables []*table.Table

// MayHold reports whether one of the tables may have all the keys. A table's
// Bloom filter has a checksum of its own, so it still answers.
func (d DamagedTables) MayHold(keys ...[]byte) bool {
	return slices.ContainsFunc(d, func(t *table.Table) bool {
		return !slices.ContainsFunc(keys, func(key []byte) bool { return t.DoesNotHave(y.Hash(key)) })
	})
}

// Err names the first of the tables, or is nil if there is none.
func (d DamagedTables) Err() error {
	if len(d) == 0 {
		return nil
	}
	return fmt.Errorf("%w: table %s fails its checksum", store.ErrDamaged, table.IDToFilename(d[0].ID()))
}

// checkTables checks the end of every table, and the whole of some. Badger reads a table's range
// from its last block unchecked, and looks for no key outside it. Worse damage there
// makes it panic in a goroutine of its own, where nothing can recover.
func checkTables(opts badger.Options, checks Checks) (damaged DamagedTables, err error) {
	ids, err := listedTables(opts)
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		path := table.NewFilename(id, opts.Dir)
		span, rangeErr := readInfo(path, id)
		if rangeErr != nil && !errors.Is(rangeErr, store.ErrDamaged) {
			return nil, rangeErr
		} else if rangeErr == nil && !checks.Whole(span) {
			continue
		}
		read, err := readTable(path, id)
		if err == nil && rangeErr != nil && (len(read.Biggest()) <= timestampSize || checks.UnsafeEnd(read.Biggest())) {
			err = rangeErr
		}
		switch {
		case errors.Is(err, store.ErrDamaged):
			return nil, fmt.Errorf("%w: the end of table %s cannot be read", store.ErrDamaged, filepath.Base(path))
		case err != nil:
			return nil, err
		case Catching(read.VerifyChecksum) != nil:
			damaged = append(damaged, read)
		}
	}
	return damaged, nil
}

// listedTables leaves out the unfinished tables of a crash, which Badger deletes.
func listedTables(opts badger.Options) ([]uint64, error) {
	file, err := os.Open(filepath.Join(opts.Dir, badger.ManifestFilename))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	manifest, _, err := badger.ReplayManifestFile(file, opts.ExternalMagicVersion, opts)
	return slices.Sorted(maps.Keys(manifest.Tables)), err
}

// RemoveUnlistedTables deletes the tables of a compaction that a kill cut short. Badger would too, but only
// after it has written to the disk. Like Badger, it trusts the manifest only if every listed table is there.
func RemoveUnlistedTables(opts badger.Options) error {
	if !Exists(opts.Dir) || isBeingReplaced(opts.Dir) {
		return nil
	}
	listed, errListed := listedTables(opts)
	present, err := tablesIn(opts.Dir)
	if err = errors.Join(errListed, err); err != nil {
		return err
	}
	unlisted := slices.DeleteFunc(slices.Clone(present), func(id uint64) bool {
		_, isListed := slices.BinarySearch(listed, id)
		return isListed
	})
	if len(present)-len(unlisted) < len(listed) {
		return nil
	}
	for _, id := range unlisted {
		err = errors.Join(err, os.Remove(table.NewFilename(id, opts.Dir)))
	}
	return err
}

// readInfo reads only a table's index and last block, and checks both.
func readInfo(path string, id uint64) (span badger.TableInfo, err error) {
	if info, err := os.Stat(path); err == nil && info.Size() == 0 {
		return span, store.ErrDamaged
	}
	file, err := z.OpenMmapFile(path, os.O_RDONLY, 0)
	if err != nil {
		return span, err
	}
	defer func() { _ = file.Close(-1) }()
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true)) // an unreadable sector is a fault in a map
	read, err := parseTable(file.Data, id, &table.Options{ChkMode: options.OnBlockRead})
	if err == nil {
		span.Left, span.Right, span.KeyCount = read.Smallest(), read.Biggest(), read.KeyCount()
	}
	return span, err
}

// readTable copies the file, since touching a map of one that compaction has removed ends the process.
func readTable(path string, id uint64) (*table.Table, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, syscall.EIO) {
		return nil, fmt.Errorf("%w: %w", store.ErrDamaged, err)
	} else if err != nil {
		return nil, err // such as too many open files, which says nothing of the table
	}
	return parseTable(data, id, &table.Options{})
}

func parseTable(data []byte, id uint64, opts *table.Options) (read *table.Table, err error) {
	err = Catching(func() (err error) {
		if read, err = table.OpenInMemoryTable(data, id, opts); err != nil {
			return fmt.Errorf("%w: %w", store.ErrDamaged, err)
		}
		return nil
	})
	return read, err
}

// FindDamage reads the tables that matter. It names the first damaged one, or else those that could not be read.
func (db *DB) FindDamage(matters func(badger.TableInfo) bool) (failures error) {
	for _, info := range db.Tables() {
		if !matters(info) {
			continue
		}
		path := table.NewFilename(info.ID, db.dir)
		read, err := readTable(path, info.ID)
		switch {
		case err == nil && Catching(read.VerifyChecksum) == nil:
		case !slices.ContainsFunc(db.Tables(), func(now badger.TableInfo) bool { return now.ID == info.ID }):
			// A compaction has removed it meanwhile.
		case err != nil:
			failures = errors.Join(failures, fmt.Errorf("%s: %w", path, err))
		default:
			return DamagedTables{read}.Err()
		}
	}
	return failures
}
