package verify

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/caddyidempotency/caddy-idempotency/internal/template"
)

var decoders = map[string]func(string) ([]byte, error){"hex": hex.DecodeString, "base64": decodeBase64}

// customScheme is hmac_sha256 or rsa_sha256, where the config describes the format.
type customScheme struct {
	header, prefix, encoding string
	decode                   func(string) ([]byte, error)
	message                  []template.Part
	names                    []string
}

func (s *customScheme) readClaim(r Request) (claim, error) {
	list, err := listHeader(r.Header, s.header)
	if err != nil {
		return claim{}, err
	}
	signatures := findSignatures(list, s.prefix, s.decode)
	if len(signatures) == 0 {
		return claim{}, fmt.Errorf("the %s header has no signature of the form %s<%s>", s.header, s.prefix, s.encoding)
	}
	return claim{message: s.message, signatures: signatures}, nil
}

// decodeBase64 takes either alphabet, with or without padding.
func decodeBase64(text string) ([]byte, error) {
	text = strings.TrimRight(text, "=")
	if strings.ContainsAny(text, "-_") {
		return base64.RawURLEncoding.DecodeString(text)
	}
	return base64.RawStdEncoding.DecodeString(text)
}
