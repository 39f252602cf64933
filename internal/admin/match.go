package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/caddyidempotency/caddy-idempotency/internal/engine"
	"github.com/caddyidempotency/caddy-idempotency/internal/identity"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/statement"
)

// ParseMatch reads the parameters namespace, column, label, since, until, and where, which may repeat.
func ParseMatch(params url.Values, now time.Time) (query statement.Query, err error) {
	for _, text := range params["where"] {
		column, value, found := strings.Cut(text, "=")
		if strings.TrimSpace(text) == "" {
			continue
		} else if !found || strings.TrimSpace(column) == "" {
			return query, badRequest("where is %.80q: write column=value", text)
		}
		query.Where = append(query.Where, statement.Condition{Column: strings.TrimSpace(column), Value: value})
	}
	single := maps.Clone(params)
	single.Del("where")
	if err := checkNames(single, "namespace", "column", "label", "where", "since", "until"); err != nil {
		return query, err
	}
	for _, name := range []string{"namespace", "column", "since", "until"} {
		if strings.TrimSpace(params.Get(name)) == "" {
			return query, badRequest("%s is required: a match needs the namespace, the column that holds the reference, and the statement's period", name)
		}
	}
	query.Namespace, query.Column = strings.TrimSpace(params.Get("namespace")), strings.TrimSpace(params.Get("column"))
	if query.Label = strings.TrimSpace(params.Get("label")); query.Label != "" && identity.CheckName(query.Label) != nil {
		return query, badRequest("label is %.80q: give only the name of the label whose value the column holds", query.Label)
	}
	if query.Since, query.Until, err = parsePeriod(params, now); err == nil && !query.Since.Before(query.Until) {
		err = badRequest("since must be before until: they are %s and %s", query.Since.UTC().Format(time.RFC3339), query.Until.UTC().Format(time.RFC3339))
	}
	return query, err
}

// matching lets a process run one match at a time, since a large one takes hundreds of megabytes.
var matching = semaphore.NewWeighted(1)

// Match holds a statement, in CSV or xlsx, against the records. It changes nothing. Progress may be nil.
func (s Service) Match(ctx context.Context, file io.Reader, query statement.Query, progress *statement.Progress) (*statement.Report, error) {
	if s.Engine.Namespaces[query.Namespace] == nil {
		stored, err := s.Engine.StoredNamespaces(ctx)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(stored, query.Namespace) {
			known := slices.AppendSeq(stored, maps.Keys(s.Engine.Namespaces))
			slices.Sort(known)
			return nil, badRequest("there is no namespace %.80q: use one of %v", query.Namespace, slices.Compact(known))
		}
	}
	if query.Label != "" {
		query.Label = s.labelName(query.Label, query.Namespace)
	}
	if namespace := s.Engine.Namespaces[query.Namespace]; namespace != nil {
		query.FromAnswer = slices.Contains(namespace.AnswerLabels, query.Label)
	}
	query.Linked = s.tiedTo(query.Namespace, func(n *engine.Namespace) []string { return n.Successors })
	query.Related = s.tiedTo(query.Namespace, func(n *engine.Namespace) []string { return slices.Concat(n.Successors, n.Related) })
	query.Related = slices.DeleteFunc(query.Related, func(name string) bool { return slices.Contains(query.Linked, name) })
	_, counted, err := s.Engine.Health(ctx)
	if err != nil {
		return nil, err
	}
	var stored int64
	for _, count := range counted.Records {
		stored += count
	}
	if err := matching.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer matching.Release(1)
	return statement.Match(ctx, file, query, s.Engine, stored, cmp.Or(progress, new(statement.Progress)))
}

// tiedTo returns the other namespaces that ties lead to from this one, in either direction and in any number of steps.
func (s Service) tiedTo(name string, ties func(*engine.Namespace) []string) []string {
	found := []string{name}
	for i := 0; i < len(found); i++ {
		for from, namespace := range s.Engine.Namespaces {
			for _, to := range ties(namespace) {
				if from == found[i] && !slices.Contains(found, to) {
					found = append(found, to)
				} else if to == found[i] && !slices.Contains(found, from) {
					found = append(found, from)
				}
			}
		}
	}
	return found[1:]
}

// Applied is what became of a match's decisions.
type Applied struct {
	Confirmed int `json:"confirmed"`
	Released  int `json:"released"`
	// AlreadySaved counts those that an earlier call had made.
	AlreadySaved int `json:"already_saved"`
	// Skipped has the records that have changed since the match, or are running.
	Skipped []Skipped `json:"skipped"`
}

// Skipped is a record that was left as it was.
type Skipped struct {
	ID  record.ID `json:"id"`
	Why string    `json:"why"`
}

// writers is how many records are changed side by side. Changes share a sync only if they wait together.
const writers = 64

// ApplyMatch makes each decision that still holds for its record's version. Progress may be nil.
func (s Service) ApplyMatch(ctx context.Context, decisions []statement.Decision, actor, reason string, progress *statement.Progress) (Applied, error) {
	applied := Applied{Skipped: []Skipped{}}
	if err := CheckSignature(actor, reason); err != nil {
		return applied, err
	}
	for _, d := range decisions {
		if d.Version == 0 || d.Outcome != record.OutcomeConfirmed && d.Outcome != record.OutcomeReleased {
			return applied, badRequest("the decision for %s needs a version, and the outcome confirmed or released", d.ID)
		}
	}
	progress = cmp.Or(progress, new(statement.Progress))
	work, failed := errgroup.WithContext(ctx)
	work.SetLimit(writers)
	var counting sync.Mutex
	for i := 0; i < len(decisions) && failed.Err() == nil; i++ {
		work.Go(func() error {
			d := &decisions[i]
			err := s.settleUnknown(ctx, d.ID, Resolution{Outcome: d.Outcome, Version: d.Version, Actor: actor, Reason: reason})
			progress.Decisions.Add(1)
			counting.Lock()
			defer counting.Unlock()
			return applied.count(d, err)
		})
	}
	if err := cmp.Or(work.Wait(), ctx.Err()); err != nil {
		return applied, fmt.Errorf("stopped after %d confirmed and %d released, and running this again is safe: %w", applied.Confirmed, applied.Released, err)
	}
	return applied, nil
}

// settleUnknown refuses the other states that Resolve takes. The version ties the decision to the state that is read here.
func (s Service) settleUnknown(ctx context.Context, id record.ID, given Resolution) error {
	found, err := s.Engine.Read(ctx, id)
	if err != nil {
		return err
	}
	if found.Record.Version == given.Version && found.Record.State != record.Unknown {
		return conflict("the record is %s, and a statement settles only unknown ones", found.Record.State)
	}
	_, err = s.Resolve(ctx, id, given)
	return err
}

// count notes the result of a decision, and returns it if it is a failure of the store.
func (a *Applied) count(d *statement.Decision, result error) error {
	switch {
	case errors.Is(result, ErrAlreadySaved):
		a.AlreadySaved++
	case isRefusal(result):
		a.Skipped = append(a.Skipped, Skipped{d.ID, result.Error()})
	case result != nil:
		return result
	case d.Outcome == record.OutcomeConfirmed:
		a.Confirmed++
	default:
		a.Released++
	}
	return nil
}
