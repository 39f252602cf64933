package caddymodule

import (
	"testing"

	"github.com/caddyserver/caddy/v2"
)

// Otherwise all callers whose certificates have no e-mail address would be one.
func TestAnEmptyListIsAnEmptyPlaceholder(t *testing.T) {
	h := host{replacer: caddy.NewReplacer()}
	h.replacer.Set("none", []string(nil))
	h.replacer.Set("one", []string{"a@example.com"})
	if none, one := h.Placeholder("none"), h.Placeholder("one"); none != "" || one == "" {
		t.Errorf("got %q and %q", none, one)
	}
}
