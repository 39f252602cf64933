package gate

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"
	"pgregory.net/rapid"

	"github.com/caddyidempotency/caddy-idempotency/internal/fields"
	"github.com/caddyidempotency/caddy-idempotency/internal/identity"
	"github.com/caddyidempotency/caddy-idempotency/internal/outcome"
	"github.com/caddyidempotency/caddy-idempotency/internal/template"
)

// readOnlyHost is as much of a server as reading a request needs.
type readOnlyHost struct{ Host }

func (readOnlyHost) Placeholder(string) string    { return "" }
func (readOnlyHost) Original() (string, *url.URL) { return http.MethodPost, &url.URL{Path: "/"} }

func mustPath(text string) fields.Path {
	path, err := fields.ParsePath(text)
	if err != nil {
		panic(err)
	}
	return path
}

// receive returns the exchange of a request, which has not been read yet.
func receive(config Config, body, encoding string) *exchange {
	config.Rules, config.Log, config.MaxRequestBody = outcome.NewRules(nil), zap.NewNop(), 1<<20
	g := &Gate{Config: config}
	var err error
	if g.reading, err = newReading(&g.Config); err != nil {
		panic(err)
	}
	r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
	r.Header.Set("Content-Encoding", encoding)
	return &exchange{Gate: g, r: r, host: readOnlyHost{}}
}

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.String()
}

func splitPix(t *testing.T, canonical *fields.Canonical, body, encoding string) (*batch, *refusal) {
	key := []template.Template{template.Parse("{item.id} {digest.item.refunds} {body.json.from}")}
	x := receive(Config{Each: new(mustPath("json.pix")), Identity: Identity{Key: key}, Canonical: canonical}, body, encoding)
	t.Cleanup(x.body.close)
	return x.batch()
}

func TestAnElementIsTheSameInEveryBatch(t *testing.T) {
	alone, _ := splitPix(t, nil, `{"from":"bank","pix":[{"id":"A","sum":1}]}`, "")
	mixed, _ := splitPix(t, nil, gzipped(`{"pix": [ {"id":"A","sum":2}, { "sum":1, "id":"A" }, {"id":"A","refunds":[1]} ], "from":"bank"}`), "gzip")
	key := func(x *exchange) string {
		text, _ := x.Key[0].Text(x.lookup)
		return text
	}
	first := alone.item(0)
	if want := "A 3f39d5c348e5b79d06e842c114e6cc57 bank"; key(first) != want || key(mixed.item(1)) != want || key(mixed.item(2)) == want {
		t.Errorf("the keys are %q, %q and %q", key(first), key(mixed.item(1)), key(mixed.item(2)))
	}
	for i, want := range []bool{false, true, false} {
		if same := reflect.DeepEqual(first.content("/", ""), mixed.item(i).content("/", "")); same != want {
			t.Errorf("element %d has the same fingerprint: %v", i, same)
		}
	}
	if got := string(mixed.envelope(1)); mixed.len() != 3 || got != `{"pix": [ { "sum":1, "id":"A" } ], "from":"bank"}` {
		t.Errorf("got %d elements, and the envelope %s", mixed.len(), got)
	}
}

func TestFingerprintRulesNameFieldsOfAnElement(t *testing.T) {
	const body = `{"pix":[{"id":"A","try":1},{"id":"A","try":2},{"id":"B","try":1}]}`
	plain, _ := splitPix(t, nil, body, "")
	ruled, _ := splitPix(t, &fields.Canonical{Ignore: []fields.Path{mustPath("item.try")}}, body, "")
	sum := func(i int) [32]byte { return *ruled.item(i).content("/", "").CanonicalBody }
	if sum(0) != sum(1) || sum(0) == sum(2) {
		t.Error("want only the ignored field not to count")
	}
	if plain.item(0).content("/", "").Body != ruled.item(0).content("/", "").Body {
		t.Error("a new rule makes a stored element a conflict")
	}
}

func TestABatchThatCannotBeSplitIsRefused(t *testing.T) {
	batchOf := func(elements, padding int) string {
		return fmt.Sprintf(`{"note":%q,"pix":[1%s]}`, strings.Repeat("x", padding), strings.Repeat(",1", elements-1))
	}
	for body, want := range map[string]Code{
		`{"pix":[]}`: "", batchOf(maxBatchElements, 5_000): "", batchOf(1, 500_000): "",
		``: KeyInvalid, `{}`: KeyInvalid, `{"pix":"[]"}`: KeyInvalid, `{"pix":{}}`: KeyInvalid, `{"pix":[1]`: KeyInvalid,
		batchOf(maxBatchElements+1, 0): RequestTooLarge, batchOf(maxBatchElements, 10_000): RequestTooLarge,
	} {
		var got Code
		if _, refused := splitPix(t, nil, body, ""); refused != nil {
			got = refused.code
		}
		if got != want {
			t.Errorf("%.40q, of %d bytes: got %q, want %q", body, len(body), got, want)
		}
	}
}

func decoded(body, encoding string) (content string, err error) {
	x := receive(Config{}, body, encoding)
	defer x.body.close()
	if refused := x.load(); refused != nil {
		return "", errExpandsTooFar
	}
	err = x.withContent(func(body []byte) { content = string(body) })
	return content, err
}

func TestGzipIsReadWholeOrNotAtAll(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := strings.Repeat(rapid.String().Draw(t, "text"), rapid.IntRange(1, 100).Draw(t, "times"))
		body := gzipped(want)
		if got, err := decoded(body, "gzip"); got != want || err != nil {
			t.Fatalf("got %q, %v", got, err)
		}
		if got, err := decoded(body[:rapid.IntRange(1, len(body)-1).Draw(t, "cut")], "gzip"); err == nil {
			t.Fatalf("a part gave %q", got)
		}
	})
}

func FuzzContentEncoding(f *testing.F) {
	f.Add(gzipped(`{"id":1}`), "gzip")
	f.Add("\x4b\x04\x00", "identity, Deflate")
	f.Fuzz(func(t *testing.T, body, encoding string) {
		content, err := decoded(body, encoding)
		if len(content) > 1<<20 || err != nil && content != "" {
			t.Errorf("got %d bytes, and %v", len(content), err)
		}
	})
}

// A stored fingerprint has no value for such a field, and its retry must still match.
func TestAWrappedFieldUnderAlsoCountsWithTheBody(t *testing.T) {
	content := func(also, body, encoding string) identity.Content {
		x := receive(Config{Canonical: &fields.Canonical{}, Also: []template.Template{template.Parse(also)}}, body, encoding)
		defer x.body.close()
		if refused := x.load(); refused != nil {
			t.Fatal(refused.detail)
		}
		return x.content("/", "")
	}
	for _, wrapped := range []identity.Content{
		content("{body.json.to}", gzipped(`{"to":"a"}`), "gzip"),
		content("{body.xml.To}", `<!DOCTYPE To><To>a</To>`, ""),
		content("{body.form.p.json.to}", `p={"to":"a"}`, ""),
	} {
		if !slices.Equal(wrapped.Also, []string{""}) {
			t.Errorf("got %q", wrapped.Also)
		}
	}
	plain := content("{body.json.to}{body.form.p.json.to}", `{"to":"a"}`, "")
	if !slices.Equal(plain.Also, []string{"a", ""}) || *plain.CanonicalBody != *content("", `{"to":"a"}`, "").CanonicalBody {
		t.Errorf("the fingerprint of a plain body has changed: %+v", plain)
	}
}
