package console

import (
	"net/http"
	"strconv"

	"github.com/caddyidempotency/caddy-idempotency/internal/admin"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
)

// releasePage asks again, since a release lets the request run a second time.
type releasePage struct {
	frame
	Record *admin.Record
	Form   form
}

func (releasePage) file() string { return "release.html" }

func (v *visit) settle(idText string) error {
	id, err := admin.ParseID(idText)
	if err != nil {
		return err
	}
	typed, err := readForm(v.w, v.r)
	if err != nil {
		return err
	}
	if err := v.decide(id, typed); err != nil {
		v.handBack(id, typed, err)
	}
	return nil
}

var errStale = refuse(http.StatusConflict, "This record changed while your page was open. Read its history before you decide again.")

func (v *visit) decide(id record.ID, typed form) error {
	found, err := v.service.Get(v.r.Context(), id)
	if err != nil {
		return err
	}
	// The service would also release a rejected record. The version ties the
	// decision to the state that is checked here.
	if found.State != record.Unknown || typed.Version != strconv.FormatUint(found.Version, 10) {
		return errStale
	}
	p := frame{visit: v, Title: "Record " + visible(found.Key)}
	if typed.Step == stepBack {
		v.render(http.StatusOK, recordPage{frame: p, Record: &found, Form: typed})
		return nil
	}
	given, err := typed.resolution(v.Actor, found.Version)
	if err != nil {
		return err
	}
	releases := given.Outcome == record.OutcomeReleased
	if releases && typed.Step != stepRelease {
		p.Title = "Release this key?"
		v.render(http.StatusOK, releasePage{p, &found, typed})
		return nil
	}
	if _, err := v.service.Resolve(v.r.Context(), id, given); err != nil {
		return err
	}
	if releases {
		v.redirect("?page=audit&saved=" + id.String())
	} else {
		v.redirect("?record=" + id.String() + "&saved")
	}
	return nil
}

// handBack shows why a decision was not saved, with the record as it is now
// and everything that was typed.
func (v *visit) handBack(id record.ID, typed form, cause error) {
	p := recordPage{frame: frame{visit: v, Title: "Not saved"}, Form: typed}
	found, err := v.service.Get(v.r.Context(), id)
	if err == nil {
		p.Record = &found
	}
	status := admin.StatusOf(cause)
	switch {
	case status == http.StatusServiceUnavailable:
		p.Title = "Perhaps not saved" // a write may succeed and lose its acknowledgement
		p.Problem = v.explain(cause) + " Look at the record before you decide again."
	case admin.StatusOf(err) == http.StatusNotFound:
		status = http.StatusConflict
		p.Problem = "This record changed while your page was open: it has been released, and is gone. The audit trail says more."
	case err == nil && found.State != record.Unknown:
		status = http.StatusConflict
		p.Problem = "This record has changed: it is now " + string(found.State) + ", and only an unknown record can be settled here."
	default:
		p.Problem = v.explain(cause)
	}
	v.render(status, p)
}
