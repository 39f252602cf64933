// Package verify checks that a request was signed by a sender who holds one of
// the configured secrets or private keys.
package verify

import (
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/caddyidempotency/caddy-idempotency/internal/fields"
	"github.com/caddyidempotency/caddy-idempotency/internal/template"
)

// maxSignatures bounds the RSA operations that an unknown sender can ask for.
const maxSignatures = 32

var (
	errMismatch          = errors.New("the signature does not match the request")
	errTooManySignatures = fmt.Errorf("the request has more than %d signatures", maxSignatures)
	errUnreadableBody    = errors.New("the body could not be read")
)

var wholeBody = template.Part{Text: "body", Placeholder: true}

// Verifier checks signatures of one scheme. It is safe for concurrent use.
type Verifier struct {
	readClaim  func(Request) (claim, error)
	keys       []key
	names      []string
	redelivers bool
}

// Request is what a signature is checked against.
type Request struct {
	Header http.Header
	// Body returns a fresh reader of the whole body on each call. Nil is an empty body.
	Body func() io.Reader
	// Lookup resolves the placeholders that [Verifier.Names] lists.
	Lookup template.Lookup
	Now    time.Time
}

// claim is what a request asserts: that one of these signatures is of this message.
type claim struct {
	message    []template.Part
	signatures [][]byte
}

// Names returns the placeholders that the signed message needs, other than {body}.
func (v *Verifier) Names() []string { return slices.Clone(v.names) }

// Redelivers reports whether the scheme's senders deliver an event again until
// they get a 2xx.
func (v *Verifier) Redelivers() bool { return v.redelivers }

// Verify returns nil if any of the request's signatures was made with any of the
// keys. The error names the cause, and is fit to show to the sender.
func (v *Verifier) Verify(r Request) error {
	c, err := v.readClaim(r)
	if err != nil {
		return err
	}
	if len(c.signatures) > maxSignatures {
		return errTooManySignatures
	}

	hashes := make([]hash.Hash, len(v.keys))
	writers := make([]io.Writer, len(v.keys))
	for i, k := range v.keys {
		hashes[i] = k.newHash()
		writers[i] = hashes[i]
	}
	all := io.MultiWriter(writers...)
	for _, part := range c.message {
		if err := writePart(all, part, r); err != nil {
			return err
		}
	}

	for i, k := range v.keys {
		sum := hashes[i].Sum(nil)
		for _, signature := range c.signatures {
			if k.accepts(sum, signature) {
				return nil
			}
		}
	}
	return errMismatch
}

func writePart(w io.Writer, part template.Part, r Request) error {
	if part == wholeBody {
		if r.Body == nil {
			return nil
		}
		if _, err := io.Copy(w, r.Body()); err != nil {
			return errUnreadableBody // The cause may name a file on this machine.
		}
		return nil
	}
	text := part.Text
	if part.Placeholder {
		var value fields.Value
		if r.Lookup != nil {
			value = r.Lookup(part.Text)
		}
		// Signing nothing in its place would leave whatever is there unsigned.
		if value.Kind != fields.String && value.Text == "" {
			return fmt.Errorf("the signed message needs {%s}, which is missing or cannot be read", part.Text)
		}
		text = value.Text
	}
	_, err := io.WriteString(w, text)
	return err
}
