package storetest

import (
	"bytes"
	"fmt"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
)

func (f *fixture) wantResponse(what string, id record.ID, want []byte) {
	f.Helper()
	if got := f.get(id).Response; !bytes.Equal(got, want) {
		f.Fatalf("%s: got a response of %d bytes, want another of %d", what, len(got), len(want))
	}
}

func testResponses(f *fixture) {
	r := Finished(Pending("key"), record.OutcomeConfirmed, true)
	sizes := []int{1, 4 << 10, 4<<10 + 1, 64 << 10, 64<<10 + 1, 512 << 10, 512<<10 + 1, 10 << 20, 400}
	for _, size := range sizes {
		response := noise(size)
		r = f.swap(store.Change{Record: r, Response: response})
		f.wantResponse("replaced", r.ID, response)
		r = f.put(r)
		if size > 512<<10 {
			f.reopen()
		}
		f.wantResponse("kept", r.ID, response)
		entry, err := f.store.Get(f.Context(), r.ID, false)
		f.must(err)
		equal(f, "bytes of a response that was not asked for", len(entry.Response), 0)
	}

	for _, size := range []int{1, 1 << 20} {
		r = f.swap(store.Change{Record: r, Response: noise(size)})
		r.HasResponse = false
		r = f.put(r)
		f.wantResponse("dropped", r.ID, nil)
		r = f.swap(store.Change{Record: r, Response: noise(size)})
		f.wantResponse("given to a record that has none", r.ID, nil)

		r.HasResponse = true
		r = f.swap(store.Change{Record: r, Response: noise(size)})
		stale := r
		stale.Revision = 0
		_, err := f.store.Swap(f.Context(), store.Change{Record: stale, Response: noise(size + 1)})
		f.wantError("a stale swap", err, store.ErrStale)
		f.wantResponse("after a stale swap", r.ID, noise(size))

		f.put(deletion(r))
		f.wantResponse("deleted", r.ID, nil)
		r = f.put(stale)
		f.wantResponse("of the key's next record", r.ID, nil)
	}
}

// A reader never gets one record with another's response.
func testResponseMatchesRecord(f *fixture) {
	responseOf := func(status int) []byte { return bytes.Repeat([]byte{byte(status)}, 1+status%3*(300<<10)) }
	first := Finished(Pending("key"), record.OutcomeConfirmed, true)
	first = f.swap(store.Change{Record: first, Response: responseOf(first.Status)})
	f.together(3, func(i int) (err error) {
		for r := first; r.Status < first.Status+20 && err == nil; {
			r.Status++
			if i == 0 {
				r, err = f.store.Swap(f.Context(), store.Change{Record: r, Response: responseOf(r.Status)})
				continue
			}
			var entry store.Entry
			entry, err = f.store.Get(f.Context(), r.ID, true)
			if err == nil && !bytes.Equal(entry.Response, responseOf(entry.Record.Status)) {
				err = fmt.Errorf("the record with status %d came with another's response", entry.Record.Status)
			}
		}
		return err
	})
}
