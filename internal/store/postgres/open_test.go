package postgres

import (
	"strings"
	"sync"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/caddyidempotency/caddy-idempotency/internal/pgtest"
)

func TestCheckDSN(t *testing.T) {
	for _, dsn := range []string{
		"postgres://ann:p%40ss@127.0.0.1:1,127.0.0.1:2/pay?sslmode=disable",
		"postgresql:///pay?host=/run/postgresql",
		"postgresql:///pay?search_path=pay&app.tenant=a",
		"host=127.0.0.1 user=ann password='a b@c://d@e' dbname=pay",
	} {
		must(t, CheckDSN(dsn))
	}
	for _, dsn := range []string{
		"", " ", "hunter2",
		"postgres://ann:hunter2@127.0.0.1:port/pay",
		"postgres://ann:hunter2%zz@127.0.0.1/pay",
		"postgres://ann:12/hunter2@127.0.0.1/pay",
		"postgres://ann:a@hunter2/b@127.0.0.1/pay",
		"postgres://ann@127.0.0.1/pay?password=hunter2&sslmode=maybe",
		"postgres://ann:hunter2@127.0.0.1/pay?sslmode=verify-full&sslrootcert=missing.pem",
		"mysql://ann:hunter2@127.0.0.1/pay",
		"jdbc:postgresql://ann:hunter2@127.0.0.1/pay?sslmode=disable",
		"host=127.0.0.1 password='hunter2",
		"host=127.0.0.1 password=a hunter2",
		"host=127.0.0.1 user= password=hunter2",
	} {
		if err := CheckDSN(dsn); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got error %v, want one without the password", dsn, err)
		}
	}
}

func TestOpenRefuses(t *testing.T) {
	t.Parallel()
	server := pgtest.Shared(t)
	wantText(t, openError(t, strings.Replace(server.DSN("postgres"), "@", "x@", 1)), "refused the dsn", "authentication")
	wantText(t, openError(t, server.DSN("missing")), "refused the dsn", `"missing"`)

	pgtest.Exec(t, server.DSN("postgres"), "drop database if exists latin")
	pgtest.Exec(t, server.DSN("postgres"), "create database latin encoding 'LATIN1' template template0")
	wantText(t, openError(t, server.DSN("latin")), "LATIN1", "UTF8")

	dsn := server.NewDatabase(t)
	open(t, dsn)
	pgtest.Exec(t, dsn, "update idempotency_schema set version = 99")
	wantText(t, openError(t, dsn), "idempotency_schema", "version 99", "upgrade")

	proxy := server.StartProxy(t)
	proxy.SetSilent(true)
	wantText(t, openError(t, pgtest.Via(dsn, proxy.Addr)), "cannot reach", proxy.Addr)
}

func TestOpenReportsAServerThatDoesNotSync(t *testing.T) {
	t.Parallel()
	core, logs := observer.New(zap.ErrorLevel)
	s, err := Open(t.Context(), Options{DSN: pgtest.Start(t, "fsync = off").DSN("postgres"), Logger: zap.New(core)})
	must(t, err)
	must(t, s.Close())
	if logs.FilterMessageSnippet("set fsync=on").Len() != 1 {
		t.Errorf("the log has %v", logs.All())
	}
}

func TestNodesStartTogether(t *testing.T) {
	t.Parallel()
	server := pgtest.Shared(t)
	for _, addr := range []string{server.Addr, server.StartBouncer(t).Addr} {
		dsn := server.NewDatabase(t)
		var nodes sync.WaitGroup
		for range 12 {
			nodes.Go(func() {
				s, err := Open(t.Context(), Options{DSN: pgtest.Via(dsn, addr)})
				if err == nil {
					err = s.Close()
				}
				if err != nil {
					t.Error(err)
				}
			})
		}
		nodes.Wait()
		if rows := pgtest.Value[int](t, dsn, "select count(*) from idempotency_schema"); rows != 1 {
			t.Errorf("the schema has %d versions", rows)
		}
	}
}

func TestFailedMigrationLeavesNoLockInPgBouncer(t *testing.T) {
	t.Parallel()
	server := pgtest.Shared(t)
	dsn := pgtest.Via(server.NewDatabase(t), server.StartBouncer(t).Addr)
	pgtest.Exec(t, dsn, "create table idempotency_audit ()")
	wantText(t, openError(t, dsn), "idempotency_audit", "already exists")
	pgtest.Await(t, dsn, `select not exists (select from pg_locks l join pg_database d on d.oid = l.database
		where locktype = 'advisory' and datname = current_database())`)
	pgtest.Exec(t, dsn, "drop table idempotency_audit")
	mustClaim(t, open(t, dsn), "key")
}
