package caddymodule

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyidempotency/caddy-idempotency/internal/engine"
	"github.com/caddyidempotency/caddy-idempotency/internal/gate"
	"github.com/caddyidempotency/caddy-idempotency/internal/reconcile"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/response"
	"github.com/caddyidempotency/caddy-idempotency/internal/routecheck"
	"github.com/caddyidempotency/caddy-idempotency/internal/transmit"
)

func loadApp(ctx caddy.Context) (*App, error) {
	loaded, err := ctx.App(appName)
	if err != nil {
		return nil, err
	}
	return loaded.(*App), nil //nolint:forcetypeassert // the name is registered for this type
}

// enrol makes a handler's namespaces known, and checks what no handler can check alone.
func (a *App) enrol(ctx caddy.Context, server *caddyhttp.Server, h *Handler, ledger *reconcile.Ledger) error {
	if err := a.checkRoutes(server); err != nil {
		return err
	}
	longestTimeout.Store(max(longestTimeout.Load(), int64(h.gate.Timeout)))

	first := a.first[h.Namespace]
	if first == nil {
		a.first[h.Namespace] = h
	} else if err := h.agreesWith(first); err != nil {
		return err
	}
	// The records of a namespace that only previous names are looked up and delivered by this handler too.
	served := []string{h.Namespace}
	a.addIdentity(h.gate.Identity, h.Namespace, false)
	for _, earlier := range h.gate.Previous {
		a.addIdentity(earlier, h.Namespace, true)
		if a.declared[earlier.Namespace] == nil && !slices.Contains(served, earlier.Namespace) {
			served = append(served, earlier.Namespace)
			if err := a.checkOneHeir(h, earlier.Namespace); err != nil {
				return err
			}
		}
	}
	for _, name := range served {
		h.describe(a.config.Namespaces[name])
		if ledger != nil {
			a.ledgers[name], a.config.Namespaces[name].LookupAfter = ledger, orDefault(h.Reconcile.After, time.Minute)
			a.config.Namespaces[name].Sharers = reconcile.Sharers(a.ledgers)
		}
	}
	if err := a.enrolInbox(ctx, server, h, served); err != nil {
		return err
	}
	return a.handlerProvisioned(h)
}

func (h *Handler) agreesWith(first *Handler) error {
	sameIdentity := func(a, b gate.Identity) bool { return a.Namespace == b.Namespace && a.Scheme == b.Scheme }
	if first.gate.Scheme != h.gate.Scheme || !reflect.DeepEqual(first.Reconcile, h.Reconcile) {
		return fmt.Errorf("two handlers share namespace %q but differ in credential, key source or reconcile: "+
			"make those the same, or give each handler a namespace of its own", h.Namespace)
	}
	if (first.Inbox == nil) != (h.Inbox == nil) {
		return errSharedInbox(h.Namespace)
	}
	if !slices.EqualFunc(first.gate.Previous, h.gate.Previous, sameIdentity) || first.UniqueKeys != h.UniqueKeys {
		return fmt.Errorf("two handlers share namespace %q but differ in previous or unique_keys: make those the same", h.Namespace)
	}
	return nil
}

// checkOneHeir refuses to leave open which handler looks up or delivers the records of a namespace that only previous names.
func (a *App) checkOneHeir(h *Handler, earlier string) error {
	for _, name := range a.config.Namespaces[earlier].Successors {
		other := a.first[name]
		if name != h.Namespace && (h.Inbox != nil || other.Inbox != nil || !reflect.DeepEqual(other.Reconcile, h.Reconcile)) {
			return fmt.Errorf("namespaces %q and %q both list namespace %q in previous, so its events and look-ups could go to the wrong backend: "+
				"let one of them keep the name %[3]s, or give both the same reconcile and no inbox", name, h.Namespace, earlier)
		}
	}
	return nil
}

// addIdentity notes an identity of the handler of a namespace.
func (a *App) addIdentity(identity gate.Identity, of string, isEarlier bool) {
	namespace := a.config.Namespaces[identity.Namespace]
	if namespace == nil {
		namespace = &engine.Namespace{Scheme: identity.Scheme, OnlyEarlier: a.declared[identity.Namespace] == nil && isEarlier}
		a.config.Namespaces[identity.Namespace] = namespace
	}
	switch {
	case !isEarlier:
		namespace.Scheme = identity.Scheme
	case identity.Namespace != of && !namespace.OnlyEarlier:
		// Its own handler says how it is identified.
	case identity.Scheme != namespace.Scheme && !slices.Contains(namespace.Earlier, identity.Scheme):
		namespace.Earlier = append(namespace.Earlier, identity.Scheme)
	}
	if identity.Namespace != of && !slices.Contains(namespace.Successors, of) {
		namespace.Successors = append(namespace.Successors, of)
	}
}

// describe tells the engine what operators need to know of a handler's settings.
func (h *Handler) describe(namespace *engine.Namespace) {
	namespace.Observes = namespace.Observes || h.Observe
	for _, relation := range h.gate.Relations {
		namespace.Related = append(namespace.Related, relation.Identities[0].Namespace)
	}
	for _, label := range h.gate.Labels {
		if !slices.Contains(namespace.Labels, label.Name) {
			namespace.Labels = append(namespace.Labels, label.Name)
		}
		if slices.ContainsFunc(label.Value.Names(), transmit.ReadsAnswerHeader) {
			namespace.AnswerLabels = append(namespace.AnswerLabels, label.Name)
		}
	}
	for _, identity := range append([]gate.Identity{h.gate.Identity}, h.gate.Previous...) {
		for _, name := range namesIn(identity.Credential) {
			for _, prefix := range []string{headerPlaceholder, "http.request.uri.query.", "body.query."} {
				if field, found := strings.CutPrefix(name, prefix); found {
					namespace.CredentialFields = append(namespace.CredentialFields, field)
				}
			}
		}
	}
	// Where handlers with different rules share a namespace, only what they agree on is known.
	others := namespace.Judge
	namespace.Judge = func(status int, header http.Header, body []byte) record.Outcome {
		outcome := h.gate.Judge(&response.Response{Status: status, Header: header, Body: body})
		if others != nil && others(status, header, body) != outcome {
			return record.OutcomeUnknown
		}
		return outcome
	}
}

// enrolInbox starts one delivery worker for each namespace, however many servers have the handler.
func (a *App) enrolInbox(ctx caddy.Context, server *caddyhttp.Server, h *Handler, served []string) error {
	if h.Inbox == nil {
		return nil
	}
	ours, _ := json.Marshal(h)
	if theirs, _ := json.Marshal(a.declared[h.Namespace]); !bytes.Equal(ours, theirs) {
		return errSharedInbox(h.Namespace)
	}
	route, err := h.Inbox.provision(ctx, server)
	if err != nil {
		return err
	}
	for _, name := range served {
		if namespace := a.config.Namespaces[name]; !namespace.Inbox {
			namespace.Inbox, namespace.RedeliverFor = true, h.gate.ResendFor
			a.background(func(ctx context.Context, e *engine.Engine) { h.gate.RunInbox(ctx, e, name, route) })
		}
	}
	return nil
}

func errSharedInbox(namespace string) error {
	return fmt.Errorf("two different handlers share namespace %q, and one has an inbox, so it is not clear how an event is to be delivered: "+
		"give each a namespace of its own", namespace)
}

func (a *App) checkRoutes(server *caddyhttp.Server) error {
	if a.checked[server] {
		return nil
	}
	a.checked[server] = true
	for place, h := range routecheck.Places[*Handler](server) {
		a.places[place] = append(a.places[place], h.Namespace)
	}
	return routecheck.Check(server)
}
