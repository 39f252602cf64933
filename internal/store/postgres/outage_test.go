package postgres

import (
	"fmt"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/caddyidempotency/caddy-idempotency/internal/pgtest"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
)

func TestCrashAndRecovery(t *testing.T) {
	t.Parallel()
	// Only the store's own setting makes these commits survive.
	server := pgtest.Start(t, "synchronous_commit = off", "wal_writer_delay = 10s")
	core, logs := observer.New(zap.DebugLevel)
	s, err := Open(t.Context(), Options{DSN: server.NewDatabase(t), Logger: zap.New(core)})
	must(t, err)
	defer func() { must(t, s.Close()) }()

	before := mustClaim(t, s, "before")
	server.Crash()
	wantAllToFail(t, s)
	server.Restart(t)
	wantState(t, s, "before", record.Pending)
	wantState(t, s, "refused", record.Absent)
	if after := mustClaim(t, s, "after"); after.Revision <= before.Revision {
		t.Errorf("revision %d follows %d", after.Revision, before.Revision)
	}
	wantText(t, fmt.Sprint(logs.All()), "PostgreSQL is unavailable", "PostgreSQL is back")

	// Connections that died while idle cost no call.
	server.Restart(t)
	mustClaim(t, s, "after a quiet restart")
	wantState(t, s, "after", record.Pending)
}

func TestSilentDatabase(t *testing.T) {
	t.Parallel()
	server := pgtest.Shared(t)
	proxy := server.StartProxy(t)
	s := open(t, pgtest.Via(server.NewDatabase(t), proxy.Addr))
	mustClaim(t, s, "before")
	wantState(t, s, "before", record.Pending)

	proxy.SetSilent(true)
	wantAllToFail(t, s)
	proxy.SetSilent(false)
	claimEventually(t, s, "refused")
	eventually(t, func() error { return errorOf(read(t, s, "before")) })
}

func TestBrokenCommitIsUncertain(t *testing.T) {
	t.Parallel()
	server := pgtest.Shared(t)
	proxy := server.StartProxy(t)
	s := open(t, pgtest.Via(server.NewDatabase(t), proxy.Addr))
	for _, test := range []struct {
		key   string
		fault pgtest.Fault
		want  record.State
	}{
		{"commit lost", pgtest.LoseCommit, record.Absent},
		{"acknowledgement lost", pgtest.LoseAcknowledgement, record.Pending},
		{"acknowledgement withheld", pgtest.WithholdAcknowledgement, record.Pending},
	} {
		// A connection that was used before is one on which the store would try again.
		for i := range 4 {
			mustClaim(t, s, fmt.Sprint(test.key, i))
		}
		proxy.BreakNextCommit(test.fault)
		wantUncertain(t, errorOf(claim(t, s, test.key)))
		wantState(t, s, test.key, test.want)
	}
	if cancels := proxy.Cancels(); cancels != 0 {
		t.Errorf("%d cancel requests were sent", cancels)
	}
}

func TestSilentFirstHostIsPassedOver(t *testing.T) {
	t.Parallel()
	server := pgtest.Shared(t)
	proxy := server.StartProxy(t)
	// The wait for the first host outlasts any one call.
	s := open(t, pgtest.Via(server.NewDatabase(t), proxy.Addr, server.Addr)+"&connect_timeout=3")
	proxy.SetSilent(true)
	claimEventually(t, s, "key")
}
