package badger

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/gofrs/flock"
	"go.uber.org/zap"

	"github.com/caddyidempotency/caddy-idempotency/internal/store/badger/files"
)

const (
	// format is the version of the keys and values in the directory.
	format = 2

	formatFile     = "FORMAT"
	lockFile       = "OWNER"
	lastCommitFile = "LAST_COMMIT"
)

// directory is the store's own files, beside Badger's.
type directory struct {
	path string
	lock *flock.Flock
	// lastCommit holds the timestamp of the last commit. It is written after that
	// commit's sync, so Badger's log can hold less only if it is damaged.
	lastCommit *os.File
	// shadow is set if the store is read-only. It is the temporary directory that Badger is given instead.
	shadow string
}

func openDirectory(path string, mustExist bool) (*directory, error) {
	if mustExist && !files.Exists(path) {
		return nil, errors.New("there is no store here, and must_exist forbids creating one: " +
			"an empty store would run every retry again. Mount the volume or restore a backup; " +
			"for the very first start, leave must_exist out")
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	d := &directory{path: path, lock: flock.New(filepath.Join(path, lockFile))}
	if err := d.takeLock(); err != nil {
		return nil, err
	}
	if err := d.prepare(path); err != nil {
		return nil, errors.Join(err, d.close())
	}
	return d, nil
}

func (d *directory) takeLock() error {
	locked, err := d.lock.TryLock()
	if err == nil && !locked {
		err = errors.New("the directory is locked by another process: stop that process, " +
			"or use store postgres to run several proxies")
	}
	return err
}

// openReadOnly creates no file in the directory, and opens none of the store's own for writing.
func openReadOnly(path string) (*directory, error) {
	if !files.Exists(path) {
		return nil, errors.New("there is no store here")
	}
	d := &directory{path: path, lock: flock.New(filepath.Join(path, lockFile), flock.SetFlag(os.O_RDONLY))}
	if err := d.takeLock(); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if err := d.prepareShadow(); err != nil {
		return nil, errors.Join(err, d.close())
	}
	return d, nil
}

func (d *directory) prepareShadow() (err error) {
	if err := checkFormat(d.path); err != nil {
		return err
	}
	if d.lastCommit, err = os.Open(filepath.Join(d.path, lastCommitFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if d.shadow, err = os.MkdirTemp("", "idempotency-read-"); err != nil {
		return err
	}
	if err := files.Shadow(badgerOptions(d.path, zap.NewNop()), d.shadow); err != nil {
		return withAdvice(err)
	}
	return checkRoomToOpen(d.shadow)
}

func (d *directory) prepare(path string) (err error) {
	if err := checkFormat(path); err != nil {
		return err
	}
	// What a kill has left may be all that fills the disk.
	if err := errors.Join(files.RemoveLeftovers(path), files.RemoveUnlistedTables(badgerOptions(path, zap.NewNop()))); err != nil {
		return withAdvice(err)
	}
	if err := checkRoomToOpen(path); err != nil {
		return err
	}
	if d.lastCommit, err = os.OpenFile(filepath.Join(path, lastCommitFile), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return err
	}
	// With no manifest, Badger would delete every table as a leftover.
	if !files.Exists(path) {
		if err := d.checkNothingLost(0); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(filepath.Join(path, blobsDir), 0o700); err != nil {
		return err
	}
	return files.SyncDir(path)
}

func checkFormat(path string) error {
	text, err := os.ReadFile(filepath.Join(path, formatFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if len(text) == 0 && !files.Exists(path) {
		return initialize(path)
	}
	switch found, _ := strconv.Atoi(strings.TrimSpace(string(text))); {
	case found > format:
		return fmt.Errorf("it is written in format %d, which is newer than this build's %d: run a newer build", found, format)
	case found < 1:
		return fmt.Errorf("it holds a Badger database with no readable %s file, so it is not this module's: choose another path", formatFile)
	}
	return nil
}

func initialize(path string) error {
	// Only a directory with nothing but the lock file in it is made private. That
	// fails, harmlessly, if another user owns it, as with the root of a volume.
	if entries, err := os.ReadDir(path); err == nil && len(entries) == 1 {
		_ = os.Chmod(path, 0o700)
	}
	return writeFormat(path)
}

// writeFormat makes earlier releases refuse the directory. It changes one byte, so a crash cannot tear it.
func writeFormat(path string) error {
	file, err := os.OpenFile(filepath.Join(path, formatFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(file, format)
	return errors.Join(err, file.Sync(), file.Close())
}

func (d *directory) noteCommit(timestamp uint64) error {
	_, err := d.lastCommit.WriteAt(binary.BigEndian.AppendUint64(nil, timestamp), 0)
	return err
}

// checkNothingLost fails if Badger has less than was acknowledged. Badger
// cuts its log off at the first damaged entry, and reports no error.
func (d *directory) checkNothingLost(recovered uint64) error {
	if d.lastCommit == nil {
		return nil
	}
	var mark [8]byte
	if _, err := d.lastCommit.ReadAt(mark[:], 0); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if acknowledged := binary.BigEndian.Uint64(mark[:]); acknowledged > recovered {
		return fmt.Errorf("its files are damaged or missing: %d acknowledged commits are gone, and retries of their keys "+
			"would run again. Restore a backup, or delete %s to go on without them", acknowledged-recovered, d.lastCommit.Name())
	}
	return nil
}

func (d *directory) close() error {
	var err error
	if d.lastCommit != nil {
		err = d.lastCommit.Close()
	}
	return errors.Join(err, os.RemoveAll(d.shadow), d.lock.Unlock())
}
