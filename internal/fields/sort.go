package fields

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
)

// Fewer entries than this stay in the processor's cache, and need no ranks.
const rankFrom = 64

// sortEntries orders the entries above from by name, and then by position.
func (e *encoder) sortEntries(from mark) {
	entries := e.entries[from.entries:]
	if len(entries) >= rankFrom {
		e.rankEntries(entries)
	}
	slices.SortFunc(entries, func(a, b span) int {
		if a.rank != b.rank {
			return cmp.Compare(a.rank, b.rank)
		}
		return cmp.Or(bytes.Compare(e.name(a), e.name(b)), a.start-b.start)
	})
}

// rankEntries copies into each entry the eight bytes of its name that follow
// what all the names share. Most comparisons then read nothing else.
func (e *encoder) rankEntries(entries []span) {
	shared := e.name(entries[0])
	for _, entry := range entries {
		name, length := e.name(entry), 0
		for length < min(len(name), len(shared)) && name[length] == shared[length] {
			length++
		}
		shared = shared[:length]
	}
	for i := range entries {
		var next [8]byte
		copy(next[:], e.name(entries[i])[len(shared):])
		entries[i].rank = binary.BigEndian.Uint64(next[:])
	}
}

// repeatsName reports whether two of the sorted entries above from have one name.
func (e *encoder) repeatsName(from mark) bool {
	for i := from.entries + 1; i < len(e.entries); i++ {
		if a, b := e.entries[i-1], e.entries[i]; a.rank == b.rank && bytes.Equal(e.name(a), e.name(b)) {
			return true
		}
	}
	return false
}

// countRuns counts the stretches of entries with one name above from.
func (e *encoder) countRuns(from mark) (runs int) {
	for i := from.entries; i < len(e.entries); i++ {
		if i == from.entries || !bytes.Equal(e.name(e.entries[i-1]), e.name(e.entries[i])) {
			runs++
		}
	}
	return runs
}

func (e *encoder) dropEntries(from mark, unwanted func(span) bool) {
	kept := slices.DeleteFunc(e.entries[from.entries:], unwanted)
	e.entries = e.entries[:from.entries+len(kept)]
}

func (e *encoder) lacksValue(entry span) bool {
	size, width := binary.Uvarint(e.buf[entry.start:])
	return entry.start+width+int(size) == entry.end
}
