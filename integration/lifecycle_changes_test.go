package integration

import (
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
	"github.com/caddyidempotency/caddy-idempotency/internal/pgtest"
)

// inNamespaces serves /pay in the first namespace, and /<name> in each other.
func inNamespaces(ledger *harness.Ledger, app string, names ...string) harness.Config {
	config := harness.Config{App: app, Site: "reverse_proxy " + ledger.Addr + "\n"}
	for i, name := range names {
		path := "/" + name
		if i == 0 {
			path = "/pay"
		}
		config.Site += fmt.Sprintf("idempotency %s {\ncredential {header.Authorization}\nnamespace %s\n}\n", path, name)
	}
	return config
}

func wantNoReload(t *testing.T, p *harness.Proxy, config harness.Config, says ...string) {
	t.Helper()
	err := p.Reload(config)
	for _, text := range says {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Fatalf("want a refusal that says %q, got %v", text, err)
		}
	}
}

func TestARefusedReloadServesNoRequest(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", harness.FreeAddr(t))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = taken.Close() })
	ledger := harness.StartLedger(t, nil)
	p := harness.Start(t, harness.Before(ledger, ""))
	first := p.Client.Post("paid", "1").WantFirst(t, http.StatusCreated)

	// retryDuring reloads while clients retry, and returns how many of them lost their connection.
	retryDuring := func(config harness.Config, says string, reloads int) int64 {
		var stop atomic.Bool
		var dropped atomic.Int64
		var clients sync.WaitGroup
		defer clients.Wait()
		defer stop.Store(true)
		for range 4 {
			clients.Go(func() {
				for !stop.Load() {
					if reply := p.Client.Post("paid", "1"); reply.Err != nil {
						dropped.Add(1)
					} else if !reply.Replayed() || reply.Body != first.Body {
						t.Errorf("a retry of a paid key got %v", reply)
						return
					}
				}
			})
		}
		for range reloads {
			wantNoReload(t, p, config, says)
		}
		return dropped.Load()
	}
	for _, settings := range []string{"credential anyone\nobserve", "credential {header.Authorization}\nkey_header X-Id\nmissing_key pass"} {
		config := harness.Config{Site: "idempotency {\n" + settings + "\n}\nreverse_proxy " + ledger.Addr}
		if dropped := retryDuring(config, "another credential or key source", 3); dropped > 0 {
			t.Errorf("%d retries lost their connection", dropped)
		}
	}
	// Here the HTTP app refuses, and some of its many servers listen by then. Caddy drops what they have not read.
	unprotected := harness.Config{Site: "reverse_proxy " + ledger.Addr}
	for _, addr := range append([]string{taken.Addr().String()}, manyAddrs(t, 12)...) {
		unprotected.Rest += "http://" + addr + " {\nbind 127.0.0.1\n}\n"
	}
	retryDuring(unprotected, "address already in use", 8)

	ledger.WantTotal(t, 1)
	if metrics := p.Admin(http.MethodGet, "/metrics", ""); !strings.Contains(metrics.Body, "caddy_idempotency_store_up 1") {
		t.Error("the admin endpoint has lost the running config's metrics")
	}
}

func manyAddrs(t *testing.T, count int) (addrs []string) {
	for range count {
		addrs = append(addrs, harness.FreeAddr(t))
	}
	return addrs
}

func TestAReloadCannotLeaveRecordsBehindUnasked(t *testing.T) {
	t.Parallel()
	ledger := harness.StartLedger(t, nil)
	p := harness.Start(t, inNamespaces(ledger, "", "payments"))
	first := p.Client.Post("k", "1").WantFirst(t, http.StatusCreated)

	otherPath := filepath.Join(p.Dir, "other")
	moved := inNamespaces(ledger, "", "payments")
	moved.Store = harness.BadgerStore(otherPath, "min_free 16MiB")
	wantNoReload(t, p, moved, "has records in the store that served it", "retire payments")
	lost := inNamespaces(ledger, "", "payments")
	lost.Store = "# no store"
	wantNoReload(t, p, lost, "retire payments")
	onlyPrevious := harness.Before(ledger, "namespace v2\nprevious {\nnamespace payments\n}")
	onlyPrevious.Store = moved.Store
	wantNoReload(t, p, onlyPrevious, "retire payments")
	renamed := harness.Config{Site: "idempotency {\ncredential anyone\nnamespace v2\n}\nrespond 201"}
	wantNoReload(t, p, renamed, "v2", "previous", "retire payments")
	p.Client.Post("k", "1").WantReplayOf(t, first)

	// The same changes in two steps.
	mustReload(t, p, harness.Config{Site: "respond 503"})
	wantNoReload(t, p, moved, "retire payments")
	wantNoReload(t, p, inNamespaces(ledger, "", "v2"), "retire payments")
	for _, path := range []string{otherPath, filepath.Join(p.Dir, "caddy", "idempotency")} {
		if _, err := os.Stat(path); err == nil {
			t.Errorf("a refused reload made %s", path)
		}
	}

	// Adding alone, dropping alone and renaming through previous lose nothing.
	mustReload(t, p, inNamespaces(ledger, "", "payments", "refunds"))
	mustReload(t, p, inNamespaces(ledger, "", "payments", "payouts"))
	mustReload(t, p, harness.Before(ledger, "namespace v2\nprevious {\nnamespace payments\n}"))
	p.Client.Post("k", "1").WantReplayOf(t, first)
	ledger.WantTotal(t, 1)

	moved.App = "retire payments"
	mustReload(t, p, moved)
	p.Client.Post("k", "1").WantFirst(t, http.StatusCreated)
}

