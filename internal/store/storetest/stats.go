package storetest

import (
	"strconv"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
)

func (f *fixture) wantCounts(pending, confirmed, rejected, unknown int64) {
	f.Helper()
	stats, err := f.store.Stats(f.Context())
	f.must(err)
	equal(f, "counts", stats.Records, map[record.State]int64{
		record.Pending: pending, record.Confirmed: confirmed, record.Rejected: rejected, record.Unknown: unknown,
	})
	if stats.FreeBytes < -1 {
		f.Errorf("FreeBytes is %d", stats.FreeBytes)
	}
}

func testStats(f *fixture) {
	records := make([]record.Record, 100)
	for i := range records {
		records[i] = Pending(strconv.Itoa(i))
	}
	f.putAll(records)
	f.wantCounts(100, 0, 0, 0)

	finished := records[:80]
	for i := range finished {
		finished[i] = Finished(finished[i], record.Outcomes[i%len(record.Outcomes)], false)
	}
	f.putAll(finished)
	f.wantCounts(20, 20, 20, 20)

	f.put(deletion(records[0]))
	f.put(records[1])
	records[2].State = record.Rejected
	f.put(records[2])
	f.put(records[99])
	f.wantCounts(20, 19, 21, 19)
	f.reopen()
	f.wantCounts(20, 19, 21, 19)
}
