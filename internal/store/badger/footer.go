package badger

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/table"

	"github.com/caddyidempotency/caddy-idempotency/internal/store"
)

// checkFooters names a table whose end is wiped or cut off. Badger would panic
// on it, in a goroutine where nothing can recover. Tables that the manifest
// does not list are unfinished ones, which Badger deletes.
func checkFooters(opts badger.Options) error {
	file, err := os.Open(filepath.Join(opts.Dir, badger.ManifestFilename))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	manifest, _, err := badger.ReplayManifestFile(file, opts.ExternalMagicVersion, opts)
	if err != nil {
		return err
	}
	for id := range manifest.Tables {
		if err := checkFooter(table.NewFilename(id, opts.Dir)); err != nil {
			return err
		}
	}
	return nil
}

// checkFooter reads the two lengths in a table's end: index, length, checksum, length.
func checkFooter(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	var length [4]byte
	var size int64
	end := info.Size()
	for range 2 {
		if end -= int64(len(length)); end < 0 {
			break
		}
		if _, err := file.ReadAt(length[:], end); err != nil {
			return err
		}
		size = int64(binary.BigEndian.Uint32(length[:]))
		end -= size
	}
	if end <= 0 || size == 0 {
		return fmt.Errorf("%w: the end of table %s cannot be read", store.ErrDamaged, filepath.Base(path))
	}
	return nil
}
