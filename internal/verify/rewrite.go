package verify

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/caddyidempotency/caddy-idempotency/internal/fields"
)

// setEntry replaces the first entries that fit, one for each replacement, drops the other ones that do, and
// keeps the rest of the header or field as the sender wrote it.
func (s *resigner) setEntry(p place, fits func(string) bool, replace ...func(old string) string) error {
	value, _ := s.value(p.name)
	list := value.Text
	var out strings.Builder
	copied := -1
	for e := range entries(list, p.prefix) {
		switch {
		case !fits(e.value(list)):
		case len(replace) > 0:
			out.WriteString(list[max(copied, 0):e.valueStart] + replace[0](e.value(list)))
			copied, replace = e.end, replace[1:]
		default:
			out.WriteString(strings.TrimRight(list[copied:max(copied, e.start)], ",; \t"))
			copied = len(list) - len(strings.TrimPrefix(list[e.end:], `"`))
		}
	}
	if copied >= 0 {
		return s.set(p.name, out.String()+list[copied:])
	}
	// The header was not stored, as Authorization never is.
	if list != "" {
		list += ","
	}
	return s.set(p.name, list+spaceAfterWord(p.prefix)+replace[0](""))
}

// set writes a header or a field.
func (s *resigner) set(name, text string) error {
	if header, isHeader := strings.CutPrefix(name, headerPrefix); isHeader {
		s.Header.Set(header, text)
		return nil
	}
	path := s.paths[name]
	value, _ := s.value(name)
	value.Text = text
	_, param, _ := strings.Cut(path.String(), ".")
	switch {
	case strings.HasPrefix(name, itemPrefix):
		member, _ := fields.ParsePath("json." + param) // as valid as the item path
		s.takeElement(fields.Replace(fields.Message{Body: s.element}, map[fields.Path]fields.Value{member: value}))
	case path.Source() == fields.Query:
		s.URL.RawQuery = replaceParam(s.URL.RawQuery, param, text)
		if base, _, hasQuery := strings.Cut(s.signedURL, "?"); hasQuery {
			s.signedURL = base + "?" + s.URL.RawQuery
		}
		s.readFields()
	case path.Source() == fields.Form:
		s.setBody([]byte(replaceParam(string(s.Content), param, text)))
	default:
		s.setBody(fields.Replace(s.fieldsMessage(), map[fields.Path]fields.Value{path: value}))
	}
	if written, _ := s.value(name); written.Text != text {
		return fmt.Errorf("%s cannot be rewritten in this body", place{name: name})
	}
	return nil
}

func (s *resigner) setBody(body []byte) {
	s.Content, s.delivery.Body = body, body
	s.Header.Del("Content-Length")
	s.readFields()
}

// replaceParam changes one value of a form or a query, and keeps the order and escapes of the rest.
func replaceParam(encoded, name, value string) string {
	pairs := strings.Split(encoded, "&")
	for i, pair := range pairs {
		rawName, _, _ := strings.Cut(pair, "=")
		if decoded, _ := url.QueryUnescape(rawName); decoded == name {
			pairs[i] = rawName + "=" + url.QueryEscape(value)
		}
	}
	return strings.Join(pairs, "&")
}
