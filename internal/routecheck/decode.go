package routecheck

import (
	"encoding/json"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// While a server is provisioned, a route holds either its modules or their
// JSON. These give modules for both, without provisioning any. What cannot be
// decoded is left out: Caddy is about to report it.

func handlersOf(r *caddyhttp.Route) []caddyhttp.MiddlewareHandler {
	if r.HandlersRaw == nil {
		return r.Handlers
	}
	var handlers []caddyhttp.MiddlewareHandler
	for _, raw := range r.HandlersRaw {
		var named struct{ Handler string }
		if json.Unmarshal(raw, &named) != nil {
			continue
		}
		if handler, ok := decode("http.handlers."+named.Handler, raw).(caddyhttp.MiddlewareHandler); ok {
			handlers = append(handlers, handler)
		}
	}
	return handlers
}

func matchersOf(r *caddyhttp.Route) []matcherSet { return matcherSets(r.MatcherSets, r.MatcherSetsRaw) }

func matcherSets[Set ~[]any](loaded []Set, raw []caddy.ModuleMap) []matcherSet {
	sets := make([]matcherSet, len(loaded)+len(raw))
	for i, matchers := range loaded {
		for _, matcher := range matchers {
			module, _ := matcher.(caddy.Module)
			sets[i].add(module)
		}
	}
	for i, matchers := range raw {
		for name, value := range matchers {
			sets[len(loaded)+i].add(decode("http.matchers."+name, value))
		}
	}
	return sets
}

func decode(id string, raw json.RawMessage) caddy.Module {
	info, err := caddy.GetModule(id)
	if err != nil {
		return nil
	}
	module := info.New()
	if json.Unmarshal(raw, module) != nil {
		return nil
	}
	return module
}
