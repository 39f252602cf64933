package torture

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
	"github.com/caddyidempotency/caddy-idempotency/integration/torture/checker"
)

// mutant is the product with one safeguard taken out of its source.
type mutant struct {
	name, file, from, to string
}

var (
	unguarded = mutant{
		name: "unguarded", file: "internal/gate/guard.go",
		from: "httptrace.WithClientTrace(",
		to:   "func(ctx context.Context, _ *httptrace.ClientTrace) context.Context { return ctx }(",
	}
	// The claim's own write is skipped, so the record is first stored with its result.
	lateClaim = mutant{
		name: "late-claim", file: "internal/engine/engine.go",
		from: "e.write(ctx, c, &result)",
		to:   "func() error { if result.Verdict == record.Forward { return nil }; return e.write(ctx, c, &result) }()",
	}
	unsynced = mutant{
		name: "unsynced", file: "internal/store/badger/badger.go",
		from: "WithSyncWrites(true)",
		to:   "WithSyncWrites(false)",
	}
)

// build returns the mutant's binary. The checkout is left as it is.
func (m mutant) build(t *testing.T) string {
	t.Helper()
	original := filepath.Join(harness.Root(), m.file)
	source, err := os.ReadFile(original)
	if err != nil {
		t.Fatalf("the %s mutant no longer applies: %v", m.name, err)
	}
	if found := strings.Count(string(source), m.from); found != 1 {
		t.Fatalf("the %s mutant no longer applies: %s has %q %d times, want once", m.name, m.file, m.from, found)
	}
	patched := writeTemp(t, "patched.go", strings.Replace(string(source), m.from, m.to, 1))
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {original: patched}})
	if err != nil {
		t.Fatal(err)
	}
	binary, err := harness.Build(m.name, "-overlay", writeTemp(t, "overlay.json", string(overlay)))
	if err != nil {
		t.Fatalf("the %s mutant no longer builds: %v", m.name, err)
	}
	return binary
}

func writeTemp(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestCheckerCatchesAProxyWithoutTheTransmissionGuard(t *testing.T) {
	t.Parallel()
	wantCaught(t, unguarded, checker.SentTwice, checker.RanTwice)
}

func TestCheckerCatchesAClaimWrittenAfterForwarding(t *testing.T) {
	t.Parallel()
	wantCaught(t, lateClaim, checker.RanTwice)
}

// wantCaught tortures a mutant until the checker has seen it break all these
// rules, so that no seed and no timing lets it through by luck.
func wantCaught(t *testing.T, m mutant, rules ...checker.Rule) {
	r := startRun(t, 1, harness.Config{Binary: m.build(t)})
	for end := r.now() + patience; len(rules) > 0; {
		if r.now() > end {
			t.Fatalf("the checker never found that %q, in %s", rules, r.counts())
		}
		r.underLoad(func() { r.inflict(plan{checker.Kill: 1}, 1500) })
		violations := r.violations()
		rules = slices.DeleteFunc(rules, func(rule checker.Rule) bool {
			caught := slices.ContainsFunc(violations, func(v checker.Violation) bool { return v.Rule == rule })
			if caught {
				t.Logf("caught within %d requests: %s", r.sent.Load(), rule)
			}
			return caught
		})
	}
}
