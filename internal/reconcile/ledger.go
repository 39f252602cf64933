package reconcile

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/caddyidempotency/caddy-idempotency/internal/fields"
	"github.com/caddyidempotency/caddy-idempotency/internal/outcome"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/response"
	"github.com/caddyidempotency/caddy-idempotency/internal/template"
)

// Config is one namespace's reconcile settings.
type Config struct {
	URL          template.Template
	Headers      map[string]template.Template
	ReleaseAfter time.Duration
	Rules        []outcome.Rule
	// With neither of these, a confirmed record has no response.
	RespondWithLookup bool
	Respond           *Respond
	// Labels names the labels that the records have.
	Labels []string
}

// Respond is the response that a confirmed record gets.
type Respond struct {
	Status      int
	ContentType string
	Body        template.Template
}

// Ledger is a checked [Config].
type Ledger struct {
	Config
	rules *outcome.Rules
	// paths has the field for each {lookup.*} placeholder.
	paths map[string]fields.Path
	// asked has the placeholders of the URL, the headers and the rules.
	asked []string
}

const (
	keyName       = "http.idempotency.key"
	idName        = "http.idempotency.id"
	namespaceName = "http.idempotency.namespace"
	labelPrefix   = "http.idempotency.label."
)

// NewLedger checks that a look-up will have a value for every placeholder.
func NewLedger(config Config) (*Ledger, error) {
	l := &Ledger{Config: config, paths: map[string]fields.Path{}}
	if err := checkURL(l.URL); err != nil {
		return nil, err
	}
	names := l.URL.Names()
	for _, value := range l.Headers {
		names = append(names, value.Names()...)
	}
	l.asked = slices.Clone(names)
	if l.Respond != nil {
		for _, name := range l.Respond.Body.Names() {
			field, inLookup := strings.CutPrefix(name, "lookup.")
			if !inLookup {
				names = append(names, name)
				continue
			}
			path, err := fields.ParsePath(field)
			if err != nil {
				return nil, fmt.Errorf("respond: {%s}: %w", name, err)
			}
			l.paths[name] = path
		}
	}
	l.rules = outcome.NewRules(l.Rules, slices.Collect(maps.Values(l.paths))...)
	l.asked = append(l.asked, l.rules.Names()...)

	for _, name := range append(names, l.rules.Names()...) {
		label, isLabel := strings.CutPrefix(name, labelPrefix)
		switch {
		case isLabel && !slices.Contains(l.Labels, label):
			return nil, fmt.Errorf("{%s} has no value: add `label %s <placeholder>` to the directive", name, label)
		case !isLabel && name != keyName && name != idName && name != namespaceName:
			return nil, fmt.Errorf("{%s} has no value once the request is gone: keep it with `label <name> {%s}`, and write {%s<name>} here",
				name, name, labelPrefix)
		}
	}
	return l, nil
}

// valuesOf looks placeholders up in a record.
func valuesOf(r *record.Record) template.Lookup {
	return func(name string) fields.Value {
		var text string
		switch name {
		case keyName:
			text = r.Key
		case idName:
			text = r.ID.String()
		case namespaceName:
			text = r.Namespace
		default:
			text = r.Label(strings.TrimPrefix(name, labelPrefix))
		}
		if text == "" {
			return fields.Value{}
		}
		return fields.Value{Kind: fields.String, Text: text}
	}
}

// responseFor returns what retries get once a look-up has confirmed, or nil.
func (l *Ledger) responseFor(r *record.Record, found *response.Response, body *fields.Document) *response.Response {
	if l.RespondWithLookup {
		return found
	}
	if l.Respond == nil {
		return nil
	}
	whole := true
	rendered := l.Respond.Body.Render(l.Respond.ContentType, func(name string) fields.Value {
		var value fields.Value
		if path, inLookup := l.paths[name]; !inLookup {
			value = valuesOf(r)(name)
		} else if body != nil {
			value, _ = body.Value(path)
		}
		whole = whole && value.Kind != fields.Absent
		return value
	})
	if !whole {
		return nil // a response with a hole in it would be an invented one
	}
	return &response.Response{Status: l.Respond.Status, Header: http.Header{"Content-Type": {l.Respond.ContentType}}, Body: rendered}
}
