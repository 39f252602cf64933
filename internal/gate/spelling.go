package gate

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/caddyidempotency/caddy-idempotency/internal/fields"
	"github.com/caddyidempotency/caddy-idempotency/internal/identity"
)

// spelled is the parts of a credential or a key in their usual spelling, which gives the id.
// Format 1 derived ids from the parts as they were sent, so those are kept where they differ.
type spelled struct {
	usual, sent []string
}

func (s *spelled) add(usual, sent string) {
	if sent != usual && s.sent == nil {
		s.sent = append(make([]string, 0, len(s.usual)+1), s.usual...)
	}
	if s.usual = append(s.usual, usual); s.sent != nil {
		s.sent = append(s.sent, sent)
	}
}

func (s spelled) asSent() []string {
	if s.sent == nil {
		return s.usual
	}
	return s.sent
}

const (
	headerPlaceholder = "http.request.header."
	queryPlaceholder  = "http.request.uri.query."
)

// oneValue is value for a credential or a key. It reads headers and parameters itself, and returns
// their lines too: Caddy would join repeated ones with commas, which makes a new caller or key.
func (x *exchange) oneValue(name string) (value fields.Value, lines []string, err error) {
	var text string
	if header, found := strings.CutPrefix(name, headerPlaceholder); found && len(x.r.Header[header]) > 0 {
		lines = x.r.Header[header]
		text, err = identity.HeaderValue(header, lines)
	} else if parameter, found := strings.CutPrefix(name, queryPlaceholder); found {
		if lines, err = queryValues(x.r.URL.RawQuery, parameter); err != nil {
			return fields.Value{}, nil, err
		} else if len(lines) > 0 {
			text = lines[0]
		}
	}
	if len(lines) == 0 {
		value, err = x.value(name)
		return value, nil, err
	}
	return fields.Value{Kind: fields.String, Text: text}, lines, err
}

var errBadParameter = errors.New("it lies beside a semicolon or holds a % that is no escape: write those as %3B and %25")

// queryValues returns a parameter's values, which are all equal. Go drops a pair that it
// cannot read, where the backend may not, and the request must not then pass as one with no key.
func queryValues(query, name string) ([]string, error) {
	all, err := url.ParseQuery(query)
	values := all[name]
	if len(values) > 0 && slices.Min(values) != slices.Max(values) {
		return nil, identity.ErrAmbiguous
	} else if len(values) > 0 || err == nil {
		return values, nil
	}
	for pair := range strings.FieldsFuncSeq(query, func(c rune) bool { return c == '&' || c == ';' }) {
		escaped, _, _ := strings.Cut(pair, "=")
		if found, _ := url.QueryUnescape(escaped); found == name {
			return nil, errBadParameter
		}
	}
	return nil, nil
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
