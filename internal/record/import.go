package record

import (
	"slices"
	"time"
)

// Import brings in a record from an export, unless its key is taken. The verdict is Stale if an earlier copy takes it.
type Import struct {
	Record Record
}

func (i *Import) apply(r *Result, at *Moment) {
	found, next := &r.Record, i.Record
	switch {
	case found.State == Catalog && next.State == Catalog:
		for _, theirs := range next.Schemes {
			r.mergeSchemeHistory(theirs, at)
		}
		return
	case found.State != Absent:
		if isOutdatedBy(found, &next) {
			r.Verdict = Stale
		}
		r.addTargets(next.Targets)
		return
	}
	next.Revision, next.Version, next.Lookup.Next = found.Revision, 0, time.Time{}
	next.Lookup.Paused = next.State.Listed() && !next.State.Settled()
	// The event's neighbours may not be imported, so it joins its line anew at the end.
	next.Delivery.Before, next.Delivery.After, next.Delivery.InLine = ID{}, ID{}, false
	if next.Running() {
		next.markUnknown(CauseImported, ByProxy, at)
	}
	if next.lapse(at); next.State != Absent {
		r.Record, r.Verdict, r.Changed = next, Applied, true
	} else if len(i.Record.Targets) > 0 {
		found.becomeAlias(i.Record.Namespace, at)
		r.addTargets(i.Record.Targets)
	}
}

// isOutdatedBy reports whether a record is an earlier copy of an exported one that has since moved on, as a rehearsed move leaves.
func isOutdatedBy(found, exported *Record) bool {
	isCopy := found.CreatedAt.Equal(exported.CreatedAt) || found.State == Rejected // a rejected key may have been released, and claimed anew
	// The earlier import dated a request that was running by its own clock.
	isOlder := exported.UpdatedAt.After(found.UpdatedAt) || found.Cause == CauseImported && exported.State.Settled()
	return found.State.Listed() && exported.State.Listed() && isCopy && isOlder && found.State != exported.State
}

// addTargets keeps the pointers of a record that is not imported, since other records' retries come through them.
func (r *Result) addTargets(targets []ID) {
	for _, target := range targets {
		if !slices.Contains(r.Record.Targets, target) {
			r.Record.Targets, r.Changed = with(r.Record.Targets, target), true
		}
	}
}

// Imported is the end of a whole import. It must reach ordered events in the order of their arrival.
type Imported struct{}

func (Imported) apply(r *Result, at *Moment) {
	if r.Record.Lookup.Paused {
		r.Record.Lookup.Paused = false
		r.Record.lapse(at)
		r.Verdict, r.Changed = Applied, true
	}
}
