package caddymodule

import (
	"github.com/caddyserver/caddy/v2"

	"github.com/caddyidempotency/caddy-idempotency/internal/gate"
)

// Handler forwards a request once for each credential and key, and answers
// its retries from the store.
type Handler struct {
	// Who is calling, as placeholders or text. Required. It must be the same
	// on every retry, and must differ between callers.
	Credential []string `json:"credential,omitempty"`

	// Keeps this backend's keys apart from any other's. Required.
	Namespace string `json:"namespace,omitempty"`

	// The header that carries the key. Default: Idempotency-Key.
	KeyHeader string `json:"key_header,omitempty"`

	// Placeholders whose values form the key, in place of a header.
	Key []string `json:"key,omitempty"`

	// The methods that need a key. Default: POST and PATCH. A PUT or DELETE
	// that carries one is always protected.
	Methods []string `json:"methods,omitempty"`

	// What becomes of a request that needs a key and has none: "reject", the
	// default, or "pass".
	MissingKey string `json:"missing_key,omitempty"`

	// A dry run: record first requests, but forward all that would have been
	// replayed or refused. It protects nothing.
	Observe bool `json:"observe,omitempty"`

	// How long to listen for the backend, whether or not the client waits. Default: 5m.
	Timeout caddy.Duration `json:"timeout,omitempty"`

	// How long a duplicate waits for the first request's result. Default: 0.
	Wait caddy.Duration `json:"wait,omitempty"`

	// How long a response is kept, from settlement. Default: 30d.
	KeepResponse caddy.Duration `json:"keep_response,omitempty"`

	// How long a key stays spent, from settlement. Default: for ever.
	KeepKey caddy.Duration `json:"keep_key,omitempty"`

	// The largest request body, in bytes. Default: 10 MiB.
	MaxRequestBody int64 `json:"max_request_body,omitempty"`

	// The largest response body that is kept, in bytes. Default: 10 MiB.
	MaxResponseBody int64 `json:"max_response_body,omitempty"`

	// What a response means. The first rule that matches wins, then the defaults.
	Outcomes []OutcomeRule `json:"outcomes,omitempty"`

	// Values to keep with each record, for operators and look-ups, by name.
	Labels map[string]string `json:"labels,omitempty"`

	// What a retry of an unknown record does: "hold", the default, or "resend",
	// which is safe only if the backend deduplicates by the same key.
	OnUnknown string `json:"on_unknown,omitempty"`

	// The age of a record up to which it is resent. Default: 24h.
	ResendMaxAge caddy.Duration `json:"resend_max_age,omitempty"`

	// Ask the ledger what became of unknown records.
	Reconcile *Reconcile `json:"reconcile,omitempty"`

	// What makes a retry the same request. Default: its bytes.
	Fingerprint *Fingerprint `json:"fingerprint,omitempty"`

	// Check a signature on every request that reaches this handler.
	Verify *Verify `json:"verify,omitempty"`

	// JSON fields that a replay takes from this request, not from the first.
	Echo []string `json:"echo,omitempty"`

	// Errors in the caller's own dialect, by code, or under "*" for the rest.
	Replies map[string]Reply `json:"replies,omitempty"`

	gate *gate.Gate
	// logged says that the server has an access log.
	logged bool
	// behind is first called by a request, when all routes are provisioned.
	behind func() *behind
}

// OutcomeRule gives an outcome to the responses that meet all its conditions.
type OutcomeRule struct {
	// One of confirmed, rejected, unknown and released.
	Outcome string `json:"outcome"`

	// Status codes, of which one must match. A single digit is a class: 4 is 4xx.
	Status []int `json:"status,omitempty"`

	// Headers of the response.
	Headers []Condition `json:"headers,omitempty"`

	// Fields of the response's body, such as json.status.
	Fields []Condition `json:"fields,omitempty"`
}

// Condition wants a header or a field.
type Condition struct {
	Name string `json:"name"`

	// It must have one of these. With none, it must only be present.
	Values []string `json:"values,omitempty"`
}

// Reconcile looks unknown records up in the background.
type Reconcile struct {
	// What to GET. It may hold {http.idempotency.key} and
	// {http.idempotency.label.<name>}, which are escaped.
	URL string `json:"url"`

	// Headers for the look-up.
	Headers map[string]string `json:"headers,omitempty"`

	// How long a record is unknown before its first look-up. Default: 1m.
	After caddy.Duration `json:"after,omitempty"`

	// How long a record is unknown before a look-up may release it. Make it
	// longer than the backend can take over a request. Default: 15m.
	ReleaseAfter caddy.Duration `json:"release_after,omitempty"`

	// What the look-up's answer means. There are no defaults.
	Outcomes []OutcomeRule `json:"outcomes,omitempty"`

	// Once a record is confirmed, give retries the look-up's own response.
	RespondWithLookup bool `json:"respond_with_lookup,omitempty"`

	// Or give them this, in which {lookup.<field>} reads the look-up's body.
	Respond *Reply `json:"respond,omitempty"`
}

// Fingerprint says what makes a retry the same request.
type Fingerprint struct {
	// "bytes", the default, or "canonical", which ignores what a serializer may change.
	Mode string `json:"mode,omitempty"`

	// Fields that do not count. Canonical only.
	Ignore []string `json:"ignore,omitempty"`

	// The only fields that count. Canonical only.
	Only []string `json:"only,omitempty"`

	// Placeholders whose values count too.
	Also []string `json:"also,omitempty"`
}

// Verify checks a sender's signature.
type Verify struct {
	// One of standard_webhooks, stripe, hmac_sha256 and rsa_sha256.
	Scheme string `json:"scheme"`

	// Secrets, or PEM public keys, of which any may have signed. Each may be
	// an {env.*} or {file.*} placeholder.
	Secrets []string `json:"secrets,omitempty"`

	// The header with the signature. This and the rest are for hmac_sha256 and rsa_sha256.
	Header string `json:"header,omitempty"`

	// "hex", the default, or "base64".
	Encoding string `json:"encoding,omitempty"`

	// Text before the signature, such as "sha256=".
	Prefix string `json:"prefix,omitempty"`

	// What is signed. Default: {body}.
	Message string `json:"message,omitempty"`
}

// Reply is a response written in the config.
type Reply struct {
	Status      int    `json:"status"`
	ContentType string `json:"content_type"`

	// Placeholders in it are escaped to suit the content type.
	Body string `json:"body"`
}
