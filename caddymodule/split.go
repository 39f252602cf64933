package caddymodule

import (
	"context"
	"fmt"
	"slices"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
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
						"so its retries would run again: put the name back, or give %[2]s a `previous` block with `namespace %[1]s`. "+
						"To leave that route's records behind, write `retire %[1]s` in the global idempotency block for this reload", before, after)
				}
			}
		}
	}
	return nil
}

// losesRecords leaves a swap of two whole namespaces to checkSwap.
func (c *configChange) losesRecords(ctx context.Context, before, after string) bool {
	kept := c.app.config.Namespaces[before]
	switch {
	case kept != nil && slices.Contains(kept.Successors, after):
		return false
	case c.isAdded(after):
		return kept != nil && c.isEmpty(ctx, after) && c.hadRecords(ctx, before)
	default:
		// On the way back from a split, the records have aliases in the earlier namespace.
		earlier := c.old.Namespaces[after]
		return earlier != nil && !slices.Contains(earlier.Successors, before) && c.hadRecords(ctx, before)
	}
}

// checkSplitInbox refuses to give some of an inbox's routes to a new one while events wait. The old inbox would deliver them all.
func (c *configChange) checkSplitInbox(ctx context.Context) error {
	if c.old == nil || c.engine == nil {
		return nil
	}
	for _, name := range c.names {
		kept, successors := c.app.declared[name], c.app.config.Namespaces[name].Successors
		added := slices.IndexFunc(successors, c.isAdded)
		if kept == nil || kept.Inbox == nil || added < 0 || c.old.Namespaces[name] == nil || c.old.Namespaces[name].OnlyEarlier {
			continue
		}
		for _, state := range []record.State{record.Queued, record.Unknown} {
			waiting, err := c.engine.List(ctx, store.Query{Namespace: name, State: state, Limit: 1})
			if err != nil {
				return fmt.Errorf("cannot check whether events wait in namespace %q: %w", name, err)
			} else if len(waiting) > 0 {
				return fmt.Errorf("namespace %q takes over routes from the inbox of %q, which still has %s events and would deliver them all by its own "+
					"deliver block: reload again once they are settled", successors[added], name, state)
			}
		}
	}
	return nil
}
