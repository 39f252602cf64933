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
)

const (
	day = 24 * time.Hour

	defaultBodyLimit = 10 << 20
	maxRequestLimit  = 16 << 30
	maxResponseLimit = 256 << 20
	maxLabels        = 32
)

// compile checks the settings, and fills in the defaults.
func (h *Handler) compile() (gate.Config, error) {
	c := gate.Config{Observe: h.Observe, Quota: h.Quota}
	for _, part := range []func(*gate.Config) error{
		h.compileIdentity, h.compileScope, h.compileLimits, h.compileOnUnknown, h.compileLabels,
		h.compileOutcomes, h.compileFingerprint, h.compileVerify, h.compileEcho, h.compileReplies, h.compileInbox,
	} {
		if err := part(&c); err != nil {
			return c, err
		}
	}
	return c, nil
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

// ClaimedMethods returns the methods whose requests the handler may answer itself.
func (h *Handler) ClaimedMethods() []string {
	methods := append(h.methods(), http.MethodPut, http.MethodDelete)
	if h.StatusPath != "" || len(h.Methods) == 0 && h.keyIsInQuery() {
		methods = append(methods, http.MethodGet)
	}
	return methods
}

func (h *Handler) compileScope(c *gate.Config) error {
	c.Methods, c.KeyInQuery = h.methods(), len(h.Methods) == 0 && h.keyIsInQuery()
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
	if h.Wait != nil {
		c.Wait = time.Duration(*h.Wait)
	} else if h.Inbox != nil && h.Inbox.AckBackend {
		c.Wait = 10 * time.Second
	}
	err := checkDurations(map[string]caddy.Duration{
		"timeout": h.Timeout, "wait": caddy.Duration(c.Wait), "keep_response": h.KeepResponse.For, "keep_key": h.KeepKey, "resend_max_age": h.ResendMaxAge,
	})
	c.Timeout, c.KeepKey = orDefault(h.Timeout, 5*time.Minute), time.Duration(h.KeepKey)
	if !h.KeepResponse.Off {
		c.KeepResponse = orDefault(h.KeepResponse.For, 30*day)
	}
	c.MaxRequestBody, c.MaxResponseBody = cmp.Or(h.MaxRequestBody, defaultBodyLimit), cmp.Or(h.MaxResponseBody, defaultBodyLimit)
	switch {
	case c.Quota < 0:
		return errors.New("quota must be a positive number of bytes")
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

func checkDurations(durations map[string]caddy.Duration) error {
	for name, duration := range durations {
		if duration < 0 {
			return fmt.Errorf("%s is negative: write a duration such as 30s or 7d", name)
		} else if short := time.Duration(duration); short < time.Second && short%time.Millisecond != 0 {
			// A keep_key that was meant in seconds would let every retry run again.
			return fmt.Errorf(`%s is only %v, as a number in JSON counts nanoseconds: write a duration such as "30s" or "7d"`, name, short)
		}
	}
	return nil
}

func orDefault(value caddy.Duration, fallback time.Duration) time.Duration {
	return cmp.Or(time.Duration(value), fallback)
}
