package verify

// Proof is what a valid signature showed. Its JSON form holds what
// [Verifier.Sign] needs later, and no secret.
type Proof struct {
	// Secret names the shared secret that matched, without revealing it. It is
	// empty for a public key.
	Secret string `json:"secret,omitempty"`
	// OtherSecrets names the further ones that matched, as during a rotation.
	OtherSecrets []string `json:"other_secrets,omitempty"`
	// Format is the index of the sender's format that matched.
	Format int `json:"format,omitempty"`
	// URL is the public URL, if it was signed.
	URL string `json:"url,omitempty"`
	// Values holds the signed placeholders that only the live request could give.
	Values map[string]string `json:"values,omitempty"`
	// Bearer says that a token came after the word Bearer.
	Bearer bool `json:"bearer,omitempty"`

	// Claims is the JSON payload of a verified JWT. It is shared: do not change it.
	Claims []byte `json:"-"`
	// ClaimsAreBody says that the JWT was the request's body.
	ClaimsAreBody bool `json:"-"`

	signedTexts map[string]string
}
