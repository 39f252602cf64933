package verify

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/caddyidempotency/caddy-idempotency/internal/fields"
)

// resigner signs one stored request again.
type resigner struct {
	*requestView
	delivery *Delivery
	// signWith has a key for each signature.
	signWith  []*key
	signedURL string
}

func (s *signatureScheme) sign(d *Delivery, proof Proof, now time.Time) error {
	f := s.formats[0]
	if proof.Format > 0 && proof.Format < len(s.formats) {
		f = s.formats[proof.Format]
	}
	if !f.algorithm.shared() || len(f.keys) == 0 {
		return nil // the config now has only public keys
	}
	target := *d.URL
	d.URL = &target
	r := &Request{
		URL: d.URL, Header: d.Header, Content: d.Body, Now: now,
		Body:   func() io.Reader { return bytes.NewReader(d.Body) },
		Lookup: func(name string) fields.Value { return fields.Value{Kind: fields.String, Text: proof.Values[name]} },
	}
	again := &resigner{requestView: f.read(r), delivery: d, signWith: []*key{keyNamed(f.keys, proof.Secret)}, signedURL: proof.URL}
	for _, name := range proof.OtherSecrets {
		if k := keyNamed(f.keys, name); !slices.Contains(again.signWith, k) {
			again.signWith = append(again.signWith, k)
		}
	}
	again.stored = true

	defer again.mergeAliases()()
	if err := again.renewBodyHash(); err != nil {
		return err
	}
	if f.each == "" {
		return again.signOne()
	}
	return again.signElements()
}

// mergeAliases moves aliased headers to their main names, which win: the inbox
// gives each element of a batch a Webhook-Id of its own. The function that it
// returns copies them back to the names that the sender used.
func (s *resigner) mergeAliases() (restore func()) {
	var usesMain, usesAlias bool
	for name, alias := range s.aliases {
		if headerPrefix+name == s.signature.name {
			usesMain = s.Header.Get(name) != ""
		}
		if value := s.Header.Get(alias); value != "" {
			usesAlias = true
			if s.Header.Get(name) == "" {
				s.Header.Set(name, value)
			}
			s.Header.Del(alias)
		}
	}
	return func() {
		for name, alias := range s.aliases {
			if usesAlias {
				s.Header.Set(alias, s.Header.Get(name))
			}
			if usesAlias && !usesMain && !s.uses(headerPrefix+name) {
				s.Header.Del(name)
			}
		}
	}
}

func (s *resigner) renewBodyHash() error {
	sent := s.sentBodyHash()
	if sent == "" {
		return nil
	}
	sum, err := s.bodySHA256()
	if err != nil || strings.EqualFold(sum, sent) {
		return err
	}
	return s.set(s.bodyHash, sum)
}

func (s *resigner) signElements() error {
	array, err := s.elements()
	if err != nil {
		return err
	}
	changed := false
	for i, element := range array.Elements {
		s.takeElement(element)
		if err := s.signOne(); err != nil {
			return err
		}
		changed = changed || !bytes.Equal(s.element, element)
		array.Elements[i] = s.element
	}
	if changed {
		s.setBody(slices.Concat(array.Before, bytes.Join(array.Elements, []byte(",")), array.After))
	}
	return nil
}

// signOne keeps a signature that still fits. So each element of a batch keeps
// the secret that signed it, and a body is rewritten only if it must be.
func (s *resigner) signOne() error {
	if p := s.format.timestamp; p != nil {
		err := s.setEntry(*p, func(string) bool { return true }, func(old string) string { return formatTimestamp(s.Now, old) })
		if err != nil {
			return err
		}
	}
	filled, err := s.message()
	if err != nil {
		return err
	}
	if signatures, err := s.signatures(); err == nil {
		if names, _ := s.signers(filled, s.signedURL, signatures); names != nil {
			return nil
		}
	}
	var replacements []func(old string) string
	for _, k := range s.signWith {
		signature, err := s.digest(filled, k, s.signedURL)
		if err != nil {
			return err
		}
		replacements = append(replacements, func(old string) string { return s.encoding.encode(signature, old) })
	}
	return s.setEntry(s.signature, func(text string) bool { return s.encoding.decode(text) != nil }, replacements...)
}
