package admin

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
)

// Erase drops a settled record's response, stored request and labels. Of a record that is gone, it drops the labels in the audit trail.
func (s Service) Erase(ctx context.Context, id record.ID, actor, reason string) (Record, error) {
	if err := CheckSignature(actor, reason); err != nil {
		return Record{}, err
	}
	erase := record.Erase{Actor: strings.TrimSpace(actor), Reason: strings.TrimSpace(reason)}
	found, err := s.Engine.Read(ctx, id)
	if err == nil {
		erase.Sharer, err = s.unsettledSharer(ctx, &found.Record)
	}
	if err != nil {
		return Record{}, err
	}
	erased, err := s.apply(ctx, id, erase, nil)
	if err == nil || StatusOf(err) != http.StatusNotFound {
		return erased, err
	}
	entries, errAudit := s.Engine.Audit(ctx, store.AuditQuery{ID: id, Limit: maxStoryEntries})
	if !slices.ContainsFunc(entries, func(entry record.Audit) bool { return len(entry.Labels) > 0 }) {
		return Record{}, cmp.Or(errAudit, err)
	}
	entries[0].Labels = nil
	return goneRecord(entries), s.eraseAudit(ctx, &entries[0], erase)
}

// unsettledSharer finds a record whose look-up only this one's labels show to be ambiguous.
// One query for all unsettled states cannot miss a record that moves between them meanwhile.
func (s Service) unsettledSharer(ctx context.Context, r *record.Record) (record.ID, error) {
	if namespace := s.Engine.Namespaces[r.Namespace]; namespace != nil && namespace.Sharers != nil && namespace.Sharers.NeedsLabels(r) {
		return namespace.Sharers.Find(ctx, s.Engine, r, store.Query{Unsettled: true})
	}
	return record.ID{}, nil
}

// eraseAudit drops the labels from all entries about the same record as this one.
func (s Service) eraseAudit(ctx context.Context, entry *record.Audit, erase record.Erase) error {
	found, err := s.Engine.Read(ctx, entry.RecordID) // Only the store's clock is needed of it.
	if err != nil {
		return err
	}
	return s.Engine.EraseAudit(context.WithoutCancel(ctx), record.Audit{
		At: found.At.Now, RecordID: entry.RecordID, Action: record.ActionErase, Namespace: entry.Namespace, Key: entry.Key,
		Caller: entry.Caller, Actor: erase.Actor, Reason: erase.Reason,
	})
}

// Erasure asks to erase the records that have a label, or a caller, or both.
type Erasure struct {
	// Label is name:value.
	Label  string `json:"label,omitzero"`
	Caller string `json:"caller,omitzero"`
	Actor  string `json:"actor"`
	Reason string `json:"reason"`
}

// maxUnsettled is how many of the records that were not erased are named.
const maxUnsettled = 1000

// Erased is the result of an [Erasure].
type Erased struct {
	Erased int `json:"erased"`
	// Gone counts the released or expired records whose audit entries lost their labels.
	Gone int `json:"gone"`
	// Unsettled counts the records that were left whole: those that are not settled, and
	// those that share a look-up URL with one. UnsettledRecords has the first of them.
	Unsettled        int      `json:"unsettled"`
	UnsettledRecords []Record `json:"unsettled_records"`
	// Reason is as it was stored, without the label's value.
	Reason string `json:"reason"`
}

// erasing is one run of [Service.EraseAll].
type erasing struct {
	Service
	actor    string
	progress *atomic.Int64

	mu     sync.Mutex
	result Erased
	// left has the unsettled records, whose audit entries stay as they are too.
	left map[record.ID]bool
}

