package record

// Fingerprint tells a retry from another request under the same key.
// Each digest is salted with the record's id.
type Fingerprint struct {
	Path           Digest `json:"path,omitzero"`
	Query          Digest `json:"query,omitzero"`
	Body           Digest `json:"body,omitzero"`
	CanonicalQuery Digest `json:"canonical_query,omitzero"`
	CanonicalBody  Digest `json:"canonical_body,omitzero"`
	Also           Digest `json:"also,omitzero"`

	// Sealed holds the digests above in their place, when they are encrypted.
	Sealed []byte `json:"sealed,omitempty"`
}

// Digests returns the digests in their stored order.
func (f *Fingerprint) Digests() [6]*Digest {
	return [...]*Digest{&f.Path, &f.Query, &f.Body, &f.CanonicalQuery, &f.CanonicalBody, &f.Also}
}

// differences names the parts in which a retry is not the first request.
func differences(first, retry *Request) []string {
	a, b := &first.Fingerprint, &retry.Fingerprint
	var parts []string
	if first.Method != retry.Method {
		parts = append(parts, "method")
	}
	if a.Path != b.Path {
		parts = append(parts, "path")
	}
	if a.Query != b.Query && !presentAndEqual(a.CanonicalQuery, b.CanonicalQuery) {
		parts = append(parts, "query")
	}
	if a.Body != b.Body && !presentAndEqual(a.CanonicalBody, b.CanonicalBody) {
		parts = append(parts, "body")
	}
	if a.Also != b.Also && a.Also != (Digest{}) && b.Also != (Digest{}) {
		parts = append(parts, "also")
	}
	return parts
}

func presentAndEqual(a, b Digest) bool { return a == b && a != Digest{} }
