package statement

import (
	"fmt"
	"iter"
	"time"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
)

// List names one of a report's lists.
type List string

// The lists.
const (
	Confirm      List = "confirm"
	Absent       List = "absent"
	Missing      List = "missing"
	Contradicted List = "contradicted"
	Duplicated   List = "duplicated"
	Unrecorded   List = "unrecorded"
	Ambiguous    List = "ambiguous"
)

// Lists has every list.
var Lists = []List{Confirm, Absent, Missing, Contradicted, Duplicated, Unrecorded, Ambiguous}

// Meaning says what the list holds.
func (l List) Meaning() string {
	return map[List]string{
		Confirm:      "unknown, and in the statement",
		Absent:       "unknown, and not in the statement",
		Missing:      "confirmed, and not in the statement",
		Contradicted: "rejected or cancelled, and in the statement",
		Duplicated:   "in the statement more than once",
		Unrecorded:   "in the statement, with no record at any time",
		Ambiguous:    "a reference that is missing, shared, or perhaps changed by a spreadsheet",
	}[l]
}

// Summary counts what a match has read.
type Summary struct {
	// Rows counts the statement's rows, and LeftOut those that the conditions turned down.
	Rows    int `json:"rows"`
	LeftOut int `json:"left_out"`
	// Records counts those of the period, and Agreed the ones that are confirmed and in the statement.
	Records int `json:"records"`
	Agreed  int `json:"agreed"`
	// OtherTimes counts the references whose one record was made outside the period.
	OtherTimes int      `json:"other_times"`
	Notes      []string `json:"notes,omitempty"`
}

// Report is the result of a match. It makes its entries as they are read, to save memory.
type Report struct {
	Summary

	query Query
	references
	records []summary
	sheets  []string
	blanks  []blank
	namings []naming
	// blankPayments counts the blanks that may be payments.
	blankPayments int
	// tooFewRows says that some of the confirmed records that are ambiguous cannot be in the statement.
	tooFewRows bool
	// unended is the reference in which the file stops, if it stops in one.
	unended string
	// provenUntil is when the statement's last confirmed record was made, in Unix microseconds.
	provenUntil int64
	lists       map[List][]listed
}

// listed is an entry, as places in the report's slices.
type listed struct {
	record, reference, blank int32
	why                      reason
}

const none = -1

func (r *Report) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// Entry is a record, a row, or both.
type Entry struct {
	// Key is the record's key or, with no record, the row's reference.
	Key string `json:"key"`
	// Reference is what was compared, if that is a label.
	Reference string       `json:"reference,omitzero"`
	ID        record.ID    `json:"id,omitzero"`
	Version   uint64       `json:"version,omitzero"`
	State     record.State `json:"state,omitzero"`
	CreatedAt time.Time    `json:"created_at,omitzero"`
	// Sheet and Line are those of the first row that has the reference, or may have it. Times counts the rows that do.
	Sheet string `json:"sheet,omitzero"`
	Line  int    `json:"line,omitzero"`
	Times int    `json:"times,omitzero"`
	// Releasable says that the statement proves that an absent record did not run.
	Releasable bool `json:"releasable,omitzero"`
	// Why says what makes an entry ambiguous, or stands against its release.
	Why string `json:"why,omitzero"`
}

// Count returns the length of a list.
func (r *Report) Count(name List) int { return len(r.lists[name]) }

// Entries yields a list: its records by creation, and its rows in the file's order.
func (r *Report) Entries(name List) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		for _, item := range r.lists[name] {
			entry := r.entry(item)
			if entry.Releasable = name == Absent && item.why.allowsRelease(); !yield(entry) {
				return
			}
		}
	}
}

func (r *Report) entry(item listed) (entry Entry) {
	var at place
	var row string
	if item.reference != none {
		ref := &r.refs[item.reference]
		at, row, entry.Key, entry.Reference, entry.Times = ref.place, ref.text, ref.text, ref.text, int(ref.rows)
	} else if item.record == none {
		at = r.blanks[item.blank].place
	}
	if item.record != none {
		kept := &r.records[item.record]
		entry.ID, entry.Version, entry.State, entry.CreatedAt = kept.id, kept.version, kept.State(), time.UnixMicro(kept.created).UTC()
		if entry.Key, entry.Reference = kept.key, kept.reference; kept.reference != row {
			entry.Times = 0
		}
	}
	if r.query.Label == "" {
		entry.Reference = ""
	}
	if entry.Line = int(at.line); at.sheet > 0 {
		entry.Sheet = r.sheets[at.sheet-1]
	}
	entry.Why = item.why.explain(row)
	return entry
}

// Decision is what a statement shows of one record, at the version that was matched.
type Decision struct {
	ID      record.ID      `json:"id"`
	Version uint64         `json:"version"`
	Outcome record.Outcome `json:"outcome"`
}

// Decisions returns the confirmations, and if asked the releases that the statement proves.
// It refuses to release by a statement that lacks a confirmed record.
func (r *Report) Decisions(releaseAbsent bool) (decisions []Decision, err error) {
	if missing := r.Count(Missing); releaseAbsent && missing > 0 {
		return nil, fmt.Errorf("absent records cannot be released while the list missing is not empty (it has %d): the statement lacks "+
			"confirmed records, so it may lack others that were paid. Check its period, its column and any where, or apply without releasing", missing)
	}
	for entry := range r.Entries(Confirm) {
		decisions = append(decisions, Decision{entry.ID, entry.Version, record.OutcomeConfirmed})
	}
	for entry := range r.Entries(Absent) {
		if releaseAbsent && entry.Releasable {
			decisions = append(decisions, Decision{entry.ID, entry.Version, record.OutcomeReleased})
		}
	}
	return decisions, nil
}
