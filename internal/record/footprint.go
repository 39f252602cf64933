package record

// Footprint is the room that a record takes, which counts against its caller.
type Footprint struct {
	// Response and Request are the sizes of the blobs.
	Response int64 `json:"response,omitzero"`
	Request  int64 `json:"request,omitzero"`
	// Charged is what the caller's usage includes for this record. It is zero
	// for a record that was last written in format 1.
	Charged int64 `json:"charged,omitzero"`
	// Stranger marks a refusal to a caller that had never succeeded. Anyone can
	// make those with an invented credential, so they share one budget.
	Stranger bool `json:"stranger,omitzero"`
}

// Overhead is charged for a record itself, with its index entries.
const Overhead = 1 << 10

// Charge returns what the record should count for. A first claim counts only once it has ended.
func (r *Record) Charge() int64 {
	if !r.State.Listed() || r.State == Pending && !r.HasRequest {
		return 0
	}
	charge := int64(Overhead)
	if r.HasResponse {
		charge += r.Footprint.Response
	}
	if r.HasRequest {
		charge += r.Footprint.Request
	}
	return charge
}

// IsCounted reports whether the caller's usage includes all of the record. Format 1 kept no sizes.
func (r *Record) IsCounted() bool {
	return r.Footprint.Charged == r.Charge() && (!r.HasResponse || r.Footprint.Response > 0)
}

// Recharge brings the footprint up to date, as the record is written.
func (r *Record) Recharge() {
	if !r.HasResponse {
		r.Footprint.Response = 0
	}
	if !r.HasRequest {
		r.Footprint.Request = 0
	}
	r.Footprint.Charged = r.Charge()
}

// Succeeded reports whether the record shows that the backend knows its caller.
func (r *Record) Succeeded() bool { return r.State == Confirmed && r.Status/100 == 2 }

// IsTurnedAway reports whether a backend gives this status to callers that it does not know.
func IsTurnedAway(status int) bool { return status == 400 || status >= 403 && status <= 405 }

// Forget frees a stranger's key to make room.
type Forget struct {
	// Keep takes the record out of the strangers' budget instead.
	Keep bool
}

func (f Forget) apply(r *Result, at *Moment) {
	if !r.Record.Footprint.Stranger {
		return
	}
	r.Verdict, r.Changed, r.Record.Footprint.Stranger = Applied, true, false
	if !f.Keep {
		r.release(Entry{At: at.Now, By: ByProxy}, at)
	}
}

// Rewrite stores a record again as it is, which seals it under the newest key.
type Rewrite struct{}

func (Rewrite) apply(r *Result, _ *Moment) {
	if r.Record.State.Listed() {
		r.Verdict, r.Changed = Applied, true
	}
}
