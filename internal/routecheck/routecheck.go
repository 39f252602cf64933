// Package routecheck reads a server's routes to find what runs behind the
// idempotency handler, and so would be skipped by a replay.
package routecheck

import (
	"slices"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/caddyauth"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/fileserver"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/rewrite"
)

// Claimer is a handler that may answer in place of those behind it.
type Claimer interface {
	// ClaimedMethods returns the methods for which it may.
	ClaimedMethods() []string
}

// step is a handler, with the routes that lead to it, outermost first.
type step struct {
	handler caddyhttp.MiddlewareHandler
	routes  []*route
}

type route struct {
	caddyhttp.Route
	matchers []matcherSet
	// rewrites tells apart the routes that may see different paths.
	rewrites int
}

// AuthenticationBehind returns the name of a directive that authenticates
// behind a [Claimer], or "". It may be called while the server is provisioned.
func AuthenticationBehind(server *caddyhttp.Server) string {
	w := walker{named: server.NamedRoutes}
	w.walk(server.Routes, nil, 0)
	for i, claim := range w.steps {
		claimer, claims := claim.handler.(Claimer)
		if !claims {
			continue
		}
		methods := &route{matchers: []matcherSet{{methods: claimer.ClaimedMethods()}}}
		claim.routes = append(slices.Clip(claim.routes), methods)
		if name := authenticationAmong(w.steps[i+1:], claim); name != "" {
			return name
		}
	}
	return ""
}

func authenticationAmong(later []step, claim step) string {
	var answered []step
	for _, next := range later {
		shielded := func(answer step) bool { return answer.alwaysRunsWith(claim, next) }
		if !next.mayFollow(claim) || slices.ContainsFunc(answered, shielded) {
			continue
		}
		switch handler := next.handler.(type) {
		case *caddyauth.Authentication:
			return "basic_auth"
		case *reverseproxy.Handler:
			if isForwardAuth(handler) {
				return "forward_auth"
			}
		}
		if responds(next.handler) {
			answered = append(answered, next)
		}
	}
	return ""
}

// mayFollow reports whether one request could pass through both steps.
func (s step) mayFollow(earlier step) bool {
	for _, before := range earlier.routes {
		if before.Terminal && !slices.Contains(s.routes, before) {
			return false
		}
		for _, after := range s.routes {
			if before != after && (before.Group != "" && before.Group == after.Group || disjoint(before, after)) {
				return false
			}
		}
	}
	return true
}

// alwaysRunsWith reports whether a request that meets the conditions of both others meets this step's.
func (s step) alwaysRunsWith(a, b step) bool {
	known := slices.Concat(a.routes, b.routes)
	for _, condition := range s.routes {
		if len(condition.matchers) > 0 && !slices.ContainsFunc(known, func(r *route) bool { return r == condition || implies(r, condition) }) {
			return false
		}
	}
	return true
}

func responds(handler caddyhttp.MiddlewareHandler) bool {
	switch handler.(type) {
	case *reverseproxy.Handler, *caddyhttp.StaticResponse, *caddyhttp.StaticError, *fileserver.FileServer, *reverseproxy.CopyResponseHandler:
		return true
	default:
		return false
	}
}

// isForwardAuth knows that directive's JSON: a proxy that asks elsewhere, and
// for some answers lets the request go on.
func isForwardAuth(proxy *reverseproxy.Handler) bool {
	return proxy.Rewrite != nil && slices.ContainsFunc(proxy.HandleResponse, func(answer caddyhttp.ResponseHandler) bool {
		var w walker
		w.walk(answer.Routes, nil, 0)
		return answer.StatusCode == "" && !slices.ContainsFunc(w.steps, func(s step) bool { return responds(s.handler) })
	})
}

// walker lists handlers in the order in which they would run.
type walker struct {
	named    map[string]*caddyhttp.Route
	invoking []string
	steps    []step
	rewrites int
}

func (w *walker) walk(routes caddyhttp.RouteList, outer []*route, rewrites int) {
	for _, source := range routes {
		chain := append(slices.Clip(outer), &route{source, matchersOf(&source), rewrites})
		for _, handler := range handlersOf(&source) {
			switch handler := handler.(type) {
			case *rewrite.Rewrite:
				w.rewrites++
				rewrites = w.rewrites
				w.steps = append(w.steps, step{handler, chain})
			case *caddyhttp.Subroute:
				w.walk(handler.Routes, chain, rewrites)
			case *caddyhttp.Invoke:
				if named := w.named[handler.Name]; named != nil && !slices.Contains(w.invoking, handler.Name) {
					w.invoking = append(w.invoking, handler.Name)
					w.walk(caddyhttp.RouteList{*named}, chain, rewrites)
					w.invoking = w.invoking[:len(w.invoking)-1]
				}
			default:
				w.steps = append(w.steps, step{handler, chain})
			}
		}
	}
}
