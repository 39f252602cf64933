package gate

import (
	"errors"
	"slices"
	"strings"

	"github.com/caddyidempotency/caddy-idempotency/internal/fields"
	"github.com/caddyidempotency/caddy-idempotency/internal/identity"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/verify"
)

var noCredential = &refusal{code: CredentialMissing, detail: "The request does not say who is calling. Authenticate, and send it again."}

// credential keeps each placeholder's value apart, so that no two callers'
// values run together into the same text.
func (x *exchange) credential(source *Identity) (parts spelled, refused *refusal) {
	for _, template := range source.Credential {
		for _, piece := range template.Parts() {
			if !piece.Placeholder {
				parts.add(piece.Text, piece.Text)
				continue
			}
			value, lines, err := x.oneValue(piece.Text)
			switch {
			case errors.Is(err, identity.ErrAmbiguous):
				return spelled{}, &refusal{code: CredentialInvalid, detail: "Cannot tell who is calling, since " +
					describe(piece.Text) + " is sent with two different values. Send one, and the request again."}
			case err != nil:
				return spelled{}, invalidKey(describe(piece.Text), err)
			case value.Kind == fields.Composite || strings.TrimSpace(value.Text) == "":
				return spelled{}, noCredential
			case lines == nil:
				parts.add(value.Text, value.Text)
			default:
				parts.add(value.Text, strings.Join(lines, ","))
			}
		}
	}
	return parts, nil
}

// callersBeforeBody returns the request's caller under each identity, or nil if one needs the body.
// A missing credential gives a stranger.
func (x *exchange) callersBeforeBody() (callers []record.Digest) {
	for _, source := range append([]Identity{x.Identity}, x.Previous...) {
		for _, template := range source.Credential {
			if slices.ContainsFunc(template.Names(), x.readsRequestBody) {
				return nil
			}
		}
		credential, _ := x.credential(&source)
		callers = append(callers, identity.Caller(source.Namespace, credential.usual), identity.Caller(source.Namespace, credential.asSent()))
	}
	return slices.Compact(callers)
}

// subjectOf returns a credential with each JWT in it replaced by whom it claims to be for, or nil if it holds none.
// Nothing vouches for those claims, so they may stop a request but never answer one.
func subjectOf(credential []string) (subject []string) {
	for i, part := range credential {
		issuer, name, isJWT := verify.UnverifiedSubject(part)
		if !isJWT {
			continue
		}
		if subject == nil {
			subject = append(subject, credential...)
		}
		subject[i] = identity.Separator + issuer + identity.Separator + name
	}
	return subject
}
