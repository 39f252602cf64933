// Package routecheck reads a server's routes to find what runs behind the
// idempotency handler, and so would be skipped by a replay.
package routecheck

import (
	"errors"
	"fmt"
	"slices"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// Claimer is a handler that may answer a request itself, so that the handlers behind it do not run.
type Claimer interface {
	// ClaimedMethods returns the methods of the requests that it may answer.
	ClaimedMethods() []string
	// DeliverRoutes returns the routes of its inbox, if it has one. The handlers behind it then never run.
	DeliverRoutes() (routes caddyhttp.RouteList, hasInbox bool)
}

// Check fails if a server authenticates behind a [Claimer], or can send a request again
// in front of one, or proxies all its requests there. It may be called while the server is provisioned.
func Check(server *caddyhttp.Server) error {
	w := walker{named: server.NamedRoutes}
	w.walk(server.Routes, nil, 0)
	for i, claim := range w.steps {
		claimer, claims := claim.handler.(Claimer)
		if !claims {
			continue
		}
		if slices.ContainsFunc(w.steps[:i], func(outer step) bool { return resends(outer.handler) && claim.mayFollow(outer) }) {
			return errors.New("intercept runs before idempotency and has a reverse_proxy, which would send a request again with no record: " +
				"move it behind idempotency, as in a handle block, or give that reverse_proxy `method GET`")
		}
		if slices.ContainsFunc(w.steps[:i], func(outer step) bool { return alwaysProxies(outer.handler) && outer.alwaysRunsWith(claim, claim) }) {
			return errors.New("a reverse_proxy before idempotency takes all of its requests, so nothing would be protected: " +
				"in a route block, write idempotency first")
		}
		deliver, hasInbox := claimer.DeliverRoutes()
		if err := checkDeliver(server, deliver); err != nil {
			return err
		}
		for _, narrowed := range claim.cases(claimer.ClaimedMethods()) {
			if err := checkAuthentication(w.steps[i+1:], narrowed, hasInbox); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkDeliver(server *caddyhttp.Server, deliver caddyhttp.RouteList) error {
	w := walker{named: server.NamedRoutes}
	w.walk(deliver, nil, 0)
	if slices.ContainsFunc(w.steps, func(s step) bool { return authenticates(s.handler) == "forward_auth" }) {
		return errors.New("forward_auth inside deliver would run after the event is acknowledged, and its call would count as the delivery: " +
			"put it before idempotency")
	}
	return nil
}

// cases splits a step by the paths that lead to it, since each may be routed its own way.
func (s step) cases(methods []string) (cases []step) {
	narrow := func(paths []string, rewrites int) {
		only := &route{matchers: []matcherSet{{paths: paths, methods: methods}}, rewrites: rewrites}
		cases = append(cases, step{s.handler, append(slices.Clip(s.routes), only)})
	}
	for _, r := range slices.Backward(s.routes) {
		if len(r.matchers) == 1 && len(r.matchers[0].paths) > 0 {
			for _, path := range r.matchers[0].paths {
				narrow([]string{path}, r.rewrites)
			}
			return cases
		}
	}
	narrow(nil, 0)
	return cases
}

// checkAuthentication fails if one of the later steps decides who may make the claimed request.
func checkAuthentication(later []step, claim step, hasInbox bool) error {
	var answered []step
	for _, next := range later {
		shielded := func(answer step) bool { return answer.alwaysRunsWith(claim, next) }
		if !next.mayFollow(claim) || slices.ContainsFunc(answered, shielded) {
			continue
		}
		if name := authenticates(next.handler); name != "" {
			return fmt.Errorf("%[1]s runs behind idempotency, so a replay would skip authentication: "+
				"put idempotency in the same block as %[1]s (in a route block, after it), "+
				"or give idempotency a path or host matcher that leaves those routes out", name)
		}
		if hasInbox && next.dependsOnCaller(claim, nil) {
			return errors.New("a handler behind an inbox depends on a header, or on the client's address or certificate, but an inbox " +
				"acknowledges without running it, so it would keep no one out: put both in a route block, with the check first. " +
				"If it is for other requests, give the inbox a handle block of its own that ends with `respond 404`")
		}
		if name := denies(next.handler); name != "" && next.dependsOnCaller(claim, answered) {
			return fmt.Errorf("`%s` runs behind idempotency and depends on a header or the client's address, so a replay would skip "+
				"that check, and its refusal would be stored for the right caller: put both in a route block, with the check first, "+
				"or give idempotency a path or host matcher that leaves those routes out", name)
		}
		if responds(next.handler) {
			answered = append(answered, next)
		}
	}
	return nil
}

// dependsOnCaller reports whether a header or the client's address decides if a claimed request reaches
// this step: by a condition of its own, or of an earlier answer that may take the request in its place.
func (s step) dependsOnCaller(claim step, answered []step) bool {
	decides := func(r *route) bool { return anyAboutCaller(r.matchers) && !slices.Contains(claim.routes, r) }
	return slices.ContainsFunc(s.routes, decides) || slices.ContainsFunc(answered, func(answer step) bool {
		return slices.ContainsFunc(answer.routes, decides) && !anyDisjoint(answer.routes, s.routes)
	})
}

// anyDisjoint reports whether a route of each list has conditions that no one request meets.
func anyDisjoint(a, b []*route) bool {
	return slices.ContainsFunc(a, func(x *route) bool {
		return slices.ContainsFunc(b, func(y *route) bool { return disjoint(x, y) })
	})
}

// mayFollow reports whether one request could pass through both steps.
func (s step) mayFollow(earlier step) bool {
	for _, before := range earlier.routes {
		if before.Terminal && !slices.Contains(s.routes, before) {
			return false
		}
		for _, after := range s.routes {
			if slices.Contains(earlier.routes, after) {
				continue
			}
			taken := func(rival *route) bool { return implies(before, rival) }
			if before.Group != "" && before.Group == after.Group || disjoint(before, after) || slices.ContainsFunc(after.rivals, taken) {
				return false
			}
		}
	}
	return true
}

// alwaysRunsWith reports whether every request that matches the routes of both a and b
// also reaches this step, or is answered before it.
func (s step) alwaysRunsWith(a, b step) bool {
	known := slices.Concat(a.routes, b.routes)
	fallsThrough := func(rival *route) bool {
		return !rival.answers && !slices.ContainsFunc(known, func(r *route) bool { return disjoint(r, rival) })
	}
	for _, condition := range s.routes {
		if slices.Contains(known, condition) {
			continue
		}
		met := len(condition.matchers) == 0 || slices.ContainsFunc(known, func(r *route) bool { return implies(r, condition) })
		if !met || slices.ContainsFunc(condition.rivals, fallsThrough) {
			return false
		}
	}
	return true
}
