package reconcile

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/template"
)

func checkURL(t template.Template) error {
	// The marker is valid in every part of a URL, so it shows where a placeholder stands.
	const marker = "x0placeholder0x"
	var sample strings.Builder
	for _, part := range t.Parts() {
		if part.Placeholder {
			sample.WriteString(marker)
		} else {
			sample.WriteString(part.Text)
		}
	}
	parsed, err := url.Parse(sample.String())
	switch {
	case err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Host == "" || parsed.Fragment != "":
		return errors.New("the URL is not valid: write one like https://ledger.internal/entries/{" + keyName + "}")
	case strings.Contains(parsed.Host+parsed.User.String(), marker):
		return errors.New("a placeholder in the URL's host would let clients choose where look-ups go: move it to the path or the query")
	default:
		return nil
	}
}

// escape leaves only unreserved characters, which are safe in a path and in a query.
func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

func renderURL(t template.Template, r *record.Record) (string, error) {
	var target strings.Builder
	for _, part := range t.Parts() {
		if !part.Placeholder {
			target.WriteString(part.Text)
			continue
		}
		value := valuesOf(r)(part.Text).Text
		if value == "" {
			return "", fmt.Errorf("no look-up is possible: {%s} is empty for this record", part.Text)
		}
		target.WriteString(escape(value))
	}
	parsed, err := url.Parse(target.String())
	if err != nil {
		return "", withoutURL(err)
	}
	// Some servers decode a path before they clean it, so escaping is not enough.
	for segment := range strings.FieldsFuncSeq(parsed.Path, func(c rune) bool { return c == '/' || c == '\\' || c == ';' }) {
		if segment == "." || segment == ".." {
			return "", errors.New("no look-up is possible: the URL would have a dot segment, and lead elsewhere")
		}
	}
	return target.String(), nil
}
