package store

import "github.com/caddyidempotency/caddy-idempotency/internal/record"

// Commit is changes that are made together or not at all.
type Commit struct {
	// Writes and Unchanged name each id at most once between them.
	Writes []Write
	// Unchanged are records that must still be at a revision, where zero means absent.
	Unchanged []record.Version
	// Audit entries are added. One that is already there stays one entry.
	Audit []record.Audit
	// EraseAudit names records whose earlier audit entries lose their labels.
	EraseAudit []record.ID
	// Usage is added to the callers' counters.
	Usage []Usage
}

// The largest commit that every store takes. Past either limit it may fail with ErrTooLarge.
const (
	MaxCommitWrites = 20_000
	MaxCommitBlobs  = 64 << 20 // bytes in all; a commit with one blob may be larger
)

// Write replaces one record.
type Write struct {
	// Record replaces the record with the same ID and Revision. Revision is
	// zero where none is expected, and the state Absent deletes. The store
	// gives it a new Revision from one sequence that never repeats, and makes
	// that its Version if Version is zero.
	Record record.Record
	// Blobs replace the stored ones of the same names. Any other stays for as long as the record has it.
	Blobs Blobs
}

// Blobs are the contents of a record's blobs.
type Blobs []BlobData

// BlobData is one blob's content.
type BlobData struct {
	Name record.Blob
	Data []byte
}

// Get returns a blob's content, or nil.
func (b Blobs) Get(name record.Blob) []byte {
	for _, blob := range b {
		if blob.Name == name {
			return blob.Data
		}
	}
	return nil
}

// Usage is one caller's counters, or a change to them. A store drops a caller whose counters are all zero.
type Usage struct {
	Caller    record.Digest `json:"caller"`
	Namespace string        `json:"namespace"`
	Records   int64         `json:"records"`
	Bytes     int64         `json:"bytes"`
	// Successes counts the records that were confirmed with a 2xx.
	Successes int64 `json:"successes"`
}

// Journal keeps a second copy of a store's commits.
type Journal interface {
	// Append is given commits whose conditions hold, in the order in which they take effect and before they do,
	// with each record's new Revision and Version. If it fails, so do they.
	Append(commits []*Commit) error
}
