package fields_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/internal/fields"
)

// shape is a body that repeats an item, numbered by its #, up to a size.
type shape struct{ name, start, item, end string }

var shapes = []shape{
	{"json", `{"items":[`, `{"id":"tx-#","amount":1250,"currency":"EUR","memo":"caf\u00e9"},`, `{}]}`},
	{"json-wide", `{`, `"k#":1,`, `"z":1}`},
	{"json-deep", strings.Repeat(`{"a":[`, 70), `"tx-#",`, "1" + strings.Repeat("]}", 70)},
	{"xml", `<Batch xmlns="urn:pay">`, `<Item id="tx-#"><Amount ccy="EUR">1250</Amount><Memo>café</Memo></Item>`, `</Batch>`},
	{"xml-wide", `<R>`, `<k#>1</k#>`, `</R>`},
	{"xml-deep", strings.Repeat("<a>", 140), `<b>tx-#</b>`, strings.Repeat("</a>", 140)},
}

func (s shape) message(size int) fields.Message {
	body := []byte(s.start)
	for i := uint32(0); len(body)+len(s.end) < size; i++ {
		// Scattered numbers, so that sorting has work to do.
		body = append(body, strings.ReplaceAll(s.item, "#", fmt.Sprintf("%08x", i*2654435761))...)
	}
	return fields.Message{Body: append(body, s.end...)}
}

func BenchmarkCanonical(b *testing.B) {
	plan := fields.NewPlan(nil, rules("", ""))
	for _, s := range shapes {
		for _, kib := range []int{1, 1 << 10, 10 << 10} {
			b.Run(fmt.Sprintf("%s/%dKiB", s.name, kib), func(b *testing.B) {
				m := s.message(kib << 10)
				b.SetBytes(int64(len(m.Body)))
				b.ReportAllocs()
				for b.Loop() {
					if _, ok := plan.Read(m).CanonicalBody(); !ok {
						b.Fatal("no digest")
					}
				}
			})
		}
	}
}

func TestMemoryGrowsInStepWithSize(t *testing.T) {
	allocatedPerByte := func(m fields.Message) float64 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		bodySum(t, m, rules("", ""))
		runtime.ReadMemStats(&after)
		return float64(after.TotalAlloc-before.TotalAlloc) / float64(len(m.Body))
	}
	for _, s := range shapes {
		small, large := allocatedPerByte(s.message(32<<10)), allocatedPerByte(s.message(512<<10))
		if large > 2*small+1 {
			t.Errorf("%s: allocation for each byte of the body went from %.1f to %.1f", s.name, small, large)
		}
	}
}
