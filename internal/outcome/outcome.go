// Package outcome reads a response as confirmed, rejected, released or unknown.
package outcome

import (
	"net/http"
	"slices"
	"strings"

	"github.com/caddyidempotency/caddy-idempotency/internal/fields"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/response"
	"github.com/caddyidempotency/caddy-idempotency/internal/template"
)

// Rule gives an outcome to the responses that meet all of its conditions.
type Rule struct {
	Outcome record.Outcome
	// Statuses holds codes, and classes as one digit. Empty matches any.
	Statuses []int
	Headers  []Header
	Fields   []Field
}

// Header wants a header, with one of the values if any are given.
type Header struct {
	Name   string
	Values []template.Template
}

// Field wants a field of the body, with one of the values if any are given.
type Field struct {
	Path   fields.Path
	Values []template.Template
}

// Rules is an ordered list of rules.
type Rules struct {
	rules     []Rule
	plan      *fields.Plan
	hasFields bool
}

// NewRules compiles rules. Read also finds the extra fields, in the same pass.
func NewRules(rules []Rule, extra ...fields.Path) *Rules {
	var paths []fields.Path
	for _, rule := range rules {
		for _, field := range rule.Fields {
			paths = append(paths, field.Path)
		}
	}
	return &Rules{rules: rules, hasFields: len(paths) > 0, plan: fields.NewPlan(append(paths, extra...), nil)}
}

// Names returns the placeholders that the rules' values use.
func (r *Rules) Names() (names []string) {
	for _, rule := range r.rules {
		var values []template.Template
		for _, header := range rule.Headers {
			values = append(values, header.Values...)
		}
		for _, field := range rule.Fields {
			values = append(values, field.Values...)
		}
		for _, value := range values {
			names = append(names, value.Names()...)
		}
	}
	return names
}

// HasFields reports whether any rule reads the body.
func (r *Rules) HasFields() bool { return r.hasFields }

// Read parses a response's body, if anything is wanted from it.
func (r *Rules) Read(answer *response.Response) *fields.Document {
	if !r.plan.NeedsBody() {
		return nil
	}
	return r.plan.Read(fields.Message{ContentType: answer.Header.Get("Content-Type"), Body: answer.Body})
}

// Match returns the outcome of the first rule that matches. If a rule cannot
// be decided because the body is unreadable, no later rule speaks in its place.
func (r *Rules) Match(answer *response.Response, body *fields.Document, lookup template.Lookup) (record.Outcome, bool) {
	for i := range r.rules {
		rule := &r.rules[i]
		if !rule.matchesHead(answer, lookup) {
			continue
		}
		switch matched, decided := rule.matchesBody(answer, body, lookup); {
		case !decided:
			return record.OutcomeUnknown, true
		case matched:
			return rule.Outcome, true
		}
	}
	return record.OutcomeUnknown, false
}

func (r *Rule) matchesHead(answer *response.Response, lookup template.Lookup) bool {
	if len(r.Statuses) > 0 && !slices.Contains(r.Statuses, answer.Status) && !slices.Contains(r.Statuses, answer.Status/100) {
		return false
	}
	for _, header := range r.Headers {
		wanted := func(value string) bool { return oneOf(header.Values, strings.TrimSpace(value), lookup) }
		if !slices.ContainsFunc(answer.Header.Values(header.Name), wanted) {
			return false
		}
	}
	return true
}

func (r *Rule) matchesBody(answer *response.Response, body *fields.Document, lookup template.Lookup) (matched, decided bool) {
	for _, field := range r.Fields {
		value, err := body.Value(field.Path)
		if err != nil {
			return false, !mayHide(answer, body, field.Path)
		}
		// A null is no evidence: APIs send "error": null with a success.
		if value.Kind == fields.Absent || value.Kind == fields.Null || !oneOf(field.Values, value.Text, lookup) {
			return false, true
		}
	}
	return true, true
}

// mayHide reports whether a body in which a field cannot be read might hold it
// all the same. An error page from a balancer does not, so its status still counts.
func mayHide(answer *response.Response, body *fields.Document, path fields.Path) bool {
	switch {
	case body.IsPlainText():
		return false
	case answer.Status/100 == 2:
		return true
	case path.Source() == fields.XML && strings.HasPrefix(strings.ToLower(answer.Header.Get("Content-Type")), "text/html"):
		return false
	default:
		return body.ReadAs(path.Source())
	}
}

func oneOf(wanted []template.Template, value string, lookup template.Lookup) bool {
	return len(wanted) == 0 || slices.ContainsFunc(wanted, func(t template.Template) bool {
		text, complete := t.Text(lookup)
		return complete && text == value
	})
}

// Default is the outcome of a status that no rule matched. With redelivers,
// the sender tries again until it gets a 2xx, so no other answer is final.
func (r *Rules) Default(status int, redelivers bool) record.Outcome {
	switch status {
	case http.StatusTemporaryRedirect, http.StatusPermanentRedirect,
		http.StatusUnauthorized, http.StatusTooEarly, http.StatusTooManyRequests:
		return record.OutcomeReleased
	case http.StatusRequestTimeout:
		return record.OutcomeUnknown
	}
	switch class := status / 100; {
	case class == 2 && !r.hasFields, class == 3 && !redelivers:
		return record.OutcomeConfirmed
	case class == 4 && !redelivers:
		return record.OutcomeRejected
	default:
		return record.OutcomeUnknown
	}
}
