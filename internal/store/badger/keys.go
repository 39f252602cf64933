package badger

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
)

// The first byte of a key says what it holds. All of this is a stored format.
const (
	auditPrefix   = 'a' // time, id, action → an audit entry
	callerPrefix  = 'c' // caller → nothing; the caller has a confirmed record
	duePrefix     = 'd' // queue, time, id → nothing
	witnessPrefix = 'e' // id → nothing; the record exists
	listPrefix    = 'i' // label, kind, creation time, id → nothing
	summaryPrefix = 'm' // → the last revision and the counts
	pagePrefix    = 'p' // number → ids that may be pending
	placePrefix   = 'r' // id → the record's place
	recordPrefix  = 'v' // place → a record, with its response if that is small
)

const (
	idSize = len(record.ID{})
	// positionSize is the length of the time and id that end an index key.
	positionSize = 8 + idSize
)

func prefixed(prefix byte, rest []byte) []byte {
	return append(append(make([]byte, 0, 1+len(rest)), prefix), rest...)
}

func placeKey(id record.ID) []byte          { return prefixed(placePrefix, id[:]) }
func witnessKey(id record.ID) []byte        { return prefixed(witnessPrefix, id[:]) }
func callerKey(caller record.Digest) []byte { return prefixed(callerPrefix, caller[:]) }

// recordKey orders records by age. Compaction rewrites keys in random order
// many times over, so only the small entries that lead here are ordered by id.
func recordKey(place uint64) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, 9), recordPrefix), place)
}

func pageKey(number uint32) []byte {
	return binary.BigEndian.AppendUint32([]byte{pagePrefix}, number)
}

func auditKey(entry *record.Audit) []byte {
	return append(appendPosition([]byte{auditPrefix}, entry.At, entry.RecordID), entry.Action...)
}

func dueKey(queue store.Queue, at time.Time, id record.ID) []byte {
	return appendPosition(append(make([]byte, 0, 2+positionSize), duePrefix, byte(queue)), at, id)
}

func appendPosition(key []byte, at time.Time, id record.ID) []byte {
	return append(binary.BigEndian.AppendUint64(key, uint64(max(at.UnixMicro(), 0))), id[:]...)
}

func positionIn(key []byte) store.Position {
	tail := key[len(key)-positionSize:]
	return store.Position{CreatedAt: time.UnixMicro(int64(binary.BigEndian.Uint64(tail))).UTC(), ID: record.ID(tail[8:])}
}

// appendTexts adds strings that each end in NUL, which none of them holds.
func appendTexts(key []byte, texts ...string) []byte {
	for _, text := range texts {
		key = append(append(key, text...), 0)
	}
	return key
}

// listKeyPrefix begins the list of a label. The zero label lists every record.
func listKeyPrefix(label record.Label) []byte {
	return appendTexts(append(make([]byte, 0, 80), listPrefix), label.Name, label.Value)
}

func listKey(label record.Label, r *record.Record) []byte {
	key := appendTexts(listKeyPrefix(label), r.Namespace, string(r.State), string(r.Cause))
	return appendPosition(key, r.CreatedAt, r.ID)
}

// indexKeys returns the keys through which a record is found. A pending
// record has none: it is short-lived, and listed from memory.
func indexKeys(r *record.Record) [][]byte {
	if r.State == record.Absent || r.State == record.Pending {
		return nil
	}
	keys := append(make([][]byte, 0, 3+len(r.Labels)), listKey(record.Label{}, r))
	for _, label := range r.Labels {
		keys = append(keys, listKey(label, r))
	}
	if at := r.Timer(); !at.IsZero() {
		keys = append(keys, dueKey(store.Timers, at, r.ID))
	}
	if at := r.Lookup.Next; !at.IsZero() {
		keys = append(keys, dueKey(store.Lookups, at, r.ID))
	}
	return keys
}

func containsKey(keys [][]byte, key []byte) bool {
	return slices.ContainsFunc(keys, func(other []byte) bool { return slices.Equal(key, other) })
}
