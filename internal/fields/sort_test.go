package fields_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/caddyidempotency/caddy-idempotency/internal/fields"
)

// Wide objects are sorted in another way than narrow ones, to the same order.
func TestWideObjectsFollowTheCanonicalForm(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		shared := rapid.SampledFrom([]string{"", "a_long_shared_start_"}).Draw(t, "shared")
		names := rapid.SliceOfNDistinct(rapid.StringMatching(`(12345678)?[\x00abé]{0,9}`), 40, 120, rapid.ID).Draw(t, "names")
		var members []string
		for _, name := range names {
			quoted, _ := json.Marshal(shared + name)
			members = append(members, string(quoted)+":1")
		}
		object := func(members []string) fields.Message { return asJSON("{" + strings.Join(members, ",") + "}") }

		var entries []byte
		for _, name := range slices.Sorted(slices.Values(names)) {
			entries = fmt.Appendf(entries, "%c%sl\x011", len(shared+name), shared+name)
		}
		want := sha256.Sum256(fmt.Appendf(nil, "\x04jsonWo%s", sha256.Sum256(entries)))
		if bodySum(t, object(members), rules("", "")) != want || bodySum(t, object(append(members, `"ts":2`)), rules("json.ts", "")) != want {
			t.Fatal("the digest is not the documented one")
		}
		if _, err := valueOf(object(append(members, rapid.SampledFrom(members).Draw(t, "repeated"))), "json.id"); err == nil {
			t.Fatal("a duplicate member went unnoticed")
		}
	})
}

func TestDuplicateMembersAreFoundWhereverTheyAre(t *testing.T) {
	plan := fields.NewPlan(paths("json.id"), rules("json.ts", ""))
	for _, body := range []string{
		`{"id":1,"ts":1,"ts":2}`, `{"id":1,"ts":{"a":1,"\u0061":2}}`, `{"id":1,"\ud800":[{"":1,"":1}]}`, `{"id":1,"a":{"\ud800":1},"id":1}`,
	} {
		document := plan.Read(asJSON(body))
		_, hasDigest := document.CanonicalBody()
		if _, err := document.Value(path("json.id")); hasDigest || err == nil || !strings.Contains(err.Error(), "duplicate") {
			t.Errorf("%s: digest: %v, error: %v", body, hasDigest, err)
		}
	}
}
