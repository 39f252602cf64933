package storetest

import (
	"crypto/sha256"
	"errors"
	"math/rand/v2"
	"reflect"
	"sync"
	"time"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
)

// past is long enough ago for every deadline counted from it to have come.
var past = time.Date(2020, 2, 3, 4, 5, 6, 789012000, time.UTC)

// ID returns an id that begins with its key's hash, as real ones do.
func ID(caller, key string) (id record.ID) {
	hash, rest := record.HashKey(key), sha256.Sum256([]byte(caller+"\x00"+key))
	copy(id[copy(id[:], hash[:]):], rest[:])
	return id
}

// Pending returns a claim of ordinary size that has not been stored.
func Pending(key string) record.Record {
	now := time.Now().UTC().Truncate(time.Microsecond)
	id := ID("caller", key)
	digest := record.Digest(id[8:])
	claim := &record.Claim{Attempt: rand.Uint64(), Timeout: time.Hour, Request: record.Request{
		Namespace: "default", Key: key, Caller: record.Digest{1}, Scheme: record.Digest{2},
		Method: "POST", Path: "/v1/debits", KeepResponse: 24 * time.Hour,
		Fingerprint: record.Fingerprint{Path: digest, Query: digest, Body: digest},
	}}
	return record.Step(record.Record{ID: id}, claim, record.Moment{Now: now}).Record
}

// Finished returns a pending record as the end of its call leaves it.
func Finished(claimed record.Record, outcome record.Outcome, hasResponse bool) record.Record {
	finish := &record.Finish{
		Claimed: &claimed, Outcome: outcome, Cause: record.CauseStatus,
		Answer: record.Answer{Status: 201, Kept: hasResponse},
	}
	return record.Step(claimed, finish, record.Moment{Now: claimed.CreatedAt.Add(time.Millisecond)}).Record
}

func confirmed(key string) record.Record {
	return Finished(Pending(key), record.OutcomeConfirmed, false)
}

func deletion(r record.Record) record.Record { return record.Record{ID: r.ID, Revision: r.Revision} }

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(data)
	return data
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) wantError(what string, err, want error) {
	f.Helper()
	if !errors.Is(err, want) {
		f.Errorf("%s: got error %v, want %v", what, err, want)
	}
}

func equal[T any](f *fixture, what string, got, want T) {
	f.Helper()
	if !reflect.DeepEqual(got, want) {
		f.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func (f *fixture) swap(change store.Change) record.Record {
	f.Helper()
	stored, err := f.store.Swap(f.Context(), change)
	f.must(err)
	return stored
}

func (f *fixture) put(r record.Record) record.Record {
	f.Helper()
	return f.swap(store.Change{Record: r})
}

func (f *fixture) get(id record.ID) store.Entry {
	f.Helper()
	entry, err := f.store.Get(f.Context(), id, true)
	f.must(err)
	return entry
}

// together runs n calls at once, so that a store may batch them, and stops the test if one fails.
func (f *fixture) together(n int, call func(i int) error) {
	f.Helper()
	errs := make([]error, n)
	var calls sync.WaitGroup
	for i := range n {
		calls.Go(func() { errs[i] = call(i) })
	}
	calls.Wait()
	f.must(errors.Join(errs...))
}

func (f *fixture) putAll(records []record.Record) {
	f.Helper()
	f.together(len(records), func(i int) (err error) {
		records[i], err = f.store.Swap(f.Context(), store.Change{Record: records[i]})
		return err
	})
}
