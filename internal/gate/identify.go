package gate

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/caddyidempotency/caddy-idempotency/internal/fields"
	"github.com/caddyidempotency/caddy-idempotency/internal/identity"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/template"
)

const maxShownPath = 256

// identify works out the request's id and the claim that it makes.
func (x *exchange) identify() (id record.ID, claim *record.Claim, refused *refusal) {
	// With no field to read, a request with no key is never buffered.
	keyless := len(x.Key) == 0 && len(x.r.Header[x.KeyHeader]) == 0 && !x.requiresKey(x.r.Method)
	if len(x.paths) > 0 && !keyless {
		if refused = x.load(); refused != nil {
			return id, nil, refused
		}
	}
	key, refused := x.key()
	if refused != nil {
		return id, nil, refused
	}
	x.report.Key = identity.Key(key)
	credential, refused := x.credential()
	if refused != nil {
		return id, nil, refused
	}
	x.caller = identity.Caller(x.Namespace, credential)
	if refused = x.load(); refused != nil {
		return id, nil, refused
	}

	id = identity.ID(x.caller, key)
	method, target := x.host.Original()
	content := x.content(target.EscapedPath(), target.RawQuery)
	x.report.Labels = x.labels()
	return id, &record.Claim{
		Request: record.Request{
			Namespace: x.Namespace, Key: x.report.Key, Caller: x.caller, Scheme: x.Scheme,
			Method: clip(method, maxShownPath), Path: clip(content.Path, maxShownPath),
			Fingerprint: identity.Fingerprint(id, &content), Labels: x.report.Labels,
			KeepResponse: x.KeepResponse, KeepKey: x.KeepKey,
		},
		Timeout: x.Timeout, ResendFor: x.ResendFor,
	}, nil
}

func (x *exchange) key() ([]string, *refusal) {
	if len(x.Key) == 0 {
		lines := x.r.Header[x.KeyHeader]
		if len(lines) == 0 {
			return nil, missingKey("the " + x.KeyHeader + " header")
		}
		key, err := identity.HeaderKey(lines)
		if err != nil {
			return nil, invalidKey("the "+x.KeyHeader+" header", err)
		}
		return []string{key}, nil
	}
	parts := make([]string, len(x.Key))
	for i, source := range x.Key {
		var refused *refusal
		if parts[i], refused = x.keyPart(source); refused != nil {
			return nil, refused
		}
	}
	return parts, nil
}

func (x *exchange) keyPart(source template.Template) (part string, refused *refusal) {
	var name string
	for _, piece := range source.Parts() {
		if !piece.Placeholder {
			part += piece.Text
			continue
		}
		name = piece.Text
		value, err := x.keyValue(name)
		switch {
		case err != nil:
		case value.Kind == fields.Absent || value.Kind == fields.Null:
			return "", missingKey(describe(name))
		case value.Kind != fields.String && value.Kind != fields.Number:
			err = errNotScalar
		default:
			err = identity.CheckText(value.Text)
		}
		if err != nil {
			return "", invalidKey(describe(name), err)
		}
		part += value.Text
	}
	if err := identity.CheckText(part); err != nil {
		return "", invalidKey(describe(name), err)
	}
	return part, nil
}

var errNotScalar = errors.New("it is an object, a list or a boolean, not text or a number")

const (
	headerPlaceholder = "http.request.header."
	queryPlaceholder  = "http.request.uri.query."
)

// keyValue reads headers and parameters itself. Caddy would join one that is
// repeated with commas, which makes a new key of it.
func (x *exchange) keyValue(name string) (fields.Value, error) {
	var values []string
	if header, found := strings.CutPrefix(name, headerPlaceholder); found {
		values = x.r.Header.Values(header)
	} else if parameter, found := strings.CutPrefix(name, queryPlaceholder); found {
		values = x.r.URL.Query()[parameter]
	}
	switch {
	case len(values) == 0:
		return x.value(name)
	case slices.Min(values) != slices.Max(values):
		return fields.Value{}, identity.ErrAmbiguous
	default:
		return fields.Value{Kind: fields.String, Text: values[0]}, nil
	}
}

// describe names a placeholder in words that a client can act on.
func describe(placeholder string) string {
	for prefix, form := range map[string]string{
		headerPlaceholder: "the %s header", queryPlaceholder: "the %s parameter", "body.": "the field %s",
	} {
		if name, found := strings.CutPrefix(placeholder, prefix); found {
			return fmt.Sprintf(form, name)
		}
	}
	return "{" + placeholder + "}"
}

// credential keeps each placeholder's value apart, so that no two callers'
// values run together into the same text.
func (x *exchange) credential() ([]string, *refusal) {
	parts := make([]string, 0, len(x.Credential))
	for _, source := range x.Credential {
		for _, piece := range source.Parts() {
			if !piece.Placeholder {
				parts = append(parts, piece.Text)
				continue
			}
			value, err := x.value(piece.Text)
			if err != nil {
				return nil, invalidKey(describe(piece.Text), err)
			}
			if value.Kind == fields.Composite || strings.TrimSpace(value.Text) == "" {
				return nil, &refusal{code: CredentialMissing, detail: "The request does not say who is calling. Authenticate, and send it again."}
			}
			parts = append(parts, value.Text)
		}
	}
	return parts, nil
}

func (x *exchange) labels() (labels []record.Label) {
	for _, label := range x.Labels {
		if value, complete := label.Value.Text(x.lookup); complete && identity.CheckText(value) == nil {
			labels = append(labels, record.Label{Name: label.Name, Value: value})
		}
	}
	return labels
}

func (x *exchange) content(path, query string) identity.Content {
	content := identity.Content{Path: path, Query: query, Body: x.body.sum, AlsoSources: x.AlsoSources}
	for _, source := range x.Also {
		for _, name := range source.Names() {
			content.Also = append(content.Also, x.lookup(name).Text)
		}
	}
	if x.Canonical == nil {
		return content
	}
	if sum, ok := x.document.CanonicalBody(); ok {
		content.CanonicalBody = &sum
	}
	if sum, ok := x.document.CanonicalQuery(); ok {
		content.CanonicalQuery = &sum
	}
	return content
}
