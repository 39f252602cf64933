package caddymodule

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.uber.org/zap"

	"github.com/caddyidempotency/caddy-idempotency/internal/engine"
)

// checkNamespaces refuses a config under which retries would miss their records.
// The engine is nil for a store that is yet to be made.
func (a *App) checkNamespaces(ctx context.Context, e *engine.Engine) error {
	c := &configChange{app: a, engine: e, names: slices.Sorted(maps.Keys(a.config.Namespaces))}
	if running := runningApp(); running != nil && running != a {
		running.conclude(true) // so that it has noted its schemes
		if old := running.engine.Load(); old != nil && old.Retain() {
			defer old.Release()
			c.old, c.oldApp = old, running
		}
	}
	for _, check := range []func(context.Context) error{c.checkSchemes, c.checkStore, c.checkSwap, c.checkMovedRoutes, c.checkSplitInbox, c.checkRename} {
		if err := check(ctx); err != nil {
			return err
		}
	}
	return nil
}

// configChange compares a config with its store, and with the configs before it.
type configChange struct {
	app    *App
	engine *engine.Engine
	names  []string
	// old is the engine of the running config, or nil, and oldApp is that config.
	old    *engine.Engine
	oldApp *App
}

// checkSchemes refuses another credential or key source for a namespace with records.
// It gives up if the store is away: each namespace's first claim then checks instead.
func (c *configChange) checkSchemes(ctx context.Context) (err error) {
	for i := 0; c.engine != nil && i < len(c.names) && err == nil; i++ {
		if err = c.engine.CheckScheme(ctx, c.names[i]); errors.Is(err, engine.ErrScheme) {
			return err
		}
	}
	return nil
}

// checkStore refuses to serve a namespace from a store that lacks the records which it had in another.
func (c *configChange) checkStore(ctx context.Context) error {
	store, dropped := c.app.opener.identity(), droppedNamespaces.copy()
	for _, name := range c.names {
		earlier, wasDropped := dropped[name]
		moves := c.old != nil && c.oldApp.opener.identity() != store && c.old.Namespaces[name] != nil
		if c.app.retires(name) || !moves && (!wasDropped || earlier.store == store) || !c.isEmpty(ctx, name) {
			continue
		}
		if wasDropped || c.hadRecords(ctx, name) {
			return fmt.Errorf("namespace %q has records in the store that served it before, and none in this config's store, "+
				"so every retry would run again: put the store setting back, or export the records and import them into the new store first. "+
				"To leave them behind, write `retire %[1]s` in the global idempotency block", name)
		}
	}
	return nil
}

// checkSwap refuses a reload that drops a namespace with records, and adds one that has none or that the dropped one replaced.
func (c *configChange) checkSwap(ctx context.Context) error {
	if c.old == nil {
		return nil
	}
	for _, dropped := range slices.Sorted(maps.Keys(c.old.Namespaces)) {
		for _, added := range c.names {
			if !c.app.leavesBehind(dropped) || !c.isAdded(added) || !c.hadRecords(ctx, dropped) {
				continue
			}
			if c.isEmpty(ctx, added) {
				return swapError(dropped, added)
			} else if err := c.checkReturn(ctx, dropped, added); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkRename does the same for a namespace that was dropped earlier: by a reload of this process or, on Badger,
// at any time. Only an empty namespace with its credential and key source is taken for its new name.
func (c *configChange) checkRename(ctx context.Context) error {
	noted := c.app.readNamespaceNotes()
	candidates := c.droppedEarlier(ctx, noted)
	for _, dropped := range slices.Sorted(maps.Keys(candidates)) {
		for _, added := range c.names {
			if !c.app.leavesBehind(dropped) || !c.isAdded(added) || noted != nil && slices.Contains(noted.Served, added) {
				continue
			}
			if c.app.config.Namespaces[added].Scheme == candidates[dropped].scheme && c.isEmpty(ctx, added) {
				return swapError(dropped, added)
			} else if err := c.checkReturn(ctx, dropped, added); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *configChange) droppedEarlier(ctx context.Context, noted *namespaceNotes) map[string]droppedNamespace {
	dropped := droppedNamespaces.copy()
	if noted == nil || c.engine == nil {
		return dropped
	}
	stored, err := c.engine.StoredNamespaces(ctx)
	if err != nil {
		c.app.config.Log.Error("cannot list the store's namespaces, so a renamed one goes unnoticed", zap.Error(err))
	}
	for _, name := range stored {
		if c.app.leavesBehind(name) && !slices.Contains(noted.Retired, name) {
			history, _, _ := c.engine.StoredScheme(ctx, name)
			dropped[name] = droppedNamespace{scheme: history.Current}
		}
	}
	return dropped
}

// checkReturn refuses to go back to a namespace whose successor has made records that it cannot find.
func (c *configChange) checkReturn(ctx context.Context, dropped, added string) error {
	if c.engine == nil {
		return nil
	}
	replaced, err := c.engine.HasLeftBehind(ctx, dropped, added)
	if err != nil {
		return fmt.Errorf("cannot check whether namespace %q has replaced %q: %w", dropped, added, err)
	} else if replaced {
		return fmt.Errorf("namespace %q took over from %q and has since run without its previous block, so going back would run its retries again: "+
			"give %[2]s a `previous` block with `namespace %[1]s`. To leave the records behind, write `retire %[1]s` in the global idempotency block", dropped, added)
	}
	return nil
}

func swapError(dropped, added string) error {
	return fmt.Errorf("namespace %q has records and is not in this config, while namespace %q is new and has none. If that is a rename, "+
		"every retry would run again: put the name back, or give %[2]s a `previous` block with `namespace %[1]s`. "+
		"To leave the records behind, write `retire %[1]s` in the global idempotency block", dropped, added)
}

// isAdded reports whether this config takes requests for a namespace, and the running one does not.
func (c *configChange) isAdded(name string) bool {
	servedBefore := c.old != nil && c.old.Namespaces[name] != nil && !c.old.Namespaces[name].OnlyEarlier
	return !servedBefore && !c.app.config.Namespaces[name].OnlyEarlier
}

// A store that does not answer is taken to say whatever refuses the change.

func (c *configChange) isEmpty(ctx context.Context, name string) bool {
	if c.engine == nil {
		return true
	}
	_, hasRecords, _ := c.engine.StoredScheme(ctx, name)
	return !hasRecords
}

func (c *configChange) hadRecords(ctx context.Context, name string) bool {
	_, hasRecords, err := c.old.StoredScheme(ctx, name)
	return hasRecords || err != nil && !c.old.Namespaces[name].Observes
}

func (a *App) retires(name string) bool { return slices.Contains(a.Retire, name) }

// leavesBehind reports whether the config neither names a namespace nor retires it.
func (a *App) leavesBehind(name string) bool {
	return a.config.Namespaces[name] == nil && !a.retires(name)
}
