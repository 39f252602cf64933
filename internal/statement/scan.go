package statement

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
)

const (
	pageSize = 5000
	// lookupCost is about how many records a store lists in the time of one look-up.
	lookupCost    = 10
	lookupWorkers = 8
)

// scan reads the records of a match.
type scan struct {
	*Report
	from     store.Lister
	progress *Progress
	// unknownOf has the callers of the period's unknown records, by their place in records.
	unknownOf map[int]record.Digest
	// erasedAt says when each caller last had the label of a confirmed record erased, in Unix microseconds.
	erasedAt map[record.Digest]int64
	// inLinked counts, for each linked namespace, its records of the period that have a row.
	inLinked map[string]int
}

func (s *scan) each(ctx context.Context, query store.Query, visit func(*record.Record) error) error {
	query.Namespace, query.Limit = cmp.Or(query.Namespace, s.query.Namespace), cmp.Or(query.Limit, pageSize)
	var r record.Record
	var err error
	for r, err = range store.All(ctx, s.from, query) {
		if err == nil {
			s.progress.Records.Add(1)
			err = visit(&r)
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (s *scan) referenceOf(r *record.Record) string {
	if s.query.Label == "" {
		return clean(r.Key)
	}
	return clean(r.Label(s.query.Label))
}

func (s *scan) isInPeriod(r *record.Record) bool {
	return !r.CreatedAt.Before(s.query.Since) && r.CreatedAt.Before(s.query.Until)
}

// isMatched is false for a record of a linked namespace, whenever it was made.
func (s *scan) isMatched(r *record.Record) bool {
	return r.Namespace == s.query.Namespace && s.isInPeriod(r)
}

func (s *scan) keep(r *record.Record) {
	kept := summary{
		id: r.ID, version: r.Version, reference: s.referenceOf(r), created: r.CreatedAt.UnixMicro(),
		state: uint8(slices.Index(record.States, r.State)), inPeriod: s.isMatched(r), running: r.Running(), resent: r.Resends > 0,
	}
	kept.lastSent = max(kept.created, r.LastSent().UnixMicro())
	// Text that no row has is copied, so that the rest of the record can be freed.
	if ref := s.find(kept.reference); ref != nil {
		kept.reference = ref.text
	} else {
		kept.reference = strings.Clone(kept.reference)
	}
	if kept.key = kept.reference; kept.key != r.Key {
		kept.key = strings.Clone(r.Key)
	}
	s.records = append(s.records, kept)
}

var errTooManyRecords = InputError{fmt.Errorf("the period has over %d records, which is the limit: match a shorter one", MaxRecords)}

// readUnknown returns the references of the period's records that are unknown, or may be by the time that it is read, by their lower case.
func (s *scan) readUnknown(ctx context.Context) (map[string]string, error) {
	unknown := map[string]string{}
	for _, state := range []record.State{record.Pending, record.Unknown} {
		err := s.each(ctx, store.Query{State: state, Since: s.query.Since, Until: s.query.Until}, func(r *record.Record) error {
			text := strings.Clone(s.referenceOf(r))
			if unknown[strings.ToLower(text)] = text; len(unknown) > MaxRecords {
				return errTooManyRecords
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return unknown, nil
}

// readPeriod keeps the period's records. There is about one for each reference, and a slice that had to grow would take twice the memory.
func (s *scan) readPeriod(ctx context.Context, stored int64) error {
	s.records = make([]summary, 0, min(stored+pageSize, int64(len(s.refs)+len(s.refs)/10)))
	return s.each(ctx, store.Query{Since: s.query.Since, Until: s.query.Until}, func(r *record.Record) error {
		if r.State == record.Unknown {
			s.unknownOf[len(s.records)] = r.Caller
		} else if erased := r.ErasedAt(); r.State == record.Confirmed && !erased.IsZero() && s.referenceOf(r) == "" {
			s.erasedAt[r.Caller] = max(s.erasedAt[r.Caller], erased.UnixMicro())
		}
		if s.keep(r); len(s.records) > MaxRecords {
			return errTooManyRecords
		}
		return nil
	})
}

// countPeriod counts the period's records for their references.
func (s *scan) countPeriod() {
	s.Records = len(s.records)
	for i := range s.records {
		if kept := &s.records[i]; kept.State() == record.Unknown && kept.reference != "" {
			s.add(kept.reference) // Other records that share it must be counted, whether or not a row has it.
		}
	}
	for i := range s.records {
		if ref := s.find(s.records[i].reference); ref != nil {
			ref.records, ref.record, ref.inPeriod = ref.records+1, int32(i+1), true
		}
	}
}

// readOtherTimes counts the records outside the period that have the same references.
// It lists them all, unless there are so many that a look-up for each reference is quicker.
func (s *scan) readOtherTimes(ctx context.Context, stored int64) error {
	if stored-int64(s.Records) > lookupCost*int64(len(s.refs)) {
		return s.lookUpReferences(ctx)
	}
	count := func(r *record.Record) error {
		s.countOther(r, s.referenceOf(r))
		return nil
	}
	queries := []store.Query{{Until: s.query.Since}, {Since: s.query.Until}}
	for _, namespace := range s.query.Linked {
		queries = append(queries, store.Query{Namespace: namespace})
	}
	for _, query := range queries {
		if err := s.each(ctx, query, count); err != nil {
			return err
		}
	}
	return nil
}

func (s *scan) countOther(r *record.Record, text string) {
	ref := s.find(text)
	if ref == nil || s.isMatched(r) {
		return
	} else if s.isInPeriod(r) && ref.rows > 0 {
		s.inLinked[r.Namespace]++
	}
	// The list of duplicates gives the record's id, and a later confirmed record shows how far the statement goes.
	isProof := r.State == record.Confirmed && !r.CreatedAt.Before(s.query.Until)
	if ref.records++; ref.records == 1 && (ref.rows > 1 || ref.rows == 1 && isProof) {
		s.keep(r)
		ref.record = int32(len(s.records))
	}
}

func (s *scan) lookUpReferences(ctx context.Context) error {
	work, failed := errgroup.WithContext(ctx)
	work.SetLimit(lookupWorkers)
	var counting sync.Mutex
	namespaces := append([]string{s.query.Namespace}, s.query.Linked...)
	for i := 0; i < len(s.refs) && failed.Err() == nil; i++ {
		text := s.refs[i].text
		for _, query := range s.queriesFor(text) {
			work.Go(func() (err error) {
				for i := 0; i < len(namespaces) && err == nil; i++ {
					query.Namespace = namespaces[i]
					err = s.each(failed, query, func(r *record.Record) error {
						counting.Lock()
						defer counting.Unlock()
						s.countOther(r, text)
						return nil
					})
				}
				return err
			})
		}
	}
	return cmp.Or(work.Wait(), ctx.Err())
}

func (s *scan) queriesFor(text string) []store.Query {
	switch upper := strings.ToUpper(text); {
	case !utf8.ValidString(text) || strings.ContainsRune(text, 0):
		return nil // No record can have it, and a store may refuse to look.
	case s.query.Label == "":
		return []store.Query{{Key: text, Limit: 100}}
	case upper != text && record.FoldKey(upper) == text:
		return append(s.queriesFor(upper), store.Query{Label: record.Label{Name: s.query.Label, Value: text}, Limit: 100})
	default:
		return []store.Query{{Label: record.Label{Name: s.query.Label, Value: text}, Limit: 100}}
	}
}
