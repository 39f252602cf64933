package badger

import (
	"errors"
	"fmt"
	"time"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
	"github.com/caddyidempotency/caddy-idempotency/internal/wire"
)

// stored is the value under a record's key. It never changes once it is shared.
type stored struct {
	record.Record
	response responseRef
	// place is the record's first revision, under which it lies.
	place uint64
}

// The tags are a stored format: add to the end, and never reuse one.
const (
	tagRevision wire.Tag = iota + 1
	tagVersion
	tagNamespace
	tagKey
	tagCaller
	tagScheme
	tagMethod
	tagPath
	tagState
	tagAttempt
	tagCreatedAt
	tagUpdatedAt
	tagSettledAt
	tagSettledBy
	tagEntry
	tagStatus
	tagHasResponse
	tagInline
	tagFile
	tagFileChecksum
	tagKeepResponse
	tagKeepKey
	tagCause
	tagDeadline
	tagResends
	tagUnknownAt
	tagLookupCount
	tagLookupLast
	tagLookupResult
	tagLookupNext
	tagLookupPaused
	tagLabel
	tagSealed
	tagFirstDigest // and the five after it, in the order of Fingerprint.Digests
)

func (s *stored) encode() []byte {
	m := make(wire.Message, 0, 288+len(s.Namespace)+len(s.Key)+len(s.Path)+len(s.response.inline))
	m.Uint(tagRevision, s.Revision)
	m.Uint(tagVersion, s.Version)
	m.Text(tagNamespace, s.Namespace)
	m.Text(tagKey, s.Key)
	m.Bytes(tagCaller, s.Caller[:])
	m.Bytes(tagScheme, s.Scheme[:])
	m.Text(tagMethod, s.Method)
	m.Text(tagPath, s.Path)
	m.Text(tagState, string(s.State))
	m.Uint(tagAttempt, s.Attempt)
	m.Time(tagCreatedAt, s.CreatedAt)
	m.Time(tagUpdatedAt, s.UpdatedAt)
	m.Time(tagSettledAt, s.SettledAt)
	m.Text(tagSettledBy, string(s.SettledBy))
	m.Uint(tagStatus, uint64(s.Status))
	m.Bool(tagHasResponse, s.HasResponse)
	m.Bytes(tagInline, s.response.inline)
	m.Uint(tagFile, s.response.file)
	m.Uint(tagFileChecksum, uint64(s.response.checksum))
	m.Uint(tagKeepResponse, uint64(s.KeepResponse))
	m.Uint(tagKeepKey, uint64(s.KeepKey))
	m.Text(tagCause, string(s.Cause))
	m.Time(tagDeadline, s.Deadline)
	m.Uint(tagResends, uint64(s.Resends))
	m.Time(tagUnknownAt, s.UnknownAt)
	m.Uint(tagLookupCount, uint64(s.Lookup.Count))
	m.Time(tagLookupLast, s.Lookup.Last)
	m.Text(tagLookupResult, s.Lookup.Result)
	m.Time(tagLookupNext, s.Lookup.Next)
	m.Bool(tagLookupPaused, s.Lookup.Paused)
	m.Bytes(tagSealed, s.Fingerprint.Sealed)
	for i, digest := range s.Fingerprint.Digests() {
		if *digest != (record.Digest{}) {
			m.Bytes(tagFirstDigest+wire.Tag(i), digest[:])
		}
	}
	part := make(wire.Message, 0, 64)
	for _, label := range s.Labels {
		part = part[:0]
		part.Text(1, label.Name)
		part.Text(2, label.Value)
		m.Bytes(tagLabel, part)
	}
	for _, entry := range s.History {
		part = part[:0]
		part.Time(1, entry.At)
		part.Text(2, entry.Event)
		part.Text(3, string(entry.By))
		part.Text(4, entry.Actor)
		part.Text(5, entry.Detail)
		m.Bytes(tagEntry, part)
	}
	return m
}

