package console

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/caddyidempotency/caddy-idempotency/internal/admin"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
)

type trailPage struct {
	frame
	admin.AuditPage
	Later bool
	// Released is the release that the reader has just made.
	Released *record.Audit
}

func (trailPage) file() string { return "audit.html" }

func (v *visit) audit(params url.Values) error {
	trail, err := v.auditPage(params.Get("cursor"))
	if err != nil {
		return err
	}
	p := trailPage{frame: frame{visit: v, Title: "Audit trail", Tab: "audit"}, AuditPage: trail, Later: params.Get("cursor") != ""}
	// The notice comes from the trail, so that a link cannot make one up.
	if i := slices.IndexFunc(trail.Entries, func(entry record.Audit) bool {
		return entry.RecordID.String() == params.Get("saved") && entry.Outcome == record.OutcomeReleased && entry.Actor == v.Actor
	}); i >= 0 {
		p.Released = &trail.Entries[i]
	}
	v.render(http.StatusOK, p)
	return nil
}

func (v *visit) auditPage(cursor string) (admin.AuditPage, error) {
	return v.service.Audit(v.r.Context(), url.Values{"limit": {strconv.Itoa(pageSize)}, "cursor": {cursor}})
}
