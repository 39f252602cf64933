package record

import (
	"slices"
	"time"
)

// Duplicate is a request that a dry run forwarded although its key has a record, and that moved
// money or may have. A record that says otherwise must not outlast the dry run.
type Duplicate struct {
	// Claim is the request, and Conflicts says that it is not the record's own.
	Claim     *Claim
	Conflicts bool
	// Outcome is confirmed or unknown. Cause is set with either, since a conflicting success can leave the record unknown.
	Outcome Outcome
	Cause   Cause
	Answer  Answer
	// Labels are those that were read from the response.
	Labels []Label
}

func (d *Duplicate) apply(r *Result, at *Moment) {
	found := &r.Record
	// The success of another request says nothing of one that may have run.
	confirms := d.Outcome == OutcomeConfirmed && (!d.Conflicts || found.State.Settled())
	if !found.State.Listed() || found.State == Confirmed || found.RetryVerdict() == InProgress && !confirms {
		return
	}
	if request := d.Claim.requestAs(found.ID); found.State.Settled() {
		// Retries, look-ups and statements must be about the request that moved money, and not one that it corrected.
		found.Method, found.Path, found.Fingerprint = request.Method, request.Path, request.Fingerprint
		found.Labels, found.KeepResponse = request.Labels, request.KeepResponse
		found.addLabels(d.Labels)
	} else if d.Conflicts {
		// Either request may have run, so a label of only one must not settle the key.
		found.Labels = slices.DeleteFunc(slices.Clone(found.Labels), func(label Label) bool { return !slices.Contains(request.Labels, label) })
	} else {
		found.addLabels(d.Labels)
	}
	if confirms {
		entry := Entry{At: at.Now, By: ByBackend, Detail: "a duplicate succeeded in a dry run"}
		if d.Conflicts {
			entry.Detail = "another request under this key succeeded in a dry run, and took the record over"
		}
		if found.Running() {
			entry.By = ByProxy // the backend has yet to answer the first request
		}
		r.decide(OutcomeConfirmed, d.Answer, entry, at)
		return
	}
	// A rejection must not be replayed, since its caller would try again under a new key.
	// And only what the ledger says after this transmission can release the key.
	found.note(Entry{At: at.Now, Event: eventResent, By: ByClient, Detail: "in a dry run"})
	found.SettledAt, found.SettledBy, found.HasResponse, found.Footprint.Stranger = time.Time{}, "", false, false
	found.Status, found.Resends = d.Answer.Status, found.Resends+1
	found.markUnknown(d.Cause, ByBackend, at)
	r.Verdict, r.Changed = Applied, true
}
