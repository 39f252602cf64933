package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"

	"github.com/caddyidempotency/caddy-idempotency/internal/lease"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/response"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
)

// lookup is how a look-up ended.
type lookup struct {
	// endpoint says whether the ledger's endpoint works, whatever it said of this record.
	endpoint lease.Outcome
	// response is to be stored with the finding.
	response []byte
	err      error
}

// lookUp fills in a finding.
func (r *reconciler) lookUp(ctx context.Context, ledger *Ledger, unknown *record.Record, finding *record.Finding) lookup {
	target, err := renderURL(ledger.URL, unknown)
	if err == nil {
		err = r.checkUnshared(ctx, target, unknown.ID, store.Query{})
	}
	var request *http.Request
	if err == nil {
		request, err = newRequest(ctx, ledger, target, unknown)
	}
	if err != nil {
		return lookup{endpoint: lease.Skipped, err: err}
	}
	found, err := r.fetch(request)
	if err != nil {
		return lookup{endpoint: lease.Failed, err: fmt.Errorf("the look-up failed: %w", err)}
	}

	end := lookup{endpoint: lease.Done, response: ledger.judge(unknown, found, finding)}
	switch {
	case finding.Outcome == record.OutcomeUnknown:
		if found.Status >= http.StatusInternalServerError || found.Status == http.StatusTooManyRequests {
			end.endpoint = lease.Failed
		}
	case finding.Outcome != record.OutcomeConfirmed && r.asksOfOneTry(ledger, unknown):
		finding.Outcome = record.OutcomeUnknown
		finding.Summary += "; set aside, since its label is from one answer, and the request was sent more than once"
	default:
		// The answer may be about a record that was claimed while it was fetched.
		end.err = r.checkUnshared(ctx, target, unknown.ID, store.Query{})
	}
	return end
}

// asksOfOneTry reports whether a look-up names only one of a record's transmissions. Another may have run.
func (r *reconciler) asksOfOneTry(ledger *Ledger, unknown *record.Record) bool {
	return unknown.Resends > 0 && slices.ContainsFunc(r.Namespaces[unknown.Namespace].AnswerLabels, func(label string) bool {
		return slices.Contains(ledger.asked, labelPrefix+label)
	})
}

// judge reads a look-up's answer into a finding, and returns the response to store with it, if any.
func (l *Ledger) judge(unknown *record.Record, found *response.Response, finding *record.Finding) []byte {
	body := l.rules.Read(found)
	var matched bool
	if finding.Outcome, matched = l.rules.Match(found, body, valuesOf(unknown)); !matched {
		finding.Summary = fmt.Sprintf("the look-up answered %d, which matches no rule", found.Status)
		return nil
	}
	finding.Summary = fmt.Sprintf("the look-up answered %d: %s", found.Status, finding.Outcome)
	for _, name := range l.rules.Names() {
		if finding.Outcome == record.OutcomeUnknown && valuesOf(unknown)(name).Text == "" {
			finding.Summary += fmt.Sprintf("; {%s} is empty for this record", name)
		}
	}
	if finding.Outcome != record.OutcomeConfirmed {
		return nil
	}
	answer := l.responseFor(unknown, found, body)
	if answer == nil {
		if l.Respond != nil {
			finding.Summary += "; no response is kept, since a value for respond is missing"
		}
		return nil
	}
	finding.Answer = record.Answer{Status: answer.Status, Kept: true}
	return answer.Encode()
}

func newRequest(ctx context.Context, ledger *Ledger, target string, unknown *record.Record) (*http.Request, error) {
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
	return request, nil
}

func (r *reconciler) fetch(request *http.Request) (*response.Response, error) {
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
