package statement

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
)

// doubtRows finds the unknown records whose row may be that of a record which is not counted for its reference.
func (s *scan) doubtRows(ctx context.Context) error {
	for at, caller := range s.unknownOf {
		kept := &s.records[at]
		if ref := s.find(kept.reference); ref == nil || ref.rows == 0 || ref.records > 1 {
			continue
		}
		if s.erasedAt[caller] > kept.created {
			kept.doubt = mayBeErased
		} else if err := s.checkUnrelated(ctx, kept.reference); errors.Is(err, errRelated) {
			kept.doubt = sharedWithRelated
		} else if err != nil {
			return err
		}
	}
	return nil
}

var errRelated = errors.New("a related operation has the reference")

// checkUnrelated fails if an operation that may have a row has the reference, as a bet has its rollback's.
func (s *scan) checkUnrelated(ctx context.Context, reference string) error {
	for _, namespace := range s.query.Related {
		for _, query := range s.queriesFor(reference) {
			query.Namespace = namespace
			err := s.each(ctx, query, func(other *record.Record) error {
				if other.State == record.Rejected || other.State == record.Cancelled {
					return nil
				}
				return errRelated
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// noteLinked points to the records that have a row, and are in no list.
func (s *scan) noteLinked() {
	for _, namespace := range slices.Sorted(maps.Keys(s.inLinked)) {
		s.note("Records of namespace %s that have a row: %d. Match that namespace too.", namespace, s.inLinked[namespace])
	}
}
