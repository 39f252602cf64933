package admin

import (
	"context"
	"slices"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
)

// Page is a part of a list. Next is the cursor of the rest, or empty.
type Page struct {
	Records []Record `json:"records"`
	Next    string   `json:"next"`
}

// List returns the records that a query from [ParseQuery] selects, oldest first.
func (s Service) List(ctx context.Context, query store.Query) (Page, error) {
	var queries []store.Query
	for _, query.Label = range s.labelSpellings(query.Label) {
		queries = append(queries, query)
	}
	return s.listAny(ctx, queries, query.Limit)
}

// listAny returns the first page of the records that any of the queries selects.
func (s Service) listAny(ctx context.Context, queries []store.Query, limit int) (Page, error) {
	var records []record.Record
	for _, query := range queries {
		query.Limit = limit + 1
		found, err := s.Engine.List(ctx, query)
		if err != nil {
			return Page{}, err
		}
		records = append(records, found...)
	}
	if len(queries) > 1 {
		slices.SortFunc(records, func(a, b record.Record) int { return store.PositionOf(&a).Compare(store.PositionOf(&b)) })
		records = slices.CompactFunc(records, func(a, b record.Record) bool { return a.ID == b.ID })
	}
	page := Page{Records: make([]Record, min(len(records), limit))}
	for i := range page.Records {
		page.Records[i] = show(&records[i])
	}
	if len(records) > limit {
		page.Next = cursor{store.PositionOf(&records[limit-1]), ""}.String()
	}
	return page, nil
}

// Get returns a record with its history, its response and its stored request.
func (s Service) Get(ctx context.Context, id record.ID) (Record, error) {
	result, blob, err := s.Engine.ReadBlob(ctx, id, record.ResponseBlob)
	defer blob.Close()
	if err != nil && result.Record.State == record.Absent {
		return Record{}, err
	}
	if !result.Record.State.Listed() {
		return Record{}, notFound(id)
	}
	shown := show(&result.Record)
	shown.History = result.Record.History
	// The rest of a record is of use even if a blob cannot be read.
	if err == nil && blob.Data != nil {
		shown.Response, err = showResponse(blob.Data)
	}
	if err != nil {
		shown.ResponseError = err.Error()
	}
	blob.Close()
	if result.Record.HasRequest {
		if shown.Request, err = s.storedRequest(ctx, id); err != nil {
			shown.RequestError = err.Error()
		}
	}
	return shown, nil
}

func (s Service) storedRequest(ctx context.Context, id record.ID) (*Request, error) {
	found, blob, err := s.Engine.ReadBlob(ctx, id, record.RequestBlob)
	defer blob.Close()
	if err != nil || blob.Data == nil {
		return nil, err
	}
	var credentialFields []string
	if namespace := s.Engine.Namespaces[found.Record.Namespace]; namespace != nil {
		credentialFields = namespace.CredentialFields
	}
	return showRequest(blob.Data, credentialFields)
}
