package console

import (
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/caddyidempotency/caddy-idempotency/internal/admin"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
	"github.com/caddyidempotency/caddy-idempotency/internal/telemetry"
)

const (
	// pageSize is the most rows in a list.
	pageSize = 50
	// A late answer that contradicts a decision is on the front page for this
	// long, while it is on the audit trail's first page.
	contradictionNews = 7 * 24 * time.Hour
)

type overviewPage struct {
	frame
	Counts         map[record.State]int64
	Unknown        admin.Page
	Contradictions []record.Audit
	DryRun         *dryRun
}

func (overviewPage) file() string { return "overview.html" }

// UnknownCount is never less than the list, which was read a moment later.
func (p overviewPage) UnknownCount() int64 {
	return max(p.Counts[record.Unknown], int64(len(p.Unknown.Records)))
}

func (v *visit) overview() error {
	ctx := v.r.Context()
	stats, err := v.service.Stats(ctx)
	if err != nil {
		return err
	}
	unknown, err := v.service.List(ctx, store.Query{State: record.Unknown, Limit: pageSize})
	if err != nil {
		return err
	}
	trail, err := v.auditPage("")
	if err != nil {
		return err
	}
	contradictions := slices.DeleteFunc(trail.Entries, func(entry record.Audit) bool {
		return entry.Action != record.ActionLateResult || v.Now.Sub(entry.At) > contradictionNews
	})
	v.render(http.StatusOK, overviewPage{
		frame{visit: v, Title: "Overview", Tab: "overview"}, stats.Records, unknown, contradictions, summarise(&stats),
	})
	return nil
}

// More is the address of the unknown records that the front page has no room for.
func (p overviewPage) More() string {
	return "?" + url.Values{"page": {"search"}, "state": {string(record.Unknown)}, "cursor": {p.Unknown.Next}}.Encode()
}

// dryRun is what observe has seen in the namespaces that still observe.
type dryRun struct {
	Namespaces          []string
	Since               time.Time
	Duplicates, Refused int64
	Sightings           []telemetry.Sighting
}

func summarise(stats *admin.Stats) *dryRun {
	if stats.DryRun == nil {
		return nil
	}
	summary := &dryRun{Namespaces: stats.Observing, Since: stats.DryRun.Since}
	for _, total := range stats.DryRun.Totals {
		if !slices.Contains(stats.Observing, total.Namespace) {
			continue
		}
		kind := decisionWords(total.Decision)
		if kind.Duplicate {
			summary.Duplicates += total.Count
		}
		if kind.Refused {
			summary.Refused += total.Count
		}
	}
	summary.Sightings = slices.DeleteFunc(stats.DryRun.Sightings, func(seen telemetry.Sighting) bool {
		return !slices.Contains(stats.Observing, seen.Namespace)
	})
	return summary
}