func TestAReloadCannotMoveOneRouteToANewNamespaceUnasked(t *testing.T) {
	t.Parallel()
	ledger := harness.StartLedger(t, nil)
	routes := func(settings map[string]string) (config harness.Config) {
		for _, path := range slices.Sorted(maps.Keys(settings)) {
			config.Site += "handle " + path + " {\n" + harness.Before(ledger, "namespace "+settings[path]).Site + "\n}\n"
		}
		return config
	}
	p := harness.Start(t, routes(map[string]string{"/pay": "default", "/refund": "default"}))
	first := p.Client.Post("k", "1").WantFirst(t, http.StatusCreated)

	split := map[string]string{"/pay": "payments", "/refund": "default", "/loans": "default"}
	wantNoReload(t, p, routes(split), "a route moves", "`namespace default`", "retire default")
	mustReload(t, p, routes(map[string]string{"/pay": "default", "/refund": "default", "/loans": "loans", "": "rest"}))
	split["/pay"] += "\nprevious {\nnamespace default\n}"
	mustReload(t, p, routes(split))
	p.Client.Post("k", "1").WantReplayOf(t, first)
	ledger.WantTotal(t, 1)

	split["/refund"] = "refunds"
	retired := routes(split)
	wantNoReload(t, p, retired, "a route moves")
	retired.App = "retire default"
	mustReload(t, p, retired)
}

func TestAReloadCannotMergeTwoNamespacesUnasked(t *testing.T) {
	r := startReceiver(t, http.StatusCreated)
	p := harness.Start(t, r.routes("/pay", "namespace pay", "/refund", "namespace refund"))
	postTo(p, "/pay", "p").WantFirst(t, http.StatusCreated)
	first := postTo(p, "/refund", "r").WantFirst(t, http.StatusCreated)
	wantNoReload(t, p, r.routes("/pay", "namespace pay", "/refund", "namespace pay"), "a route moves", "retire refund")

	merged := after("namespace pay", "namespace refund")
	mustReload(t, p, r.routes("/pay", merged, "/refund", merged))
	postTo(p, "/refund", "r").WantReplayOf(t, first)

	mustReload(t, p, r.routes("/pay", "namespace pay", "/refund", "namespace pay"))
	wantNoReload(t, p, r.routes("/pay", "namespace pay", "/refund", "namespace refund"), "a route moves", "retire pay")
}

func TestAReloadCanUndoASplit(t *testing.T) {
	r := startReceiver(t, http.StatusCreated)
	whole := r.routes("/pay", "namespace api", "/refund", "namespace api")
	p := harness.Start(t, whole)
	postTo(p, "/pay", "p").WantFirst(t, http.StatusCreated)
	mustReload(t, p, r.routes("/pay", "namespace api", "/refund", after("namespace refund", "namespace api")))
	first := postTo(p, "/refund", "r").WantFirst(t, http.StatusCreated)
	mustReload(t, p, whole)
	postTo(p, "/refund", "r").WantReplayOf(t, first)
}

func TestAStartCannotRenameANamespaceUnasked(t *testing.T) {
	t.Parallel()
	harness.BadgerOnly(t)
	ledger := harness.StartLedger(t, nil)
	p := harness.Start(t, inNamespaces(ledger, "", "payments", "unused"))
	p.Client.Post("k", "1").WantFirst(t, http.StatusCreated)
	p.Stop()
	wantNoStart(t, p, inNamespaces(ledger, "", "v2", "unused"), "If that is a rename", "retire payments")

	for _, config := range []harness.Config{
		inNamespaces(ledger, "", "unused"), // it drops one, and adds none
		inNamespaces(ledger, "retire payments", "v2"),
		inNamespaces(ledger, "", "v2", "refunds"), // the store remembers what was retired
	} {
		if err := p.Run(config); err != nil {
			t.Fatal(err)
		}
		p.Counts() // answered once the config has taken over the store
		p.Kill()
	}
}

