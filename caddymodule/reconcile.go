package caddymodule

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"golang.org/x/net/http/httpguts"

	"github.com/caddyidempotency/caddy-idempotency/internal/outcome"
	"github.com/caddyidempotency/caddy-idempotency/internal/reconcile"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/template"
)

// Reconcile looks unknown records up in the background.
type Reconcile struct {
	// What to GET. It may hold {http.idempotency.key} and
	// {http.idempotency.label.<name>}, which are escaped.
	URL string `json:"url"`

	// Headers for the look-up.
	Headers map[string]string `json:"headers,omitempty"`

	// How long a record is unknown before its first look-up. Default: 1m.
	After caddy.Duration `json:"after,omitempty"`

	// How long a record is unknown before a look-up may release it. Make it
	// longer than the backend can take over a request. Default: 15m.
	ReleaseAfter caddy.Duration `json:"release_after,omitempty"`

	// What the look-up's answer means. There are no defaults.
	Outcomes []OutcomeRule `json:"outcomes,omitempty"`

	// Once a record is confirmed, give retries the look-up's own response.
	RespondWithLookup bool `json:"respond_with_lookup,omitempty"`

	// Or give them this, in which {lookup.<field>} reads the look-up's body.
	Respond *Reply `json:"respond,omitempty"`
}

func (h *Handler) parseReconcile(d *caddyfile.Dispenser, args []string) error {
	r := &Reconcile{URL: args[0]}
	h.Reconcile = r
	return parseBlock(d, "reconcile", map[string]setting{
		"header":        pairs("<name> <value>", &r.Headers),
		"after":         duration(&r.After),
		"release_after": duration(&r.ReleaseAfter),
		"outcome":       outcomeRules(&r.Outcomes),
		"respond":       {usage: "lookup` or `respond <status> <content type> <body>", least: 1, most: 3, parse: r.parseRespond},
	})
}

func (r *Reconcile) parseRespond(_ *caddyfile.Dispenser, args []string) error {
	if r.RespondWithLookup = len(args) == 1 && args[0] == "lookup"; r.RespondWithLookup {
		return nil
	}
	if len(args) != 3 {
		return badValue(args[0], "is not enough: write `respond lookup` or `respond <status> <content type> <body>`")
	}
	reply, err := parseReplyArgs(args)
	r.Respond = &reply
	return err
}

func (r *Reconcile) compile(labels map[string]string) (*reconcile.Ledger, error) {
	if r == nil {
		return nil, nil //nolint:nilnil // no reconcile, and nothing wrong
	}
	if err := checkDurations(map[string]caddy.Duration{"after": r.After, "release_after": r.ReleaseAfter}); err != nil {
		return nil, err
	}
	config := reconcile.Config{
		Headers: map[string]template.Template{}, ReleaseAfter: orDefault(r.ReleaseAfter, 15*time.Minute),
		RespondWithLookup: r.RespondWithLookup, Labels: slices.Collect(maps.Keys(labels)),
	}
	var err error
	if config.URL, _, err = compileText(r.URL); err != nil {
		return nil, err
	}
	for name, value := range r.Headers {
		if !httpguts.ValidHeaderFieldName(name) {
			return nil, fmt.Errorf("%q is not a header name: write it with no colon", name)
		}
		if config.Headers[name], _, err = compileText(value); err != nil {
			return nil, fmt.Errorf("header %s: %w", name, err)
		}
	}
	if config.Rules, err = r.compileRules(); err != nil {
		return nil, err
	}
	if r.Respond != nil {
		if r.RespondWithLookup {
			return nil, errors.New("respond is given both as lookup and as a template: keep one")
		}
		config.Respond = &reconcile.Respond{Status: r.Respond.Status, ContentType: r.Respond.ContentType}
		if config.Respond.Body, err = r.Respond.compile(); err != nil {
			return nil, fmt.Errorf("respond: %w", err)
		}
	}
	return reconcile.NewLedger(config)
}

func (r *Reconcile) compileRules() ([]outcome.Rule, error) {
	if len(r.Outcomes) == 0 {
		return nil, errors.New("there is no outcome rule, and a look-up has no defaults: add one such as `outcome confirmed 200`")
	}
	rules, err := compileRules(r.Outcomes)
	for _, rule := range rules {
		if rule.Outcome == record.OutcomeReleased && len(rule.Headers)+len(rule.Fields) == 0 {
			return nil, errors.New("outcome released has only a status, but a 404 may come from something in between, " +
				"and a release lets the request run again: add a header or field line that only the ledger's own answer matches")
		}
	}
	return rules, err
}
