package routecheck

import (
	"net/http"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/caddyauth"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/fileserver"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/intercept"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/rewrite"
)

// responds reports whether a handler never lets a request go on.
func responds(handler caddyhttp.MiddlewareHandler) bool {
	switch handler := handler.(type) {
	case *reverseproxy.Handler:
		return !isForwardAuth(handler)
	case *fileserver.FileServer:
		return !handler.PassThru
	case *caddyhttp.StaticResponse, *caddyhttp.StaticError, *reverseproxy.CopyResponseHandler:
		return true
	default:
		return false
	}
}

// alwaysProxies is false with handle_response, whose routes may pass the request on.
func alwaysProxies(handler caddyhttp.MiddlewareHandler) bool {
	proxy, proxies := handler.(*reverseproxy.Handler)
	return proxies && len(proxy.HandleResponse) == 0
}

// authenticates returns the directive's name if the handler is one that does, or "".
func authenticates(handler caddyhttp.MiddlewareHandler) string {
	switch handler := handler.(type) {
	case *caddyauth.Authentication:
		return "basic_auth"
	case *reverseproxy.Handler:
		if isForwardAuth(handler) {
			return "forward_auth"
		}
	}
	return ""
}

// denies returns the directive and its status if the handler always answers 401 or 403, or aborts. Otherwise it returns "".
func denies(handler caddyhttp.MiddlewareHandler) string {
	var directive, status string
	switch handler := handler.(type) {
	case *caddyhttp.StaticResponse:
		if handler.Abort {
			return "abort"
		}
		directive, status = "respond", handler.StatusCode.String()
	case *caddyhttp.StaticError:
		directive, status = "error", handler.StatusCode.String()
	}
	if status != "401" && status != "403" {
		return ""
	}
	return directive + " " + status
}

// isForwardAuth recognises what the forward_auth directive adapts to: a reverse_proxy
// that rewrites the request, and after some answers passes it to the next handler.
func isForwardAuth(proxy *reverseproxy.Handler) bool {
	return proxy.Rewrite != nil && slices.ContainsFunc(proxy.HandleResponse, func(answer caddyhttp.ResponseHandler) bool {
		return answer.StatusCode == "" && !slices.ContainsFunc(stepsOf(answer.Routes), func(s step) bool { return responds(s.handler) })
	})
}

// resends reports whether a handler may proxy a request after it was answered, as other than a GET.
func resends(handler caddyhttp.MiddlewareHandler) bool {
	outer, intercepts := handler.(*intercept.Intercept)
	return intercepts && slices.ContainsFunc(outer.HandleResponse, func(answer caddyhttp.ResponseHandler) bool {
		for _, s := range stepsOf(answer.Routes) {
			switch handler := s.handler.(type) {
			case *rewrite.Rewrite:
				if toGet(handler) {
					return false
				}
			case *reverseproxy.Handler:
				if !toGet(handler.Rewrite) {
					return true
				}
			}
		}
		return false
	})
}

func toGet(r *rewrite.Rewrite) bool { return r != nil && strings.EqualFold(r.Method, http.MethodGet) }
