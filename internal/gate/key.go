package gate

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/caddyidempotency/caddy-idempotency/internal/fields"
	"github.com/caddyidempotency/caddy-idempotency/internal/identity"
	"github.com/caddyidempotency/caddy-idempotency/internal/template"
)

// loadForKey reads the body early if the key, the credential or an error's
// reply may be in it. A request that may go without a key, and plainly has
// none, is not buffered.
func (x *exchange) loadForKey() *refusal {
	if len(x.paths) == 0 {
		return nil
	}
	if !x.requiresKey(x.r.Method) && x.lacksKeyOutsideBody() {
		return missingKey("the request")
	}
	refused := x.load()
	if refused != nil && refused.code == RequestTooLarge && len(x.Key) > 0 && !x.listed(x.r.Method) && isUpload(x.r) {
		return missingKey("the request")
	}
	return refused
}

func (x *exchange) lacksKeyOutsideBody() bool {
	if len(x.Key) == 0 {
		return len(x.r.Header[x.KeyHeader]) == 0
	}
	return slices.ContainsFunc(x.Key, func(part template.Template) bool {
		return slices.ContainsFunc(part.Names(), func(name string) bool {
			_, inBody := x.paths[name]
			return !inBody && x.host.Placeholder(name) == ""
		})
	})
}

// isUpload reports whether the request's type is one that has no fields.
func isUpload(r *http.Request) bool {
	media := strings.ToLower(r.Header.Get("Content-Type"))
	return media != "" && !slices.ContainsFunc([]string{"json", "xml", "form", "text/plain"}, func(format string) bool {
		return strings.Contains(media, format)
	})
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

func (x *exchange) keyPart(source template.Template) (string, *refusal) {
	var name string
	pieces := make([]string, 0, 4)
	for _, piece := range source.Parts() {
		text := piece.Text
		if piece.Placeholder {
			var refused *refusal
			name = piece.Text
			if text, refused = x.keyPiece(name); refused != nil {
				return "", refused
			}
		}
		pieces = append(pieces, text)
	}
	if err := identity.CheckText(strings.Join(pieces, "")); err != nil {
		return "", invalidKey(describe(name), err)
	}
	return strings.Join(pieces, identity.Seam), nil
}

var errNotScalar = errors.New("it is an object, a list or a boolean, not text or a number")

func (x *exchange) keyPiece(name string) (string, *refusal) {
	value, err := x.keyValue(name)
	path, inBody := x.paths[name]
	switch {
	case err != nil && inBody && !x.listed(x.r.Method) && path.Source() != fields.Query && !x.document.ReadAs(path.Source()):
		return "", missingKey(describe(name)) // a PUT of a picture is no broken JSON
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
	return value.Text, nil
}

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
