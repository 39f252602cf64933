package console

import (
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/caddyidempotency/caddy-idempotency/internal/admin"
	"github.com/caddyidempotency/caddy-idempotency/internal/engine"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
)

func TestEveryStateAndCauseHasWords(t *testing.T) {
	for _, state := range record.States {
		if states[state].Meaning == "" {
			t.Errorf("the state %s has no words", state)
		}
	}
	for _, cause := range record.Causes {
		if causes[cause] == "" {
			t.Errorf("the cause %s has no words", cause)
		}
	}
}

// These are the pages that the tests of the real binary cannot easily reach.
func TestRarePages(t *testing.T) {
	now := time.Date(2027, 1, 31, 9, 0, 0, 0, time.UTC)
	v := &visit{Now: now, service: admin.Service{Engine: &engine.Engine{}}}
	top := frame{visit: v}
	late := []record.Audit{{Action: record.ActionLateResult, Key: "k", At: now}}
	overdue := admin.Record{State: record.Unknown, CreatedAt: now.Add(-75 * time.Hour), Lookup: record.Lookup{Count: 3, Result: "HTTP 404", Next: now}}
	for want, p := range map[string]page{
		"contradicts the decision on":     overviewPage{frame: top, Contradictions: late},
		"answer contradicts a decision</": trailPage{frame: top, AuditPage: admin.AuditPage{Entries: late}},
		"3 days":                          overviewPage{frame: top, Unknown: admin.Page{Records: []admin.Record{overdue}}},
		"HTTP 404":                        recordPage{frame: top, Record: &overdue},
		"A retry is told to wait":         recordPage{frame: top, Record: &admin.Record{State: record.Pending, Deadline: now}},
		"cannot be read:</strong> key":    recordPage{frame: top, Record: &admin.Record{State: record.Confirmed, ResponseError: "key"}},
	} {
		w := httptest.NewRecorder()
		v.w = w
		if v.render(200, p); !strings.Contains(w.Body.String(), want) {
			t.Errorf("want %q in %s", want, w.Body)
		}
	}
}