func TestMustExistFindsOnlyAStoreThatInitMade(t *testing.T) {
	t.Parallel()
	for name, store := range map[string]func(*testing.T) string{
		"badger": func(t *testing.T) string { return harness.BadgerStore(t.TempDir(), "min_free 16MiB\nmust_exist") },
		"postgres": func(t *testing.T) string {
			return fmt.Sprintf("store postgres {\ndsn %q\nmust_exist\n}", pgtest.Shared(t).NewDatabase(t))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, config := harness.New(t), harness.Before(harness.StartLedger(t, nil), "")
			config.Store = store(t)
			wantNoStart(t, p, config, "must_exist", "caddy idempotency init")
			wantOutput(t, p, "Made an empty store", "idempotency", "init", "--config", "Caddyfile")
			if err := p.Run(config); err != nil {
				t.Fatal(err)
			}
			first := p.Client.Post("k", "1").WantFirst(t, http.StatusCreated)
			wantOutput(t, p, "there already", "idempotency", "init", "--config", "Caddyfile")
			p.Client.Post("k", "1").WantReplayOf(t, first)
			if strings.Contains(p.Log(), "made a new, empty store") {
				t.Error("a store that was there is called new")
			}

			config.Store = strings.Replace(store(t), "must_exist", "", 1)
			if log := harness.Start(t, config).Log(); !strings.Contains(log, "made a new, empty store") {
				t.Error("a new store is made in silence")
			}
		})
	}
}

// wantOutput runs a caddy command, which must succeed and print a text.
func wantOutput(t *testing.T, p *harness.Proxy, text string, args ...string) {
	t.Helper()
	if output, err := p.Command(args...).CombinedOutput(); err != nil || !strings.Contains(string(output), text) {
		t.Fatalf("want %q, got %v: %s", text, err, output)
	}
}

func TestADryRunStartsWhileItsStoreIsAway(t *testing.T) {
	t.Parallel()
	database, ledger := pgtest.Start(t), harness.StartLedger(t, nil)
	config := harness.Before(ledger, "observe")
	config.Store, config.Site = harness.PostgresStore(database.NewDatabase(t)), "idempotency_ready /ready\n"+config.Site
	database.Stop()
	p := harness.Start(t, config)
	p.Client.Post("before", "1").WantFirst(t, http.StatusCreated)
	awaitReady(t, p, http.StatusServiceUnavailable)

	database.Restart(t)
	awaitReady(t, p, http.StatusOK)
	p.Client.Post("after", "1").WantFirst(t, http.StatusCreated)
	p.AwaitState("after", "confirmed")
	database.Stop()
	awaitReady(t, p, http.StatusServiceUnavailable)
}

func TestADryRunWaitsForAStoreThatMustExist(t *testing.T) {
	t.Parallel()
	p, config := harness.New(t), harness.Before(harness.StartLedger(t, nil), "observe")
	config.Store, config.Site = harness.BadgerStore(p.StorePath, "min_free 16MiB\nmust_exist"), "idempotency_ready /ready\n"+config.Site
	if err := p.Run(config); err != nil {
		t.Fatal(err)
	}
	p.Client.Post("before", "1").WantFirst(t, http.StatusCreated)
	awaitReady(t, p, http.StatusServiceUnavailable)
	wantOutput(t, p, "Made an empty store", "idempotency", "init", "--config", "Caddyfile")
	awaitReady(t, p, http.StatusOK)
}

func TestAStartNeedsItsTemporaryDirectoryOnlyForLargeBodies(t *testing.T) {
	t.Parallel()
	p, ledger := harness.New(t), harness.StartLedger(t, nil)
	large, small := harness.Before(ledger, ""), harness.Before(ledger, "max_request_body 64KiB")
	large.Env = []string{"TMPDIR=" + filepath.Join(p.Dir, "missing")}
	small.Env = large.Env
	wantNoStart(t, p, large, "TMPDIR")
	if err := p.Run(small); err != nil {
		t.Fatal(err)
	}
}

func awaitReady(t *testing.T, p *harness.Proxy, status int) {
	t.Helper()
	harness.Eventually(t, fmt.Sprint("the probe gets ", status), func() bool {
		return p.Client.Do(p.Client.Request(http.MethodGet, "/ready", "", "")).Status == status
	})
}

func TestADirectiveThatNoRequestReachesIsRefused(t *testing.T) {
	t.Parallel()
	ledger := harness.StartLedger(t, nil)
	site := func(matcher string) harness.Config {
		return harness.Config{Site: fmt.Sprintf("route {\nreverse_proxy %s %s\n%s\n}", matcher, ledger.Addr, harness.Before(ledger, "").Site)}
	}
	p := harness.Start(t, site("/assets/*"))
	wantNoReload(t, p, site(""), "nothing would be protected")
}
