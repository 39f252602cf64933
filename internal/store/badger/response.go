package badger

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/dgraph-io/badger/v4"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
)

const (
	// A response up to this size lies in its record: one write, and one read.
	maxInline = 4 << 10
	chunkSize = 512 << 10
)

// responseRef is a small response, or the way to a large one.
type responseRef struct {
	inline []byte
	chunks int
	// revision is the one under which the chunks were written.
	revision uint64
}

// placeResponse gives a record its response. The last chunk goes into w. Any
// before it would overflow a transaction, so they are committed first, under
// a note that lets the next start drop them if the record never follows.
func (s *Store) placeResponse(w *write, next *stored, response []byte) error {
	if len(response) <= maxInline {
		next.response.inline = response
		return nil
	}
	ref := responseRef{chunks: (len(response) + chunkSize - 1) / chunkSize, revision: next.Revision}
	next.response = ref
	if ref.chunks > 1 {
		// A failed try is repeated, so one that cannot fit must not use up the disk.
		if err := s.space.checkWrite(2 * len(response)); err != nil {
			return err
		}
		w.delete(stagedKey(next.ID, ref.revision))
	}
	for number := range ref.chunks {
		part := response[number*chunkSize : min(len(response), (number+1)*chunkSize)]
		chunk := checked(chunkKey(next.ID, ref.revision, number), append(make([]byte, 0, len(part)+trailerSize), part...))
		if number == ref.chunks-1 {
			w.set(chunk)
			break
		}
		var staged write
		staged.set(chunk)
		staged.set(checked(stagedKey(next.ID, ref.revision), binary.BigEndian.AppendUint32(nil, uint32(ref.chunks))))
		if err := s.queue.write(&staged); err != nil {
			return err
		}
	}
	return nil
}

func (r responseRef) read(txn *badger.Txn, id record.ID) ([]byte, error) {
	if r.chunks == 0 {
		return r.inline, nil
	}
	var response []byte
	for number := range r.chunks {
		chunk, found, err := read(txn, chunkKey(id, r.revision, number))
		if err != nil {
			return nil, err
		} else if !found {
			return nil, fmt.Errorf("%w: part %d of the response of %s is missing", store.ErrDamaged, number, id)
		}
		if number == 0 {
			response = slices.Grow(chunk, (r.chunks-1)*chunkSize)
		} else {
			response = append(response, chunk...)
		}
	}
	return response, nil
}

func (r responseRef) drop(w *write, id record.ID) {
	for number := range r.chunks {
		w.delete(chunkKey(id, r.revision, number))
	}
}

func (s *Store) dropStagedResponses(txn *badger.Txn) error {
	return scan(txn, []byte{stagedPrefix}, func(item *badger.Item) error {
		count, err := readItem(item)
		if err != nil {
			return nil //nolint:nilerr // a damaged note costs only space
		}
		key := item.KeyCopy(nil)
		ref := responseRef{chunks: int(binary.BigEndian.Uint32(count)), revision: binary.BigEndian.Uint64(key[1:])}
		var w write
		ref.drop(&w, record.ID(key[1+8:]))
		w.delete(key)
		_ = s.queue.write(&w) // on a full disk, a later start tries again
		return nil
	})
}
