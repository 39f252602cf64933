package verify

import (
	"crypto"
	"crypto/hmac"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"hash"
	"strings"
)

const (
	webhookSecretPrefix = "whsec_"
	pemStart            = "-----BEGIN"
	minRSABits          = 1024 // crypto/rsa verifies nothing with a smaller key
)

// key is one secret or public key.
type key interface {
	newHash() hash.Hash
	// accepts reports whether signature is right for the message that hashed to sum.
	accepts(sum, signature []byte) bool
}

type hmacKey []byte

func (k hmacKey) newHash() hash.Hash { return hmac.New(sha256.New, k) }

func (hmacKey) accepts(sum, signature []byte) bool { return hmac.Equal(sum, signature) }

type rsaKey struct{ public *rsa.PublicKey }

func (rsaKey) newHash() hash.Hash { return sha256.New() }

func (k rsaKey) accepts(sum, signature []byte) bool {
	return rsa.VerifyPKCS1v15(k.public, crypto.SHA256, sum, signature) == nil
}

func parseKeys(secrets []string, parse func(secret string) (key, error)) ([]key, error) {
	if len(secrets) == 0 {
		return nil, errors.New("no secret: write one or more after the scheme, such as {env.WEBHOOK_SECRET}")
	}
	keys := make([]key, len(secrets))
	for i, secret := range secrets {
		if strings.TrimPrefix(strings.TrimSpace(secret), webhookSecretPrefix) == "" {
			return nil, fmt.Errorf("secret %d is empty: set the variable or fill the file that it names, or remove it", i+1)
		}
		var err error
		if keys[i], err = parse(secret); err != nil {
			return nil, fmt.Errorf("secret %d %w", i+1, err)
		}
	}
	return keys, nil
}

func parseHMACKey(secret string) (key, error) {
	if strings.Contains(secret, pemStart) {
		// Anyone who has the public key could sign with it.
		return nil, errors.New("is a PEM key: write the shared secret, or use " + schemeRSA)
	}
	return hmacKey(secret), nil
}

func parseStandardWebhooksKey(secret string) (key, error) {
	secret = strings.TrimPrefix(strings.TrimSpace(secret), webhookSecretPrefix)
	decoded, err := decodeBase64(secret)
	if err != nil || len(decoded) == 0 || strings.HasPrefix(secret, "whpk_") || strings.HasPrefix(secret, "whsk_") {
		return nil, errors.New("is malformed: write whsec_ and then base64, as the sender shows it")
	}
	return hmacKey(decoded), nil
}

func parseRSAKey(text string) (key, error) {
	block, rest := pem.Decode(unindent(text))
	if block == nil {
		return nil, errors.New("is not PEM: write the sender's public key or certificate, such as {file./etc/sender.pem}")
	}
	if strings.Contains(string(rest), pemStart) {
		// In a chain, the issuers' keys must not be trusted to sign requests.
		return nil, errors.New("has several PEM blocks: write each key, or the sender's own certificate, as one secret")
	}
	public := rsaPublicKey(block)
	if public == nil {
		return nil, errors.New("is not an RSA public key: write a PEM block of type PUBLIC KEY, RSA PUBLIC KEY or CERTIFICATE")
	}
	if public.N.BitLen() < minRSABits {
		return nil, fmt.Errorf("is too short: write an RSA key of at least %d bits", minRSABits)
	}
	return rsaKey{public}, nil
}

// rsaPublicKey returns nil if the block holds anything else.
func rsaPublicKey(block *pem.Block) *rsa.PublicKey {
	if public, err := x509.ParsePKCS1PublicKey(block.Bytes); err == nil {
		return public
	}
	parsed, err := x509.ParsePKIXPublicKey(block.Bytes)
	if err != nil {
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil
		}
		parsed = certificate.PublicKey
	}
	if public, ok := parsed.(*rsa.PublicKey); ok {
		return public
	}
	return nil
}

// unindent repairs PEM that was indented in a Caddyfile, or put on one line
// with \n for an environment variable.
func unindent(text string) []byte {
	var out []byte
	for line := range strings.Lines(strings.ReplaceAll(text, `\n`, "\n")) {
		out = append(append(out, strings.TrimSpace(line)...), '\n')
	}
	return out
}
