package reconcile

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/internal/identity"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/template"
)

// urlOf writes K for the key and L for a label.
func urlOf(path string) template.Template {
	return template.Parse("http://ledger" + strings.NewReplacer("K", "{"+keyName+"}", "L", "{"+labelPrefix+"ref}").Replace(path))
}

func readings(ctx context.Context, t template.Template, target string) (found []string, err error) {
	err = eachReading(ctx, t.Parts(), target, nil, func(values []record.Label) error {
		var texts []string
		for _, value := range values {
			texts = append(texts, value.Value)
		}
		found = append(found, strings.Join(texts, "|"))
		return nil
	})
	return found, err
}

func TestEveryReadingOfAURLIsFound(t *testing.T) {
	for _, c := range []struct {
		template, path string
		want           []string
	}{
		{"/e/K", "/e/a%2Fb%20%C3%A9", []string{"a/b é"}},
		{"/e/K", "/e/a/b", nil},
		{"/e/K", "/other/a", nil},
		{"/e/K", "/e/", nil},
		{"/e/K-L", "/e/a-b-c", []string{"a|b-c", "a-b|c"}},
		{"/e/KL", "/e/a%2Fb", []string{"a|/b", "a/|b"}},
		{"/e/debit-K", "/e/debit-7", []string{"7"}},
		{"/e?k=K&l=L", "/e?k=a%26l%3Db&l=c", []string{"a&l=b|c"}},
	} {
		if got, err := readings(t.Context(), urlOf(c.template), "http://ledger"+c.path); err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%s as %s: got %q, %v, want %q", c.path, c.template, got, err, c.want)
		}
	}
}

func TestReadingEndsWithItsLookup(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := readings(ctx, urlOf("/K-L-K-L/x"), "http://ledger/"+strings.Repeat("-", 40)); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
}

func TestNoURLHasAHoleOrADotSegment(t *testing.T) {
	for _, c := range []struct{ template, key, want string }{
		{"/e/K", "a..b", "http://ledger/e/a..b"},
		{"/e?k=K", "..", "http://ledger/e?k=.."},
		{"/e/K", "..", ""},
		{"/e/.K", ".", ""},
		{"/e/K", `a\..\b`, ""},
		{"/e/K", "..;x", ""},
		{"/e/K/L", "a", ""},
	} {
		got, err := renderURL(urlOf(c.template), &record.Record{Request: record.Request{Key: c.key}})
		if got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%s with %q: got %q, %v", c.template, c.key, got, err)
		}
	}
}

// A reading that is missed would hide a record that shares the URL.
func FuzzARenderedURLReadsBack(f *testing.F) {
	f.Add("a-b", "é /%2F+")
	f.Fuzz(func(t *testing.T, key, label string) {
		r := record.Record{Request: record.Request{Key: key, Labels: []record.Label{{Name: "ref", Value: label}}}}
		target, err := renderURL(urlOf("/K-L"), &r)
		if err != nil || identity.CheckText(key) != nil || identity.CheckText(label) != nil {
			return
		}
		if got, _ := readings(t.Context(), urlOf("/K-L"), target); !slices.Contains(got, key+"|"+label) {
			t.Fatalf("%s reads as %q", target, got)
		}
	})
}
