package caddymodule

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/caddyserver/caddy/v2"
	"go.uber.org/zap"

	"github.com/caddyidempotency/caddy-idempotency/internal/backup"
	"github.com/caddyidempotency/caddy-idempotency/internal/engine"
)

// Backup is a second copy of a Badger store. Every change is written there before it takes effect.
type Backup struct {
	// The directory, best on another volume than the store's.
	Dir string `json:"dir,omitempty"`

	// The time between snapshots. Default: 24h.
	Every caddy.Duration `json:"every,omitempty"`

	// How many snapshots are kept. Default: 2.
	Keep int `json:"keep,omitempty"`

	storePath string
}

func (b *Backup) provision(of storeOpener) (err error) {
	embedded, isBadger := of.(*BadgerStore)
	switch {
	case !isBadger:
		return errors.New("it is for store badger, not for postgres: remove it, and back PostgreSQL up with a synchronous standby and WAL archiving")
	case b.Dir == "":
		return errors.New("dir is required: write backup <dir>")
	case b.Keep < 0:
		return errors.New("keep must be 1 or more")
	}
	if err := checkDurations(map[string]caddy.Duration{"every": b.Every}); err != nil {
		return err
	}
	b.storePath, b.Every, b.Keep = embedded.Path, cmp.Or(b.Every, caddy.Duration(24*time.Hour)), cmp.Or(b.Keep, 2)
	if b.Dir, err = secret(b.Dir); err == nil {
		b.Dir, err = filepath.Abs(b.Dir)
	}
	if err != nil {
		return fmt.Errorf("dir: %w", err)
	}
	if within(b.Dir, b.storePath) {
		return fmt.Errorf("%s is inside the store's directory, and would be lost with it: choose one on another volume", b.Dir)
	}
	return nil
}

func within(path, dir string) bool {
	relative, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(relative)
}

// openBackup checks the store against the config's backup, and locks that unless the store
// has it already. The engine is nil for a store that is yet to be made.
func (a *App) openBackup(ctx context.Context, e *engine.Engine) (err error) {
	b := a.Backup
	switch {
	case b == nil:
		return nil
	case e == nil:
		err = backup.CheckNewStore(b.Dir, b.storePath)
	case a.usesItsBackup():
		return nil
	default:
		var namespaces []string
		if namespaces, err = e.StoredNamespaces(ctx); err == nil {
			err = a.embedded().Check(b.Dir, len(namespaces) == 0)
		}
	}
	if err == nil && a.newBackup == nil {
		if a.newBackup, err = backup.Open(b.Dir); err != nil {
			return storeAwayError{err}
		}
	}
	return err
}

// embedded returns the open store of a config with a backup, which is always Badger.
func (a *App) embedded() *backup.Store {
	opened, _ := a.shared.Store.(*backup.Store)
	return opened
}

func (a *App) usesItsBackup() bool {
	current := a.embedded().Backup()
	return current != nil && current.Dir() == a.Backup.Dir
}

func (a *App) useBackup(embedded *backup.Store, e *engine.Engine) {
	var next *backup.Backup
	var settings backup.Settings
	if a.Backup != nil {
		next, a.newBackup = cmp.Or(a.newBackup, embedded.Backup()), nil
		settings = backup.Settings{Every: time.Duration(a.Backup.Every), Keep: a.Backup.Keep, Engine: e}
	}
	if err := embedded.Use(next, settings); err != nil {
		a.config.Log.Error("cannot close the earlier backup", zap.Error(err))
	}
}
