package transmit

import (
	"slices"
	"strings"

	"github.com/caddyidempotency/caddy-idempotency/internal/fields"
	"github.com/caddyidempotency/caddy-idempotency/internal/identity"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
)

// Placeholders with these prefixes have no value until the request is forwarded.
const (
	responseHeader = "http.response.header."
	reverseProxy   = "http.reverse_proxy."
	intercept      = "http.intercept."
)

// ReadsAnswerHeader reports whether a placeholder is a header of the backend's answer.
func ReadsAnswerHeader(name string) bool {
	return strings.HasPrefix(name, responseHeader) || strings.HasPrefix(name, reverseProxy+"header.") || strings.HasPrefix(name, intercept+"header.")
}

// responseLabels returns the labels that read the answer, or what a handler noted of it.
// They are stored even if the answer's body is lost, since a look-up may need them then.
func (c *Call) responseLabels() (labels []record.Label) {
	for _, label := range c.Labels {
		readsResponse := false
		value, complete := label.Value.Text(func(name string) fields.Value {
			header, isHeader := strings.CutPrefix(name, responseHeader)
			readsResponse = readsResponse || isHeader || strings.HasPrefix(name, reverseProxy) || strings.HasPrefix(name, intercept)
			if !isHeader {
				return c.Lookup(name)
			}
			values := slices.Concat(c.capture.answer.Header.Values(header), c.capture.answer.Trailer.Values(header))
			return fields.Value{Kind: fields.String, Text: strings.Join(values, ",")}
		})
		if readsResponse && complete && identity.CheckText(value) == nil {
			labels = append(labels, record.Label{Name: label.Name, Value: value})
		}
	}
	return labels
}
