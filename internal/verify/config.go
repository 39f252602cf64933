package verify

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/caddyidempotency/caddy-idempotency/internal/template"
)

const (
	schemeStandardWebhooks = "standard_webhooks"
	schemeStripe           = "stripe"
	schemeHMAC             = "hmac_sha256"
	schemeRSA              = "rsa_sha256"
)

// Config is a `verify` setting.
type Config struct {
	// Scheme is standard_webhooks, stripe, hmac_sha256 or rsa_sha256.
	Scheme string
	// Secrets are the shared secrets or PEM public keys, with their placeholders
	// resolved. A signature by any one of them passes.
	Secrets []string

	// The rest is for hmac_sha256 and rsa_sha256 only.

	Header   string // carries the signature; required
	Encoding string // hex (the default) or base64
	Prefix   string // stands before each signature, such as sha256=
	Message  string // the template of what is signed; by default {body}
}

// New checks a config. Its errors say what to write, and never hold a secret.
func New(c Config) (*Verifier, error) {
	v := &Verifier{}
	var parseKey func(secret string) (key, error)
	switch c.Scheme {
	case schemeStandardWebhooks:
		v.readClaim, v.redelivers, parseKey = readStandardWebhooksClaim, true, parseStandardWebhooksKey
	case schemeStripe:
		v.readClaim, v.redelivers, parseKey = readStripeClaim, true, parseHMACKey
	case schemeHMAC:
		parseKey = parseHMACKey
	case schemeRSA:
		parseKey = parseRSAKey
	default:
		// Not quoted: if the scheme was left out, this is the secret.
		return nil, fmt.Errorf("unknown scheme: write %s, %s, %s or %s, and then the secrets",
			schemeStandardWebhooks, schemeStripe, schemeHMAC, schemeRSA)
	}

	if v.readClaim == nil {
		scheme, err := newCustomScheme(c)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.Scheme, err)
		}
		v.readClaim, v.names = scheme.readClaim, scheme.names
	} else if option := firstOption(c); option != "" {
		return nil, fmt.Errorf("%s takes no %s: remove it, or use %s for a sender with its own format",
			c.Scheme, option, schemeHMAC)
	}

	var err error
	if v.keys, err = parseKeys(c.Secrets, parseKey); err != nil {
		return nil, fmt.Errorf("%s: %w", c.Scheme, err)
	}
	return v, nil
}

func firstOption(c Config) string {
	switch {
	case c.Header != "":
		return "header"
	case c.Encoding != "":
		return "encoding"
	case c.Prefix != "":
		return "prefix"
	case c.Message != "":
		return "message"
	default:
		return ""
	}
}

func newCustomScheme(c Config) (*customScheme, error) {
	if !httpguts.ValidHeaderFieldName(c.Header) {
		return nil, errors.New("name the header that carries the signature, as in `header X-Signature`")
	}
	s := &customScheme{header: c.Header, prefix: c.Prefix, encoding: cmp.Or(c.Encoding, "hex")}
	if s.decode = decoders[s.encoding]; s.decode == nil {
		return nil, fmt.Errorf("unknown encoding %q: write hex or base64", c.Encoding)
	}

	message := template.Parse(cmp.Or(c.Message, "{body}"))
	if !slices.ContainsFunc(message.Names(), coversBody) {
		return nil, errors.New("the message leaves the body unsigned: " +
			"include {body} or a field such as {body.json.id}, as in `message {header.X-Timestamp}.{body}`")
	}
	s.message = message.Parts()
	s.names = slices.DeleteFunc(message.Names(), func(name string) bool { return name == wholeBody.Text })
	return s, nil
}

func coversBody(name string) bool {
	// {body.query.*} is a field, but not one of the body.
	return name == wholeBody.Text || strings.HasPrefix(name, "body.") && !strings.HasPrefix(name, "body.query.")
}
