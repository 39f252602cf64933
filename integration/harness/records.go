package harness

import (
	"net/http"
	"net/url"
	"time"
)

// Record is what the admin API shows, as far as tests share it.
type Record struct {
	ID, Namespace, Key, State, Cause, Method, Path string
	Version                                        uint64
	Labels                                         map[string]string
	CreatedAt                                      time.Time `json:"created_at"`
	Lookup                                         struct {
		Count      int
		Result     string
		Last, Next time.Time
	}
}

// Records lists every record that a query selects, through all its pages.
func (p *Proxy) Records(query string) (records []Record) {
	p.t.Helper()
	for cursor := ""; ; {
		var page struct {
			Records []Record
			Next    string
		}
		Decode(p.t, p.Admin(http.MethodGet, "/idempotency/records?cursor="+cursor+"&"+query, ""), &page)
		if records, cursor = append(records, page.Records...), page.Next; cursor == "" {
			return records
		}
	}
}

// Record returns the one record with this key, or the zero record if there is none.
func (p *Proxy) Record(key string) Record {
	p.t.Helper()
	records := p.Records("key=" + url.QueryEscape(key))
	if len(records) > 1 {
		p.t.Fatalf("key %q has %d records", key, len(records))
	}
	return append(records, Record{})[0]
}

// AwaitState waits until the key's record has this state, or is gone if the state is "".
func (p *Proxy) AwaitState(key, state string) (record Record) {
	p.t.Helper()
	Eventually(p.t, "the state of "+key+" is "+state, func() bool {
		record = p.Record(key)
		return record.State == state
	})
	return record
}

// Counts returns the number of records in each state.
func (p *Proxy) Counts() map[string]int {
	p.t.Helper()
	var stats struct{ Records map[string]int }
	Decode(p.t, p.Admin(http.MethodGet, "/idempotency/stats", ""), &stats)
	return stats.Records
}