func decode(id record.ID, payload []byte) (*stored, error) {
	s := &stored{Record: record.Record{ID: id}}
	var partErr error
	err := wire.Message(payload).Each(func(f wire.Field) {
		if err := s.set(f); err != nil {
			partErr = err
		}
	})
	if err = errors.Join(err, partErr); err == nil && (s.State == record.Absent || s.Revision == 0) {
		err = errors.New("it has no state or no revision")
	}
	if err != nil {
		return nil, fmt.Errorf("%w: record %s: %w", store.ErrDamaged, id, err)
	}
	return s, nil
}

func (s *stored) set(f wire.Field) error {
	switch f.Tag {
	case tagRevision:
		s.Revision = f.Uint
	case tagVersion:
		s.Version = f.Uint
	case tagNamespace:
		s.Namespace = f.Text()
	case tagKey:
		s.Key = f.Text()
	case tagCaller:
		copy(s.Caller[:], f.Bytes)
	case tagScheme:
		copy(s.Scheme[:], f.Bytes)
	case tagMethod:
		s.Method = f.Text()
	case tagPath:
		s.Path = f.Text()
	case tagState:
		s.State = record.State(f.Text())
	case tagAttempt:
		s.Attempt = f.Uint
	case tagCreatedAt:
		s.CreatedAt = f.Time()
	case tagUpdatedAt:
		s.UpdatedAt = f.Time()
	case tagSettledAt:
		s.SettledAt = f.Time()
	case tagSettledBy:
		s.SettledBy = record.Source(f.Text())
	case tagStatus:
		s.Status = int(f.Uint)
	case tagHasResponse:
		s.HasResponse = f.Uint != 0
	case tagInline:
		s.response.inline = f.Bytes
	case tagFile:
		s.response.file = f.Uint
	case tagFileChecksum:
		s.response.checksum = uint32(f.Uint)
	case tagKeepResponse:
		s.KeepResponse = time.Duration(f.Uint)
	case tagKeepKey:
		s.KeepKey = time.Duration(f.Uint)
	case tagCause:
		s.Cause = record.Cause(f.Text())
	case tagDeadline:
		s.Deadline = f.Time()
	case tagResends:
		s.Resends = int(f.Uint)
	case tagUnknownAt:
		s.UnknownAt = f.Time()
	case tagLookupCount:
		s.Lookup.Count = int(f.Uint)
	case tagLookupLast:
		s.Lookup.Last = f.Time()
	case tagLookupResult:
		s.Lookup.Result = f.Text()
	case tagLookupNext:
		s.Lookup.Next = f.Time()
	case tagLookupPaused:
		s.Lookup.Paused = f.Uint != 0
	case tagSealed:
		s.Fingerprint.Sealed = f.Bytes
	case tagLabel:
		return s.addLabel(f.Bytes)
	case tagEntry:
		return s.addEntry(f.Bytes)
	default:
		if digests, i := s.Fingerprint.Digests(), int(f.Tag-tagFirstDigest); i >= 0 && i < len(digests) {
			copy(digests[i][:], f.Bytes)
		}
	}
	return nil
}

func (s *stored) addLabel(part wire.Message) error {
	var label record.Label
	err := part.Each(func(f wire.Field) {
		switch f.Tag {
		case 1:
			label.Name = f.Text()
		case 2:
			label.Value = f.Text()
		}
	})
	s.Labels = append(s.Labels, label)
	return err
}

func (s *stored) addEntry(part wire.Message) error {
	var entry record.Entry
	err := part.Each(func(f wire.Field) {
		switch f.Tag {
		case 1:
			entry.At = f.Time()
		case 2:
			entry.Event = f.Text()
		case 3:
			entry.By = record.Source(f.Text())
		case 4:
			entry.Actor = f.Text()
		case 5:
			entry.Detail = f.Text()
		}
	})
	s.History = append(s.History, entry)
	return err
}
