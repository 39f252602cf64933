package engine_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/caddyidempotency/caddy-idempotency/internal/engine"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
	"github.com/caddyidempotency/caddy-idempotency/internal/store/badger"
)

// flaky is a real store whose next swap can be made to go wrong.
type flaky struct {
	store.Store
	next atomic.Pointer[func(swap func()) error]
}

func (f *flaky) Swap(ctx context.Context, change store.Change) (record.Record, error) {
	if fault := f.next.Swap(nil); fault != nil {
		return record.Record{}, (*fault)(func() { _, _ = f.Store.Swap(ctx, change) })
	}
	return f.Store.Swap(ctx, change)
}

func (f *flaky) once(fault func(swap func()) error) { f.next.Store(&fault) }

func newEngine(t *testing.T) (*engine.Engine, *flaky) {
	t.Parallel()
	opened, err := badger.Open(badger.Options{Path: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = opened.Close() })
	faulty := &flaky{Store: opened}
	shared, _ := new(store.Pool).Open("test", func() (store.Store, error) { return faulty, nil })
	return &engine.Engine{Store: shared, Log: zap.NewNop(), Namespaces: map[string]*engine.Namespace{"n": {}}}, faulty
}

var id = record.ID{23: 1}

func claim(t *testing.T, e *engine.Engine, timeout time.Duration) (engine.Claim, error) {
	request := record.Request{Namespace: "n", Key: "k", KeepResponse: time.Hour}
	return e.Claim(t.Context(), id, &record.Claim{Request: request, Timeout: timeout}, 0)
}

func await(t *testing.T, e *engine.Engine, state record.State) {
	t.Helper()
	for range 3000 {
		if result, err := e.Read(t.Context(), id); err == nil && result.Record.State == state {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
	t.Fatalf("the state never became %q", state)
}

func TestAClaimInDoubtIsNotSentAndIsFreedEvenIfItLandsLate(t *testing.T) {
	e, faulty := newEngine(t)
	var land func()
	faulty.once(func(swap func()) error {
		land = swap
		return store.ErrUncertain
	})
	if _, err := claim(t, e, time.Hour); err == nil {
		t.Fatal("a claim that was never acknowledged permits a transmission")
	}
	time.Sleep(100 * time.Millisecond) // lets the first look find nothing
	land()
	await(t, e, record.Absent)
}

func TestAClaimInDoubtDoesNotFreeAnothersClaim(t *testing.T) {
	e, faulty := newEngine(t)
	faulty.once(func(func()) error { return store.ErrUncertain })
	if _, err := claim(t, e, time.Hour); err == nil {
		t.Fatal("no error")
	}
	if second, err := claim(t, e, time.Hour); err != nil || second.Verdict != record.Forward {
		t.Fatalf("got %q and %v", second.Verdict, err)
	}
	for range 20 {
		time.Sleep(10 * time.Millisecond)
		if third, _ := claim(t, e, time.Hour); third.Verdict != record.InProgress {
			t.Fatalf("got %q while the second claim runs", third.Verdict)
		}
	}
}

func TestAClaimStoredAfterItsDeadlineIsNotSent(t *testing.T) {
	e, _ := newEngine(t)
	if late, err := claim(t, e, time.Nanosecond); err == nil {
		t.Fatalf("got %q", late.Verdict)
	}
	await(t, e, record.Absent)
}

func TestAResultThatCannotBeWrittenIsRetried(t *testing.T) {
	for name, fault := range map[string]func(swap func()) error{
		"refused":        func(func()) error { return store.ErrNoRoom },
		"unacknowledged": func(swap func()) error { swap(); return store.ErrUncertain },
	} {
		t.Run(name, func(t *testing.T) {
			e, faulty := newEngine(t)
			first, _ := claim(t, e, time.Hour)
			faulty.once(fault)
			finish := &record.Finish{Outcome: record.OutcomeConfirmed, Answer: record.Answer{Status: 201, Kept: true}}
			if _, err := e.Finish(&first, finish, []byte("entry")); err == nil {
				t.Fatal("a failed write is reported as stored")
			}
			await(t, e, record.Confirmed)
			if retry, err := claim(t, e, time.Hour); retry.Verdict != record.Replay || string(retry.Response) != "entry" {
				t.Errorf("got %q, %q and %v", retry.Verdict, retry.Response, err)
			}
		})
	}
}

func TestAFirstClaimChecksWhatAnotherNodeHasWritten(t *testing.T) {
	e, _ := newEngine(t)
	other := &engine.Engine{Store: e.Store, Log: e.Log}
	theirs := &record.Claim{Request: record.Request{Namespace: "n", Key: "k", Scheme: record.Digest{9}}, Timeout: time.Hour}
	if _, err := other.Claim(t.Context(), record.ID{23: 2}, theirs, 0); err != nil {
		t.Fatal(err)
	}
	if _, err := claim(t, e, time.Hour); !errors.Is(err, engine.ErrScheme) {
		t.Errorf("got %v", err)
	}
}
