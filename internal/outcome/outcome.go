// Package outcome reads a response as confirmed, rejected, released or unknown.
package outcome

import (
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

// Header wants a header or trailer, with one of the values if any are given.
type Header struct {
	Name   string
	Values []template.Template
}

// Field wants a field of the body, with one of the values if any are given.
type Field struct {
	Path   fields.Path
	Values []template.Template
	// Absent wants a valid document in which the field is missing or null.
	Absent bool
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
			if container, needed := field.container(rule.Outcome); needed {
				paths = append(paths, container)
			}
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

// fit is how well a response meets a condition. A rule fits as well as its worst.
type fit int

const (
	no fit = iota
	// maybe is for an unreadable body, or a wanted value that this request lacks.
	maybe
	yes
)

// Match returns the outcome of the first rule that matches. If a rule cannot
// be decided, the outcome is unknown, and no later rule is tried.
func (r *Rules) Match(answer *response.Response, body *fields.Document, lookup template.Lookup) (record.Outcome, bool) {
	for i := range r.rules {
		switch r.rules[i].fit(answer, body, lookup) {
		case yes:
			return r.rules[i].Outcome, true
		case maybe:
			return record.OutcomeUnknown, true
		}
	}
	return record.OutcomeUnknown, false
}

func (r *Rule) fit(answer *response.Response, body *fields.Document, lookup template.Lookup) fit {
	if len(r.Statuses) > 0 && !slices.Contains(r.Statuses, answer.Status) && !slices.Contains(r.Statuses, answer.Status/100) {
		return no
	}
	worst := yes
	for _, header := range r.Headers {
		best := no
		for _, value := range headerValues(answer, header.Name) {
			best = max(best, oneOf(header.Values, value, lookup))
		}
		worst = min(worst, best)
	}
	for _, field := range r.Fields {
		switch value, err := body.Value(field.Path); {
		case err != nil && mayHoldField(answer, body, field.Path):
			worst = min(worst, maybe)
		case err == nil && field.Absent && value.Text == "absent":
			// Ledgers say so with this very word, and a rule need not quote it.
		case err != nil, field.Absent == isPresent(value):
			return no
		case !field.Absent:
			worst = min(worst, oneOf(field.Values, value.Text, lookup))
		case !field.couldBeIn(body, r.Outcome), answer.Status/100 != 2 && r.hasOnlyAbsences():
			return no
		}
	}
	return worst
}

// hasOnlyAbsences reports whether a rule decides by nothing that an answer has. A gateway's error in JSON would meet it too.
func (r *Rule) hasOnlyAbsences() bool {
	wantsSomething := func(f Field) bool {
		_, needsContainer := f.container(r.Outcome)
		return !f.Absent || needsContainer && f.Path.Source() != fields.XML
	}
	return r.Outcome != record.OutcomeUnknown && len(r.Statuses)+len(r.Headers) == 0 && !slices.ContainsFunc(r.Fields, wantsSomething)
}

// isPresent is false for a null: APIs send "error": null with a success.
func isPresent(value fields.Value) bool {
	return value.Kind != fields.Absent && value.Kind != fields.Null
}

// couldBeIn reports whether the body is the kind of document that holds the field.
// An empty answer or an error page lacks every field, and proves nothing by that.
func (f *Field) couldBeIn(body *fields.Document, result record.Outcome) bool {
	container, needed := f.container(result)
	if !needed {
		return body.ReadAs(f.Path.Source())
	}
	value, err := body.Value(container)
	return err == nil && (value.IsArray() || container.Source() == fields.XML && value.Kind != fields.Absent)
}

// container returns what must be there for the field to count as absent: an XML
// field's root element, and for a release, the array that a JSON field is in.
func (f *Field) container(result record.Outcome) (path fields.Path, needed bool) {
	switch {
	case f.Absent && f.Path.Source() == fields.XML:
		return f.Path.Root(), true
	case f.Absent && result == record.OutcomeReleased:
		return f.Path.Array()
	default:
		return fields.Path{}, false
	}
}

// mayHoldField reports whether a body in which a field cannot be read might hold it
// all the same. An error page from a balancer does not, so its status still counts.
func mayHoldField(answer *response.Response, body *fields.Document, path fields.Path) bool {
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

func oneOf(wanted []template.Template, value string, lookup template.Lookup) fit {
	if len(wanted) == 0 {
		return yes
	}
	best := no
	for _, t := range wanted {
		if text, complete := t.Text(lookup); !complete {
			best = maybe
		} else if text == value {
			return yes
		}
	}
	return best
}
