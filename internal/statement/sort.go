package statement

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
)

// sort puts each record and each reference into its lists.
func (r *Report) sort() {
	suspected := r.sortAbsent()
	for i := range r.records {
		if kept := &r.records[i]; kept.inPeriod {
			r.sortPresent(int32(i), suspected)
		}
	}
	for i := range r.refs {
		r.sortReference(int32(i), suspected)
	}
	for i, row := range r.blanks {
		item := listed{record: none, reference: none, blank: int32(i), why: rowBlank}
		if row.mayBePayment {
			item.why = paymentBlank
		}
		r.list(Ambiguous, item)
	}
	r.judgeAbsent()
}

func (r *Report) list(name List, item listed) { r.lists[name] = append(r.lists[name], item) }

// sortAbsent sorts the records whose reference is in no row. It returns the references that may stand for one of them.
func (r *Report) sortAbsent() (suspected map[int32]bool) {
	suspected = map[int32]bool{}
	similar := sync.OnceValue(func() *lookalikes { return newLookalikes(r) })
	var changedConfirmed int32
	for i := range r.records {
		kept := &r.records[i]
		ref, state := r.find(kept.reference), kept.State()
		if !kept.inPeriod || ref != nil && ref.rows > 0 || state == record.Queued || state == record.Pending {
			continue
		}
		item := listed{record: int32(i), reference: none}
		if ref != nil {
			item.reference, item.why = ref.at, ref.doubt
		}
		switch {
		case kept.reference == "":
			item.why = recordBlank
		case ref != nil && ref.mayCount():
		case r.unended != "" && strings.HasPrefix(kept.reference, r.unended) && (state == record.Unknown || r.isOpen(r.unended)):
			item.reference, item.why = r.find(r.unended).at, unended
			suspected[item.reference] = true
		default:
			if row, why := similar().find(kept.reference, state == record.Unknown); row != nil {
				item.reference, item.why = row.at, why
				if suspected[item.reference] = true; state == record.Confirmed {
					changedConfirmed++
				}
			} else if state == record.Unknown && ref.records > 1 {
				item.why = shared
			}
		}
		switch {
		case item.why != noReason && item.why != leftOut:
			r.list(Ambiguous, item)
		case state == record.Unknown:
			r.list(Absent, item)
		case state == record.Confirmed:
			r.list(Missing, item)
		}
	}
	r.tooFewRows = changedConfirmed > 0 && changedConfirmed > r.spareRows(slices.AppendSeq(similar().rounded, maps.Keys(suspected)))
	return suspected
}

// spareRows counts the rows of these references that no confirmed record of their own accounts for.
func (r *Report) spareRows(references []int32) (spare int32) {
	slices.Sort(references)
	for _, at := range slices.Compact(references) {
		ref := &r.refs[at]
		if spare += max(ref.rows, 1); ref.record > 0 && r.records[ref.record-1].State() == record.Confirmed {
			spare--
		}
	}
	return spare
}

// isOpen reports whether a reference would confirm a record, or has none.
func (r *Report) isOpen(text string) bool {
	ref := r.find(text)
	return ref.record == 0 || r.records[ref.record-1].State() == record.Unknown
}

// sortPresent sorts a record if its reference is in a row.
func (r *Report) sortPresent(at int32, suspected map[int32]bool) {
	kept := &r.records[at]
	ref := r.find(kept.reference)
	if ref == nil || ref.rows == 0 {
		return
	}
	item := listed{record: at, reference: ref.at}
	switch state := kept.State(); {
	case ref.records > 1:
		item.why = shared
		r.list(Ambiguous, item)
	case kept.doubt != noReason:
		item.why = kept.doubt
		r.list(Ambiguous, item)
	case suspected[ref.at]:
		item.why = resembles
		r.list(Ambiguous, item)
	case state == record.Unknown:
		r.list(Confirm, item)
	case state == record.Confirmed:
		r.Agreed++
		r.provenUntil = max(r.provenUntil, kept.created)
	case state.Settled():
		r.list(Contradicted, item)
	}
}

// sortReference sorts what a row says beyond the records of the period.
func (r *Report) sortReference(at int32, suspected map[int32]bool) {
	ref := &r.refs[at]
	if ref.rows == 0 {
		return
	}
	item := listed{record: none, reference: at}
	switch {
	case ref.inPeriod:
	case ref.records > 1:
		r.list(Ambiguous, listed{record: none, reference: at, why: shared})
	case ref.records == 1:
		if r.OtherTimes++; ref.record > 0 && !suspected[at] && r.records[ref.record-1].State() == record.Confirmed {
			r.provenUntil = max(r.provenUntil, r.records[ref.record-1].created)
		}
	case hasLostDigits(ref.text):
		r.list(Ambiguous, listed{record: none, reference: at, why: lostDigits})
		return // Equal rows may stand for different references, so they are no duplicates.
	case suspected[at]:
		r.list(Ambiguous, listed{record: none, reference: at, why: resembles})
		return
	case ref.mayBeTotal:
		r.Rows -= int(ref.rows)
		return
	default:
		r.list(Unrecorded, item)
	}
	if ref.rows > 1 {
		if ref.records == 1 {
			item.record = ref.record - 1
		}
		r.list(Duplicated, item)
	}
}

// judgeAbsent says for each absent record what, if anything, stands against its release.
func (r *Report) judgeAbsent() {
	for i := range r.lists[Absent] {
		item := &r.lists[Absent][i]
		switch kept := &r.records[item.record]; {
		case kept.running:
			item.why = running
		case kept.resent && r.query.FromAnswer:
			item.why = oneOfSeveral
		case len(r.lists[Missing]) > 0:
			item.why = notWhole
		case r.tooFewRows:
			item.why = tooFewRows
		case r.blankPayments > 0:
			item.why = mayBeBlank
		case r.provenUntil <= kept.lastSent:
			item.why = unproven
		}
	}
	if r.blankPayments > 0 && len(r.lists[Absent]) > 0 {
		r.note("Rows that have no reference and may be payments: %d. Each may be one of the absent records, so none of those can be released. "+
			"Fill them in, or leave them out with where.", r.blankPayments)
	} else if len(r.blanks) > 0 && len(r.lists[Absent]) > 0 {
		r.note("Rows with no reference: %d. They read like no row that has one, so they are taken for fees and the like. "+
			"Check them in the list ambiguous before you release.", len(r.blanks))
	}
	if r.Records == 0 {
		r.note("The namespace has no records in this period: check the times and their zone.")
	} else if !slices.ContainsFunc(r.records, func(kept summary) bool { return kept.reference != "" }) {
		r.note("No record of this period has the label %s.", r.query.Label)
	}
}