// EraseAll erases the settled records that match, and the labels in the audit entries of those that are gone.
// Progress counts both.
func (s Service) EraseAll(ctx context.Context, given Erasure, progress *atomic.Int64) (Erased, error) {
	label, errLabel := parseLabel(given.Label)
	caller, errCaller := parseCaller(given.Caller)
	if given.Label == "" && given.Caller == "" {
		return Erased{}, badRequest("give the label, as name:value, or the caller whose records are to be erased")
	}
	e := &erasing{Service: s, actor: strings.TrimSpace(given.Actor), progress: progress, left: map[record.ID]bool{}}
	e.result = Erased{UnsettledRecords: []Record{}, Reason: withoutValue(strings.TrimSpace(given.Reason), label.Value)}
	if err := cmp.Or(errLabel, errCaller, CheckSignature(e.actor, e.result.Reason)); err != nil {
		return Erased{}, err
	}
	for _, label := range s.labelSpellings(label) {
		err := e.eraseRecords(ctx, store.Query{Label: label, Caller: caller, Limit: scanSize})
		if err == nil {
			err = e.eraseEntries(ctx, store.AuditQuery{Label: label, Caller: caller})
		}
		if err != nil {
			return e.result, fmt.Errorf("stopped after %d records, and erasing again is safe: %w", e.result.Erased, err)
		}
	}
	return e.result, nil
}

// withoutValue keeps an erasure's own reason from preserving what it erases.
// A value of one or two characters is left, since it identifies nobody and is likely there by chance.
func withoutValue(reason, typed string) string {
	values := spellings(typed)
	if len(values) == 0 || len(values[len(values)-1]) < 3 {
		return reason
	}
	value := regexp.QuoteMeta(strings.ToValidUTF8(values[len(values)-1], ""))
	return regexp.MustCompile(`(?i)(^|\b|\W)`+value+`($|\b|\W)`).ReplaceAllString(reason, "$1[erased]$2")
}

func (e *erasing) eraseRecords(ctx context.Context, query store.Query) error {
	work, failed := errgroup.WithContext(ctx)
	work.SetLimit(writers)
	for r, err := range store.All(failed, e.Engine, query) {
		if err != nil {
			return cmp.Or(work.Wait(), err)
		}
		if !r.State.Settled() || r.HasResponse || r.HasRequest || len(r.Labels) > 0 {
			work.Go(func() error { return e.eraseRecord(ctx, &r) })
		}
	}
	return cmp.Or(work.Wait(), ctx.Err())
}

func (e *erasing) eraseRecord(ctx context.Context, r *record.Record) error {
	sharer, err := e.unsettledSharer(ctx, r)
	if err != nil {
		return err
	}
	result, err := e.Engine.Apply(context.WithoutCancel(ctx), r.ID, record.Erase{Actor: e.actor, Reason: e.result.Reason, Sharer: sharer}, nil)
	if err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case result.Verdict == record.Applied:
		e.result.Erased++
		e.progress.Add(1)
	case result.Verdict == record.NotAllowed && !e.left[r.ID]:
		e.left[r.ID] = true
		if e.result.Unsettled++; e.result.Unsettled <= maxUnsettled {
			e.result.UnsettledRecords = append(e.result.UnsettledRecords, show(&result.Record))
		}
	}
	return nil
}

// eraseEntries comes after eraseRecords, so the entries that still have labels are of requests that are gone.
func (e *erasing) eraseEntries(ctx context.Context, query store.AuditQuery) error {
	work, failed := errgroup.WithContext(ctx)
	work.SetLimit(writers)
	done := map[record.ID]bool{}
	for entry, err := range e.allAudit(failed, query) {
		if err != nil {
			return cmp.Or(work.Wait(), err)
		}
		if id := entry.RecordID; len(entry.Labels) > 0 && !e.left[id] && !done[id] {
			done[id] = true
			work.Go(func() error { return e.eraseEntriesOf(ctx, &entry) })
		}
	}
	return cmp.Or(work.Wait(), ctx.Err())
}

func (e *erasing) eraseEntriesOf(ctx context.Context, entry *record.Audit) error {
	err := e.eraseAudit(ctx, entry, record.Erase{Actor: e.actor, Reason: e.result.Reason})
	if err == nil {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.result.Gone++
		e.progress.Add(1)
	}
	return err
}

// eraseMany takes the label in a body, since Caddy logs the URL of every admin call.
func eraseMany(s Service, w http.ResponseWriter, r *http.Request, params url.Values) error {
	given, err := readBody[Erasure](w, r, `{"label":"customer:1042","actor":"…","reason":"…"}`)
	if err != nil {
		return err
	}
	var erased atomic.Int64
	return serveLong(w, r, params, func() Progress { return Progress{Changed: erased.Load()} }, func() (Erased, error) {
		return s.EraseAll(r.Context(), given, &erased)
	})
}
