package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/caddyidempotency/caddy-idempotency/internal/admin"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
)

// check compares rows with their records, and returns those that can be
// settled. It reports the others as done or as problems.
func (b *bulk) check(ctx context.Context, rows []row) (open []row, err error) {
	// The API also says 404 if the config has no store.
	if _, err := call[admin.Stats](ctx, b.client, http.MethodGet, "stats", nil); err != nil {
		return nil, err
	}
	found := make([]record.Record, len(rows))
	if err := b.each(ctx, "Checking", rows, func(i int, r row) error {
		shown, err := b.record(ctx, r.id)
		if err != nil && !refused(err, http.StatusNotFound) {
			return fmt.Errorf("line %d: %w", r.line, err)
		}
		found[i] = record.Record{State: shown.State, Version: shown.Version, Deadline: shown.Deadline}
		return nil
	}); err != nil {
		return nil, err
	}
	released, err := b.findReleases(ctx, rows, found)
	if err != nil {
		return nil, err
	}
	for i, r := range rows {
		switch why := objection(r, found[i]); {
		case released[r.id], found[i].State == record.State(r.outcome):
			b.report.AlreadyDone++
		case why != "":
			b.report.Problems = append(b.report.Problems, problem{r.line, why})
		default:
			open = append(open, r)
		}
	}
	return open, nil
}

// objection asks the state machine what it would say to a row.
func objection(r row, found record.Record) string {
	switch result := record.Step(found, &record.Resolve{Outcome: r.outcome, Version: r.version}, record.Moment{}); result.Verdict {
	case record.NotFound:
		return fmt.Sprintf("there is no record %s: it was released, has expired, or is in another store", r.id)
	case record.Stale:
		return fmt.Sprintf("the record is now %s at version %d, and the row has version %d", found.State, found.Version, r.version)
	default:
		return result.Why
	}
}

var errFoundAll = errors.New("found all")

// findReleases says which releases were made already. A release leaves no
// record, or the record of a new try, so only the audit trail can tell.
func (b *bulk) findReleases(ctx context.Context, rows []row, found []record.Record) (map[record.ID]bool, error) {
	wanted, released := map[record.ID]int{}, map[record.ID]bool{}
	for i, r := range rows {
		if r.outcome == record.OutcomeReleased && found[i].Version != r.version {
			wanted[r.id] = i
		}
	}
	if len(wanted) == 0 {
		return released, nil
	}
	_, err := b.audit(ctx).follow(url.Values{}, 0, func(entries []record.Audit) error {
		for _, entry := range entries {
			i, isWanted := wanted[entry.RecordID]
			if isWanted && entry.Action == record.ActionResolve && entry.Outcome == record.OutcomeReleased &&
				(entry.Version == rows[i].version || found[i].State == record.Absent) {
				released[entry.RecordID] = true
			}
		}
		if len(released) == len(wanted) {
			return errFoundAll
		}
		return nil
	})
	if errors.Is(err, errFoundAll) {
		err = nil
	}
	return released, err
}
