package console

import (
	"context"
	"net/http"
	"strings"
)

// settleParam names the record in the address to which the form is posted.
const settleParam = "idempotency_console"

type escortKey struct{}

// Escort takes the console's form past an idempotency handler, which would
// refuse it because a browser cannot send a key. Other requests are unchanged.
//
// The form travels as a GET with no body, and only the console turns it back.
// If it reaches a backend instead, it is a request that needed no key anyway.
func Escort(r *http.Request) *http.Request {
	if r.Method != http.MethodPost || !strings.HasPrefix(r.URL.RawQuery, settleParam+"=") {
		return r
	}
	get := r.Clone(context.WithValue(r.Context(), escortKey{}, r))
	get.Method, get.Body, get.GetBody, get.ContentLength, get.TransferEncoding = http.MethodGet, http.NoBody, nil, 0, nil
	get.Header.Del("Content-Length")
	return get
}

func unescort(r *http.Request) *http.Request {
	if post, escorted := r.Context().Value(escortKey{}).(*http.Request); escorted {
		return post
	}
	return r
}
