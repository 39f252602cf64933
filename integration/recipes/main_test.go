// Package recipes runs the Caddyfiles in examples/ as they are, with real
// clients. It is a module of its own to keep those out of the plugin's go.mod.
package recipes

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

func example(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(harness.Root(), "examples", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// site is a running recipe.
type site struct {
	*harness.Proxy
	client *http.Client
}

func startRecipe(t testing.TB, name string, backend *harness.Ledger, env ...string) site {
	t.Helper()
	return startSite(t, example(t, name+".Caddyfile"), backend, env...)
}

func startSite(t testing.TB, caddyfile string, backend *harness.Ledger, env ...string) site {
	t.Helper()
	p := harness.New(t)
	env = append([]string{"SITE_ADDRESS=" + p.URL, "BIND_ADDRESS=127.0.0.1", "BACKEND_ADDRESS=" + backend.Addr}, env...)
	if err := p.Run(harness.Config{Whole: caddyfile, Env: env}); err != nil {
		t.Fatal(err)
	}
	client := &http.Client{
		Transport:     &http.Transport{MaxIdleConnsPerHost: 256},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	t.Cleanup(client.CloseIdleConnections)
	return site{p, client}
}

// post sends a request on a connection that is kept. Headers are pairs of a name and a value.
func (s site) post(path, body string, headers ...string) harness.Reply {
	headers = append([]string{"Authorization", "", "Content-Type", "application/json"}, headers...)
	response, err := s.client.Do(s.Client.Request(http.MethodPost, path, "", body, headers...))
	if err != nil {
		return harness.Reply{Err: err}
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	return harness.Reply{Status: response.StatusCode, Header: response.Header, Body: string(text), Err: err}
}

// errorPages are what a balancer or a framework may answer in a backend's place.
func errorPages() (pages []http.HandlerFunc) {
	for _, status := range []int{305, 307, 401, 404, 409, 429} {
		pages = append(pages, harness.Respond(status, "<html>No.</html>"))
	}
	return pages
}

// edit replaces pairs of texts in a sample, each of which must be there.
func edit(sample string, pairs ...string) string {
	for i := 0; i < len(pairs); i += 2 {
		if !strings.Contains(sample, pairs[i]) {
			panic("the sample has no " + pairs[i])
		}
		sample = strings.ReplaceAll(sample, pairs[i], pairs[i+1])
	}
	return sample
}

// benchmarkRecipe times new requests, and then retries of one, from 16 callers for each CPU.
func benchmarkRecipe(b *testing.B, send func(number int64) harness.Reply) {
	if reply := send(0); reply.State() != "confirmed" {
		b.Fatal(reply)
	}
	run := func(replayed bool, next func() int64) func(*testing.B) {
		return func(b *testing.B) {
			b.SetParallelism(16)
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					if reply := send(next()); reply.State() != "confirmed" || reply.Replayed() != replayed {
						b.Error(reply)
					}
				}
			})
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "req/s")
		}
	}
	var sent atomic.Int64
	b.Run("first", run(false, func() int64 { return sent.Add(1) }))
	b.Run("replay", run(true, func() int64 { return 0 }))
}
