package caddymodule

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"

	"github.com/caddyidempotency/caddy-idempotency/internal/fields"
	"github.com/caddyidempotency/caddy-idempotency/internal/template"
)

const headerPlaceholder = "http.request.header."

var braces = strings.NewReplacer("{", `\{`, "}", `\}`)

// compileText fills in {env.*} and {file.*}, which are read once, at the load.
// It also returns the text in a normal form, in which equal settings are equal.
func compileText(text string) (template.Template, string, error) {
	var normal strings.Builder
	for _, part := range template.Parse(text).Parts() {
		name := part.Text
		header, isHeader := strings.CutPrefix(name, headerPlaceholder)
		switch {
		case !part.Placeholder:
			normal.WriteString(braces.Replace(part.Text))
		case strings.HasPrefix(name, "env."), strings.HasPrefix(name, "file."):
			value, _ := caddy.NewReplacer().GetString(name)
			if strings.TrimSpace(value) == "" {
				return template.Template{}, "", fmt.Errorf("{%s} is empty or cannot be read: set it before Caddy starts", name)
			}
			normal.WriteString(braces.Replace(value))
		case misspelling(name) != nil:
			return template.Template{}, "", misspelling(name)
		case isHeader:
			normal.WriteString("{" + headerPlaceholder + http.CanonicalHeaderKey(header) + "}")
		default:
			normal.WriteString("{" + name + "}")
		}
	}
	return template.Parse(normal.String()), normal.String(), nil
}

// misspelling says what to write for a placeholder that looks right and never has a value.
func misspelling(name string) error {
	switch first, rest, dotted := strings.Cut(name, "."); {
	case dotted && first == "header":
		return fmt.Errorf("{%s} is not a placeholder here: write {http.request.%s}", name, name)
	case dotted && slices.Contains([]string{"json", "xml", "form", "query"}, first):
		return fmt.Errorf("{%s} is not a placeholder: write {body.%s}", name, name)
	case longForm(name) != "{"+name+"}":
		return fmt.Errorf("{%s} works only in a Caddyfile: write %s", name, longForm(name))
	case strings.HasPrefix(name, "http.request.body."):
		return fmt.Errorf("{%s} is not a placeholder: write one such as {body.json.id}", name)
	case dotted && first == "lookup":
		if _, err := fields.ParseResponsePath(rest); err != nil {
			return fmt.Errorf("{%s}: %w", name, err)
		}
	}
	return nil
}

var shorthands = sync.OnceValue(httpcaddyfile.NewShorthandReplacer)

// longForm returns what the Caddyfile's adapter would make of a placeholder.
func longForm(name string) string {
	segment := caddyfile.Segment{{Text: "{" + name + "}"}}
	shorthands().ApplyToSegment(&segment)
	return segment[0].Text
}

func compileTexts(texts []string) ([]template.Template, []string, error) {
	templates, normal := make([]template.Template, len(texts)), make([]string, len(texts))
	for i, text := range texts {
		var err error
		if templates[i], normal[i], err = compileText(text); err != nil {
			return nil, nil, err
		}
	}
	return templates, normal, nil
}

var lacksBraces = regexp.MustCompile(`^(http|header|body)\.`)

// compileSources is for settings whose values must be the same on every retry.
func compileSources(texts []string) ([]template.Template, []string, error) {
	templates, normal, err := compileTexts(texts)
	for i, t := range templates {
		if strings.TrimSpace(normal[i]) == "" {
			return nil, nil, errors.New("a value is empty: write a placeholder or some text")
		}
		if text := normal[i]; lacksBraces.MatchString(text) {
			return nil, nil, fmt.Errorf("%[1]s is plain text, and so the same for all requests: write {%[1]s}", text)
		}
		for _, name := range t.Names() {
			if strings.HasPrefix(name, "http.response.") || strings.HasPrefix(name, "http.reverse_proxy.") {
				return nil, nil, fmt.Errorf("{%s} has no value until the request is forwarded: use a value from the request", name)
			}
			if changesOnRetry(name) {
				return nil, nil, fmt.Errorf("{%s} is not the same on every retry, so each would run again: use a value that is", name)
			}
		}
	}
	return templates, normal, err
}

func changesOnRetry(name string) bool {
	switch name {
	case "http.request.uuid", "http.request.remote", "http.request.remote.port", "http.request.duration", "http.request.duration_ms",
		"jwt.exp", "jwt.iat", "jwt.nbf":
		return true
	}
	return strings.HasPrefix(name, "time.") || strings.HasPrefix(name, "http.idempotency.")
}

// secret resolves a setting that is read once, and may not be empty.
func secret(text string) (string, error) {
	t, _, err := compileText(text)
	if err != nil {
		return "", err
	}
	var value strings.Builder
	for _, part := range t.Parts() {
		if part.Placeholder {
			// Not named, since it may be a secret that only looks like one.
			return "", errors.New(`only {env.*} and {file.*} placeholders work here: write \{ for a brace that is part of the value`)
		}
		value.WriteString(part.Text)
	}
	if strings.TrimSpace(value.String()) == "" {
		return "", errors.New("it is empty: give a value, or an {env.*} or {file.*} placeholder that has one")
	}
	return value.String(), nil
}

// secrets resolves a list in which any but the first may be an {env.*} that is not
// set. So a config can have a place for the older secret of a rotation at all times.
func secrets(texts []string) ([]string, error) {
	values := make([]string, 0, len(texts))
	for i, text := range texts {
		if i > 0 && isUnsetVariable(text) {
			continue
		}
		value, err := secret(text)
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, nil
}

func isUnsetVariable(text string) bool {
	parts := template.Parse(text).Parts()
	if len(parts) != 1 || !parts[0].Placeholder {
		return false
	}
	variable, isVariable := strings.CutPrefix(parts[0].Text, "env.")
	return isVariable && strings.TrimSpace(os.Getenv(variable)) == ""
}
