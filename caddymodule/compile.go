package caddymodule

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"golang.org/x/net/http/httpguts"

	"github.com/caddyidempotency/caddy-idempotency/internal/gate"
	"github.com/caddyidempotency/caddy-idempotency/internal/identity"
	"github.com/caddyidempotency/caddy-idempotency/internal/template"
)

const (
	day = 24 * time.Hour

	defaultBodyLimit = 10 << 20
	maxRequestLimit  = 16 << 30
	maxResponseLimit = 256 << 20
	maxLabels        = 32
	maxKeyParts      = 8
)

var errNoCredential = errors.New("credential is required, and no header is right for everyone: " +
	"a token that is refreshed between two tries would pay twice, and a header that callers lack would put them all in one scope. " +
	"Write `credential {http.auth.user.id}`, or a header copied by forward_auth, or {tls_client_subject}, " +
	"or plain text for a single caller, or {header.Authorization} only for random API keys that are not rotated between tries")

// compile checks the settings, and fills in the defaults.
func (h *Handler) compile() (gate.Config, error) {
	c := gate.Config{Namespace: h.Namespace, Observe: h.Observe}
	for _, part := range []func(*gate.Config) error{
		h.compileIdentity, h.compileScope, h.compileLimits, h.compileOnUnknown, h.compileLabels,
		h.compileOutcomes, h.compileFingerprint, h.compileVerify, h.compileEcho, h.compileReplies,
	} {
		if err := part(&c); err != nil {
			return c, err
		}
	}
	return c, nil
}

func (h *Handler) compileIdentity(c *gate.Config) (err error) {
	if len(h.Credential) == 0 {
		return errNoCredential
	}
	if h.Namespace == "" {
		return errors.New(`namespace is required, so that two backends never share keys by accident: write "namespace": "default", or a name for each backend`)
	}
	if err := identity.CheckName(h.Namespace); err != nil {
		return fmt.Errorf("namespace: %w", err)
	}
	var credential, key []string
	if c.Credential, credential, err = compileSources(h.Credential); err != nil {
		return fmt.Errorf("credential: %w", err)
	}
	if c.Key, key, err = compileSources(h.Key); err != nil {
		return fmt.Errorf("key: %w", err)
	}

	for _, part := range c.Key {
		for _, name := range part.Names() {
			if header, found := strings.CutPrefix(name, headerPlaceholder); found && strings.ContainsAny(header, "_.") {
				return fmt.Errorf("key: %w", droppedHeader(header))
			}
		}
	}

	c.KeyHeader = http.CanonicalHeaderKey(cmp.Or(h.KeyHeader, "Idempotency-Key"))
	varies := func(t template.Template) bool { return len(t.Names()) > 0 }
	switch {
	case len(h.Key) > 0 && h.KeyHeader != "":
		return errors.New("key and key_header are both set: keep one")
	case len(h.Key) > 0 && !slices.ContainsFunc(c.Key, varies):
		return errors.New("key has no placeholder, so all requests would share one key: write one such as {body.json.transaction_id}")
	case len(h.Key) > maxKeyParts:
		return fmt.Errorf("key has %d parts, and the limit is %d", len(h.Key), maxKeyParts)
	case !httpguts.ValidHeaderFieldName(c.KeyHeader):
		return fmt.Errorf("key_header %q is not a header name: write one such as Idempotency-Key, or use key for a placeholder", h.KeyHeader)
	case strings.ContainsAny(c.KeyHeader, "_."):
		return fmt.Errorf("key_header: %w", droppedHeader(h.KeyHeader))
	case len(h.Key) == 0:
		key = []string{c.KeyHeader}
	}
	c.Scheme = identity.Scheme(credential, key)
	return nil
}

func droppedHeader(name string) error {
	return fmt.Errorf("%q would never arrive, since Caddy drops headers with _ or . in their names: write %s",
		name, strings.NewReplacer("_", "-", ".", "-").Replace(name))
}

func (h *Handler) methods() []string {
	if len(h.Methods) == 0 {
		return []string{http.MethodPost, http.MethodPatch}
	}
	methods := make([]string, len(h.Methods))
	for i, method := range h.Methods {
		methods[i] = strings.ToUpper(method)
	}
	return methods
}

func (h *Handler) compileScope(c *gate.Config) error {
	c.Methods = h.methods()
	for _, method := range c.Methods {
		if !httpguts.ValidHeaderFieldName(method) || method == "*" || method == http.MethodConnect {
			return fmt.Errorf("methods: %q cannot be protected: list methods such as POST PATCH, with spaces between", method)
		}
	}
	mode, err := choice("missing_key", h.MissingKey, "reject", "pass")
	c.PassKeyless = mode == "pass"
	return err
}

func (h *Handler) compileLimits(c *gate.Config) error {
	err := notNegative(map[string]caddy.Duration{
		"timeout": h.Timeout, "wait": h.Wait, "keep_response": h.KeepResponse, "keep_key": h.KeepKey, "resend_max_age": h.ResendMaxAge,
	})
	c.Timeout, c.Wait = orDefault(h.Timeout, 5*time.Minute), time.Duration(h.Wait)
	c.KeepResponse, c.KeepKey = orDefault(h.KeepResponse, 30*day), time.Duration(h.KeepKey)
	c.MaxRequestBody, c.MaxResponseBody = cmp.Or(h.MaxRequestBody, defaultBodyLimit), cmp.Or(h.MaxResponseBody, defaultBodyLimit)
	switch {
	case c.MaxRequestBody < 0 || c.MaxRequestBody > maxRequestLimit:
		return errors.New("max_request_body must be from 1 byte to 16GiB")
	case c.MaxResponseBody < 0 || c.MaxResponseBody > maxResponseLimit:
		return errors.New("max_response_body must be from 1 byte to 256MiB; a larger response still reaches its first caller")
	default:
		return err
	}
}

func (h *Handler) compileOnUnknown(c *gate.Config) error {
	mode, err := choice("on_unknown", h.OnUnknown, "hold", "resend")
	if mode == "resend" {
		c.ResendFor = orDefault(h.ResendMaxAge, day)
	} else if err == nil && h.ResendMaxAge != 0 {
		return errors.New("on_unknown: a maximum age goes only with resend, since a held record never times out")
	}
	return err
}

func (h *Handler) compileLabels(c *gate.Config) error {
	if len(h.Labels) > maxLabels {
		return fmt.Errorf("there are %d labels, and the limit is %d", len(h.Labels), maxLabels)
	}
	for _, name := range slices.Sorted(maps.Keys(h.Labels)) {
		value, _, err := compileText(h.Labels[name])
		if err = cmp.Or(identity.CheckName(name), err); err != nil {
			return fmt.Errorf("label: %w", err)
		}
		c.Labels = append(c.Labels, gate.Label{Name: name, Value: value})
	}
	return nil
}

// choice checks a setting against its allowed values, of which the first is the default.
func choice(setting, value string, allowed ...string) (string, error) {
	chosen := cmp.Or(strings.ToLower(value), allowed[0])
	if !slices.Contains(allowed, chosen) {
		return "", fmt.Errorf("%s is %q: write %s", setting, value, strings.Join(allowed, " or "))
	}
	return chosen, nil
}

func notNegative(durations map[string]caddy.Duration) error {
	for name, duration := range durations {
		if duration < 0 {
			return fmt.Errorf("%s is negative: write a duration such as 30s or 7d", name)
		}
	}
	return nil
}

func orDefault(value caddy.Duration, fallback time.Duration) time.Duration {
	return cmp.Or(time.Duration(value), fallback)
}
