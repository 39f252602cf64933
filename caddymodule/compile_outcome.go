package caddymodule

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"golang.org/x/net/http/httpguts"

	"github.com/caddyidempotency/caddy-idempotency/internal/fields"
	"github.com/caddyidempotency/caddy-idempotency/internal/gate"
	"github.com/caddyidempotency/caddy-idempotency/internal/outcome"
	"github.com/caddyidempotency/caddy-idempotency/internal/reconcile"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/template"
)

func (h *Handler) compileOutcomes(c *gate.Config) error {
	rules, err := compileRules(h.Outcomes)
	if err != nil {
		return err
	}
	c.Rules = outcome.NewRules(rules)
	confirms := func(rule outcome.Rule) bool { return rule.Outcome == record.OutcomeConfirmed }
	if c.Rules.HasFields() && !slices.ContainsFunc(rules, confirms) {
		return errors.New("outcome: once a rule has a field, a 2xx that matches no rule is unknown, so nothing could be confirmed: " +
			"add an `outcome confirmed` rule that says what a success looks like")
	}
	return nil
}

func compileRules(given []OutcomeRule) ([]outcome.Rule, error) {
	rules := make([]outcome.Rule, len(given))
	for i := range given {
		if err := given[i].compile(&rules[i]); err != nil {
			return nil, fmt.Errorf("outcome %s: %w", given[i].Outcome, err)
		}
	}
	return rules, nil
}

func (o *OutcomeRule) compile(rule *outcome.Rule) error {
	rule.Outcome, rule.Statuses = record.Outcome(strings.ToLower(o.Outcome)), o.Status
	if !slices.Contains(record.Outcomes, rule.Outcome) {
		return fmt.Errorf("there is no such outcome: write one of %v", record.Outcomes)
	}
	if len(o.Status)+len(o.Headers)+len(o.Fields) == 0 {
		return errors.New("the rule would match every response: give it a status, a header or a field")
	}
	for _, status := range o.Status {
		if (status < 2 || status > 5) && (status < 200 || status > 599) {
			return fmt.Errorf("%d is not the status of an answer: write a code from 200 to 599, or a class from 2xx to 5xx", status)
		}
	}
	for _, header := range o.Headers {
		if !httpguts.ValidHeaderFieldName(header.Name) {
			return fmt.Errorf("%q is not a header name: write it with no colon", header.Name)
		}
		values, _, err := compileTexts(header.Values)
		if err != nil {
			return err
		}
		rule.Headers = append(rule.Headers, outcome.Header{Name: header.Name, Values: values})
	}
	for _, field := range o.Fields {
		path, err := fields.ParsePath(field.Name)
		if err != nil {
			return err
		} else if path.Source() == fields.Query {
			return fmt.Errorf("a response has no %s: write a json, xml or form field", path)
		}
		values, _, err := compileTexts(field.Values)
		if err != nil {
			return err
		}
		rule.Fields = append(rule.Fields, outcome.Field{Path: path, Values: values})
	}
	return nil
}

func (r *Reconcile) compile(labels map[string]string) (*reconcile.Ledger, error) {
	if r == nil {
		return nil, nil //nolint:nilnil // no reconcile, and nothing wrong
	}
	if err := notNegative(map[string]caddy.Duration{"after": r.After, "release_after": r.ReleaseAfter}); err != nil {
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
