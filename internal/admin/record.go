package admin

import (
	"time"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
)

// Record is a record as operators see it. It leaves out the fingerprint.
type Record struct {
	ID        record.ID `json:"id"`
	Namespace string    `json:"namespace"`
	Key       string    `json:"key"`
	// Caller is the same for all of one credential's records in a namespace.
	Caller  record.Digest     `json:"caller,omitzero"`
	State   record.State      `json:"state"`
	Cause   record.Cause      `json:"cause,omitzero"`
	Version uint64            `json:"version"`
	Method  string            `json:"method"`
	Path    string            `json:"path"`
	Labels  map[string]string `json:"labels"`
	// Status is the HTTP status of the answer, where there was one.
	Status      int  `json:"status,omitzero"`
	HasResponse bool `json:"has_response"`
	Resends     int  `json:"resends,omitzero"`
	// Retry is what the state machine would say to the same request now.
	Retry record.Verdict `json:"-"`

	CreatedAt time.Time `json:"created_at,omitzero"`
	UpdatedAt time.Time `json:"updated_at"`
	// Deadline is set while the request runs.
	Deadline          time.Time     `json:"deadline,omitzero"`
	UnknownAt         time.Time     `json:"unknown_at,omitzero"`
	SettledAt         time.Time     `json:"settled_at,omitzero"`
	SettledBy         record.Source `json:"settled_by,omitzero"`
	ResponseExpiresAt time.Time     `json:"response_expires_at,omitzero"`
	KeyExpiresAt      time.Time     `json:"key_expires_at,omitzero"`
	Lookup            record.Lookup `json:"lookup,omitzero"`

	// Delivery is set for an event of an inbox.
	Delivery *Delivery `json:"delivery,omitempty"`
	Related  []Related `json:"related,omitempty"`

	// A list leaves these out.
	History       []record.Entry `json:"history,omitempty"`
	Response      *Response      `json:"response,omitempty"`
	ResponseError string         `json:"response_error,omitzero"`
	Request       *Request       `json:"request,omitempty"`
	RequestError  string         `json:"request_error,omitzero"`
}

// Delivery is the progress of an event in an inbox.
type Delivery struct {
	Attempts    int       `json:"attempts"`
	LastFailure string    `json:"last_failure,omitzero"`
	NextTry     time.Time `json:"next_try,omitzero"`
	// WaitsFor is the earlier event that order_by puts before this one.
	WaitsFor record.ID `json:"waits_for,omitzero"`
}

// CancelledBy is the kind of relation that a record has to the operation that undoes it.
const CancelledBy record.RelationKind = "cancelled_by"

// Related is an operation that a record cancels, follows or is cancelled by.
type Related struct {
	Kind record.RelationKind `json:"kind"`
	record.Link
	// State is set in a [Story], unless the other operation has no record.
	State record.State `json:"state,omitzero"`
}

func show(r *record.Record) Record {
	shown := Record{
		ID: r.ID, Namespace: r.Namespace, Key: r.Key, Caller: r.Caller, State: r.State, Cause: r.Cause, Version: r.Version,
		Method: r.Method, Path: r.Path, Labels: showLabels(r.Labels), Status: r.Status, HasResponse: r.HasResponse, Resends: r.Resends,
		CreatedAt: r.CreatedAt, UpdatedAt: r.UpdatedAt, Deadline: r.Deadline, UnknownAt: r.UnknownAt,
		SettledAt: r.SettledAt, SettledBy: r.SettledBy, ResponseExpiresAt: r.BlobExpiry(), KeyExpiresAt: r.KeyExpiry(),
		Lookup: r.Lookup, Retry: r.RetryVerdict(),
	}
	if d := &r.Delivery; r.HasRequest || d.Attempts > 0 {
		shown.Delivery = &Delivery{Attempts: d.Attempts, LastFailure: d.Failure, NextTry: d.Next, WaitsFor: d.Before}
		if r.Lookup.Paused && r.State == record.Queued {
			shown.Delivery.LastFailure, shown.Delivery.NextTry = "its import has not ended: import a whole export, or release it", time.Time{}
		}
	}
	if r.CancelledBy != nil {
		shown.Related = []Related{{Kind: CancelledBy, Link: *r.CancelledBy}}
	}
	for _, relation := range r.Relations {
		shown.Related = append(shown.Related, Related{Kind: relation.Kind, Link: relation.Link})
	}
	return shown
}

func showLabels(labels []record.Label) map[string]string {
	shown := make(map[string]string, len(labels))
	for _, label := range labels {
		shown[label.Name] = label.Value
	}
	return shown
}
