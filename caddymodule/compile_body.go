package caddymodule

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"mime"
	"slices"
	"strings"

	"github.com/caddyidempotency/caddy-idempotency/internal/fields"
	"github.com/caddyidempotency/caddy-idempotency/internal/gate"
	"github.com/caddyidempotency/caddy-idempotency/internal/template"
	"github.com/caddyidempotency/caddy-idempotency/internal/verify"
)

func parsePaths(setting string, texts []string) ([]fields.Path, error) {
	var paths []fields.Path
	for _, text := range texts {
		path, err := fields.ParsePath(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", setting, err)
		}
		paths = append(paths, path)
	}
	return paths, nil
}

func (h *Handler) compileFingerprint(c *gate.Config) error {
	f := h.Fingerprint
	if f == nil {
		return nil
	}
	mode, modeErr := choice("fingerprint", f.Mode, "bytes", "canonical")
	ignore, ignoreErr := parsePaths("fingerprint: ignore", f.Ignore)
	only, onlyErr := parsePaths("fingerprint: only", f.Only)
	err := cmp.Or(modeErr, ignoreErr, onlyErr)
	switch {
	case err != nil:
		return err
	case mode == "canonical":
		c.Canonical = &fields.Canonical{Ignore: ignore, Only: only}
	case ignore != nil || only != nil:
		return errors.New("fingerprint: ignore and only need a parsed body: write `fingerprint canonical`")
	}
	if c.Also, c.AlsoSources, err = compileSources(f.Also); err != nil {
		return fmt.Errorf("fingerprint: also: %w", err)
	}
	for i, source := range c.Also {
		if len(source.Names()) == 0 {
			return fmt.Errorf("fingerprint: also: %q has no placeholder: write one such as {host} or {header.SOAPAction}", f.Also[i])
		}
	}
	return nil
}

func (h *Handler) compileVerify(c *gate.Config) error {
	v := h.Verify
	if v == nil {
		return nil
	}
	resolved, err := secrets(v.Secrets)
	if err != nil {
		return fmt.Errorf("verify: secret: %w", err)
	}
	_, message, err := compileText(v.Message)
	if err == nil {
		c.Verifier, err = verify.New(verify.Config{
			Scheme: v.Scheme, Secrets: resolved, Header: v.Header, Encoding: v.Encoding, Prefix: v.Prefix, Message: message,
		})
	}
	if err != nil {
		return fmt.Errorf("verify: %w", err)
	}
	return nil
}

func (h *Handler) compileEcho(c *gate.Config) (err error) {
	c.Echo, err = parsePaths("echo", h.Echo)
	for _, path := range c.Echo {
		if path.Source() != fields.JSON {
			return fmt.Errorf("echo: %s is not a JSON field: write one such as json.request_id", path)
		}
	}
	return err
}

func (h *Handler) compileReplies(c *gate.Config) error {
	c.Replies = map[gate.Code]gate.Reply{}
	for name, reply := range h.Replies {
		code := gate.Code(strings.ToUpper(name))
		if _, known := gate.Problems[code]; !known && code != gate.AnyCode {
			return fmt.Errorf("reply: %q is not a code: write * or one of %v", name, slices.Sorted(maps.Keys(gate.Problems)))
		}
		body, err := reply.compile()
		if err != nil {
			return fmt.Errorf("reply %s: %w", name, err)
		}
		c.Replies[code] = gate.Reply{Status: reply.Status, ContentType: reply.ContentType, Body: body}
	}
	return nil
}

func (r *Reply) compile() (template.Template, error) {
	if r.Status < 200 || r.Status > 599 {
		return template.Template{}, fmt.Errorf("the status is %d: write one from 200 to 599", r.Status)
	}
	if media, _, err := mime.ParseMediaType(r.ContentType); err != nil || !strings.Contains(media, "/") {
		return template.Template{}, fmt.Errorf("%q is not a content type: write one such as application/json", r.ContentType)
	}
	body, _, err := compileText(r.Body)
	return body, err
}

// unsignedKeySource names a part of the key that verify does not vouch for, or is "".
func unsignedKeySource(c *gate.Config) string {
	if c.Verifier == nil {
		return ""
	}
	names := []string{headerPlaceholder + c.KeyHeader}
	if len(c.Key) > 0 {
		names = nil
		for _, part := range c.Key {
			names = append(names, part.Names()...)
		}
	}
	for _, name := range names {
		inBody := strings.HasPrefix(name, "body.") && !strings.HasPrefix(name, "body.query.")
		if !inBody && name != headerPlaceholder+"Webhook-Id" && !slices.Contains(c.Verifier.Names(), name) {
			return "{" + name + "}"
		}
	}
	return ""
}
