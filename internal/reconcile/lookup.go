package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/response"
)

// lookUp fills in a finding, and returns the response to store with it, if any.
func (r *reconciler) lookUp(ctx context.Context, ledger *Ledger, unknown *record.Record, finding *record.Finding) ([]byte, error) {
	target, err := renderURL(ledger.URL, unknown)
	if err != nil {
		return nil, err
	}
	if err := r.checkUnshared(ctx, target, unknown.ID); err != nil {
		return nil, err
	}
	found, err := r.fetch(ctx, ledger, target, unknown)
	if err != nil {
		return nil, fmt.Errorf("the look-up failed: %w", err)
	}

	body := ledger.rules.Read(found)
	var matched bool
	if finding.Outcome, matched = ledger.rules.Match(found, body, valuesOf(unknown)); !matched {
		finding.Summary = fmt.Sprintf("the look-up answered %d, which matches no rule", found.Status)
		return nil, nil
	}
	finding.Summary = fmt.Sprintf("the look-up answered %d: %s", found.Status, finding.Outcome)
	for _, name := range ledger.rules.Names() {
		if finding.Outcome == record.OutcomeUnknown && valuesOf(unknown)(name).Text == "" {
			finding.Summary += fmt.Sprintf("; {%s} is empty for this record", name)
		}
	}
	// The answer may be about a record that was claimed while it was fetched.
	if err := r.checkUnshared(ctx, target, unknown.ID); err != nil || finding.Outcome != record.OutcomeConfirmed {
		return nil, err
	}
	answer := ledger.responseFor(unknown, found, body)
	if answer == nil {
		if ledger.Respond != nil {
			finding.Summary += "; no response is kept, since a value for respond is missing"
		}
		return nil, nil
	}
	finding.Answer = record.Answer{Status: answer.Status, Kept: true}
	return answer.Encode(), nil
}

func (r *reconciler) fetch(ctx context.Context, ledger *Ledger, target string, unknown *record.Record) (*response.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	if err != nil {
		return nil, withoutURL(err)
	}
	// A cache on the way must not repeat an old "not found".
	request.Header.Set("Cache-Control", "no-cache")
	for name, source := range ledger.Headers {
		value, complete := source.Text(valuesOf(unknown))
		if !complete {
			return nil, fmt.Errorf("the record has no value for the %s header", name)
		}
		request.Header.Set(name, value)
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)

	answer, err := r.client.Do(request)
	if err != nil {
		return nil, withoutURL(err)
	}
	defer func() { _ = answer.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(answer.Body, MaxBody+1))
	if err != nil {
		return nil, err
	}
	if len(body) > MaxBody {
		return nil, fmt.Errorf("its answer is over the limit of %d bytes", MaxBody)
	}
	return &response.Response{Status: answer.StatusCode, Header: answer.Header, Body: body}, nil
}

// withoutURL keeps the URL, which may hold a secret, out of records and logs.
func withoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}
