package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/caddyidempotency/caddy-idempotency/internal/identity"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/response"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
	"github.com/caddyidempotency/caddy-idempotency/internal/store/badger"
	"github.com/caddyidempotency/caddy-idempotency/internal/store/postgres"
)

func fillBadger(ctx context.Context, path string, count int) error {
	s, err := badger.Open(badger.Options{Path: path})
	if err != nil {
		return err
	}
	return errors.Join(fill(ctx, s, count), s.Close())
}

func fillPostgres(ctx context.Context, dsn string, count int) error {
	s, err := postgres.Open(ctx, postgres.Options{DSN: dsn})
	if err != nil {
		return err
	}
	if err := errors.Join(fill(ctx, s, 1), s.Close()); err != nil {
		return err
	}
	conn, err := pgx.Connect(ctx, dsn)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	// Copies of that row under random ids take a fraction of the time.
	_, err = conn.Exec(ctx, `
		insert into idempotency_records
		select revision, version, created_at + n * interval '1 microsecond', updated_at, timer_at + n * interval '1 microsecond',
			lookup_at, copy.id, namespace, key, state, cause, labels, replace(record::text, r.id, copy.id)::json, response
		from idempotency_records r, generate_series(1, $1::int - 1) n,
			lateral (select 'idem_' || left(encode(sha256(int4send(n)), 'hex'), 48) as id) copy`, count)
	for _, settle := range []string{"vacuum analyze idempotency_records", "checkpoint"} {
		if err == nil {
			_, err = conn.Exec(ctx, settle)
		}
	}
	return err
}

// fill stores the records that so many of the benchmark's requests would leave.
func fill(ctx context.Context, s store.Store, count int) error {
	answer := (&response.Response{Status: http.StatusCreated, Body: []byte(responseBody), Header: http.Header{
		"Content-Type": {"application/json"}, "Date": {time.Now().UTC().Format(http.TimeFormat)}, "Via": {"1.1 Caddy"},
	}}).Encode()
	content := identity.Content{Path: "/pay", Body: sha256.Sum256([]byte(requestBody(200)))}
	request := record.Request{
		Namespace: "default", Caller: identity.Caller("default", []string{credential}), Method: http.MethodPost, Path: content.Path,
		Scheme:       identity.Scheme([]string{"{http.request.header.Authorization}"}, []string{"Idempotency-Key"}),
		KeepResponse: 30 * 24 * time.Hour,
	}
	var next atomic.Int64
	workers, ctx := errgroup.WithContext(ctx)
	for range 1024 {
		workers.Go(func() error {
			for number := int(next.Add(1) - 1); number < count && ctx.Err() == nil; number = int(next.Add(1) - 1) {
				claim := record.Claim{Request: request, Attempt: 1 << 63, Timeout: time.Minute}
				claim.Request.Key = keyOf(seededPrefix, number)
				id := identity.ID(request.Caller, []string{claim.Request.Key})
				claim.Request.Fingerprint = identity.Fingerprint(id, &content)

				at := record.Moment{Now: time.Now().UTC().Truncate(time.Microsecond)}
				claimed := record.Step(record.Record{ID: id}, &claim, at).Record
				finish := record.Finish{Claimed: &claimed, Outcome: record.OutcomeConfirmed, Answer: record.Answer{Status: http.StatusCreated, Kept: true}}
				if _, err := s.Swap(ctx, store.Change{Record: record.Step(claimed, &finish, at).Record, Response: answer}); err != nil {
					return err
				}
			}
			return ctx.Err()
		})
	}
	return workers.Wait()
}
