package caddymodule

import (
	"context"
	"fmt"
	"slices"

	"github.com/caddyidempotency/caddy-idempotency/internal/engine"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
)

// checkMovedRoutes refuses a reload that takes a route from a namespace with records to one that cannot find them.
func (c *configChange) checkMovedRoutes(ctx context.Context) error {
	if c.old == nil {
		return nil
	}
	for place, now := range c.app.places {
		for _, before := range c.oldApp.places[place] {
			if slices.Contains(now, before) || c.app.retires(before) {
				continue
			}
			for _, after := range now {
				if !slices.Contains(c.oldApp.places[place], after) && c.losesRecords(ctx, before, after) {
					return fmt.Errorf("a route moves from namespace %q, which has records, to namespace %q, which has none of them, "+
						"so its retries would run again: put the name back, or give each handler of %[2]s a `previous` block with `namespace %[1]s`. "+
						"To leave that route's records behind, write `retire %[1]s` in the global idempotency block for this reload", before, after)
				}
			}
		}
	}
	return nil
}

func (c *configChange) losesRecords(ctx context.Context, before, after string) bool {
	if c.app.config.Namespaces[before] == nil && c.isAdded(after) {
		return false // checkSwap judges a swap of two whole namespaces
	}
	// On the way back from a change, the records have aliases in the earlier namespace.
	return !succeeds(c.app.config.Namespaces, after, before) && !succeeds(c.old.Namespaces, before, after) && c.hadRecords(ctx, before)
}

// succeeds reports whether one namespace lists another in previous.
func succeeds(namespaces map[string]*engine.Namespace, later, earlier string) bool {
	return namespaces[earlier] != nil && slices.Contains(namespaces[earlier].Successors, later)
}

// checkSplitInbox refuses to give some of an inbox's routes to another namespace while its events wait. They stay with the inbox.
func (c *configChange) checkSplitInbox(ctx context.Context) error {
	if c.old == nil || c.engine == nil {
		return nil
	}
	for _, name := range c.names {
		before, kept := c.old.Namespaces[name], c.app.config.Namespaces[name]
		if before == nil || !before.Inbox || before.OnlyEarlier || kept.OnlyEarlier {
			continue
		}
		for _, successor := range kept.Successors {
			// If a new namespace has records, another node has made the change, and this one had best follow.
			if succeeds(c.old.Namespaces, successor, name) || c.isAdded(successor) && !c.isEmpty(ctx, successor) {
				continue
			}
			waiting, err := c.engine.List(ctx, store.Query{Namespace: name, Unsettled: true, Limit: 1})
			if err != nil {
				return fmt.Errorf("cannot check whether events wait in namespace %q: %w", name, err)
			} else if len(waiting) > 0 {
				return fmt.Errorf("namespace %q takes over routes from the inbox of %q, which still has %s events, and those could go "+
					"to the wrong backend: reload again once they are settled", successor, name, waiting[0].State)
			}
		}
	}
	return nil
}
