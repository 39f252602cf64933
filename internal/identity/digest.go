package identity

import (
	"crypto/sha256"
	"encoding/binary"
	"strings"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
)

// Everything in this file is a stored format. If an id came out differently
// in a later release, a retry would look new and be paid twice.

// digest hashes a purpose, a salt and parts. Each goes in behind its length,
// so that no two lists run together into the same bytes.
func digest(purpose string, salt []byte, parts ...string) record.Digest {
	input := make([]byte, 0, 256)
	input = append(binary.AppendUvarint(input, uint64(len(purpose))), purpose...)
	input = append(binary.AppendUvarint(input, uint64(len(salt))), salt...)
	for _, part := range parts {
		input = append(binary.AppendUvarint(input, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(input)
	return record.Digest(sum[:])
}

// Caller returns the digest of a credential within a namespace.
func Caller(namespace string, credential []string) record.Digest {
	return digest("caller", []byte(namespace), credential...)
}

// Seam stands between the values of one part of a key, as in {a}-{b}, so that
// they cannot run together. No value holds it, and operators do not see it.
const Seam = "\x00"

// Key joins the parts of a key, as operators see them.
func Key(parts []string) string { return strings.ReplaceAll(strings.Join(parts, ":"), Seam, "") }

// ID returns the id of a caller's key.
func ID(caller record.Digest, key []string) (id record.ID) {
	hash, rest := record.HashKey(Key(key)), digest("id", caller[:], key...)
	copy(id[copy(id[:], hash[:]):], rest[:])
	return id
}

// Scheme returns the digest of where a namespace's credentials and keys come
// from. Each is given as configured, with header names in canonical case.
func Scheme(credential, key []string) record.Digest {
	source := digest("credential source", nil, credential...)
	return digest("key source", source[:], key...)
}

// Content is what a fingerprint covers.
type Content struct {
	Path, Query string
	// Body is a SHA-256 sum. So are the canonical forms, which may be nil.
	Body                          [sha256.Size]byte
	CanonicalBody, CanonicalQuery *[sha256.Size]byte
	// Also holds the values of the placeholders in AlsoSources.
	Also, AlsoSources []string
}

// Fingerprint returns the digests of a request's content.
func Fingerprint(id record.ID, c *Content) record.Fingerprint {
	f := record.Fingerprint{Path: digest("path", id[:], c.Path), Body: digest("body", id[:], string(c.Body[:]))}
	if c.Query != "" {
		f.Query = digest("query", id[:], c.Query)
	}
	if c.CanonicalQuery != nil {
		f.CanonicalQuery = digest("canonical query", id[:], string(c.CanonicalQuery[:]))
	}
	if c.CanonicalBody != nil {
		f.CanonicalBody = digest("canonical body", id[:], string(c.CanonicalBody[:]))
	}
	if len(c.AlsoSources) > 0 {
		tag := digest("also sources", id[:], c.AlsoSources...)
		f.Also = digest("also", id[:], c.Also...)
		copy(f.Also[:record.AlsoTagSize], tag[:])
	}
	return f
}
