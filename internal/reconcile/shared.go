package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/caddyidempotency/caddy-idempotency/internal/engine"
	"github.com/caddyidempotency/caddy-idempotency/internal/identity"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
	"github.com/caddyidempotency/caddy-idempotency/internal/template"
)

// sharedURLError names another record that has a look-up's URL. The ledger's answer could be about that one.
type sharedURLError struct{ other record.ID }

func (e sharedURLError) Error() string {
	return fmt.Sprintf("no look-up is possible: record %s has the same URL, so the answer would be ambiguous", e.other)
}

// checkUnshared fails if another record that a query selects, in any namespace, has the same look-up URL.
// It reads the URL backwards through each namespace's template, to learn what to search for.
func (r *reconciler) checkUnshared(ctx context.Context, target string, id record.ID, among store.Query) error {
	for namespace, ledger := range r.ledgers {
		among.Namespace, among.Limit = namespace, 32
		err := eachReading(ctx, ledger.URL.Parts(), target, nil, func(values []record.Label) error {
			return r.findOther(ctx, searches(among, values), func(other *record.Record) bool {
				theirs, _ := renderURL(ledger.URL, other)
				return other.ID != id && theirs == target
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Sharers is the ledgers of the namespaces that reconcile. It implements [engine.Sharers].
type Sharers map[string]*Ledger

// Find implements [engine.Sharers].
func (s Sharers) Find(ctx context.Context, e *engine.Engine, of *record.Record, among store.Query) (record.ID, error) {
	target, _ := renderURL(s[of.Namespace].URL, of) // A record that has no URL shares none.
	if target == "" {
		return record.ID{}, nil
	}
	err := (&reconciler{Engine: e, ledgers: s}).checkUnshared(ctx, target, of.ID, among)
	if shared, found := errors.AsType[sharedURLError](err); found {
		return shared.other, nil
	}
	return record.ID{}, err
}

// NeedsLabels implements [engine.Sharers].
func (s Sharers) NeedsLabels(of *record.Record) bool {
	unlabelled := *of
	unlabelled.Labels = nil
	with, _ := renderURL(s[of.Namespace].URL, of)
	without, _ := renderURL(s[of.Namespace].URL, &unlabelled)
	return with != without
}

// eachReading visits every way to give the placeholders values that spell the text.
func eachReading(ctx context.Context, parts []template.Part, text string, values []record.Label, visit func([]record.Label) error) error {
	switch {
	case ctx.Err() != nil: // a value full of the template's separators has very many readings
		return fmt.Errorf("cannot tell whether another record has the same URL: %w", ctx.Err())
	case len(parts) == 0 && text == "":
		return visit(values)
	case len(parts) == 0:
		return nil
	case !parts[0].Placeholder:
		if rest, found := strings.CutPrefix(text, parts[0].Text); found {
			return eachReading(ctx, parts[1:], rest, values, visit)
		}
		return nil
	}
	for end := 1; end <= len(text); end++ {
		value, err := url.PathUnescape(text[:end])
		if err != nil || escape(value) != text[:end] || identity.CheckText(value) != nil {
			continue
		}
		if err := eachReading(ctx, parts[1:], text[end:], append(values, record.Label{Name: parts[0].Text, Value: value}), visit); err != nil {
			return err
		}
	}
	return nil
}

// searches returns queries of which each finds all records with these values.
func searches(all store.Query, values []record.Label) (queries []store.Query) {
	for _, value := range values {
		query := all
		switch label, isLabel := strings.CutPrefix(value.Name, labelPrefix); {
		case value.Name == idName:
			return nil // no two records have one id
		case value.Name == keyName:
			query.Key = value.Value
		case isLabel:
			query.Label = record.Label{Name: label, Value: value.Value}
		default:
			continue
		}
		queries = append(queries, query)
	}
	if queries == nil {
		return []store.Query{all}
	}
	return queries
}

// findOther pages through the queries in turn until one ends, so a common
// value, such as a tenant, costs no more than the rare one beside it.
func (r *reconciler) findOther(ctx context.Context, queries []store.Query, shares func(*record.Record) bool) error {
	for turn := 0; len(queries) > 0; turn++ {
		query := &queries[turn%len(queries)]
		page, err := r.List(ctx, *query)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return fmt.Errorf("cannot tell whether another record has the same URL: %w", err)
		}
		for i := range page {
			if shares(&page[i]) {
				return sharedURLError{page[i].ID}
			}
		}
		if len(page) < query.Limit {
			break
		}
		query.After = store.PositionOf(&page[len(page)-1])
	}
	return nil
}
