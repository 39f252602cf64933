package console

import (
	"cmp"
	"encoding/json"
	"errors"
	"mime"
	"net/http"
	"strconv"
	"strings"

	"github.com/caddyidempotency/caddy-idempotency/internal/admin"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
)

// maxForm is the most bytes in a posted form, as the browser encodes it.
const maxForm = 1 << 20

// form is a decision as it was typed.
type form struct {
	Version, Outcome, Reason  string
	Status, ContentType, Body string
	// Step is the button that was pressed when a release was asked about again.
	Step string
}

const (
	stepRelease = "release"
	stepBack    = "back"
)

func readForm(w http.ResponseWriter, r *http.Request) (form, error) {
	r.Body = http.MaxBytesReader(w, r.Body, maxForm)
	if err := r.ParseForm(); err != nil {
		if _, large := errors.AsType[*http.MaxBytesError](err); large {
			return form{}, refuse(http.StatusRequestEntityTooLarge, "The form is over the limit of 1 MiB, so nothing was changed. Go back, and shorten the response.")
		}
		return form{}, refuse(http.StatusBadRequest, "The form cannot be read, so nothing was changed. Go back, and send it again.")
	}
	// A browser sends each line break as CRLF, whatever was typed.
	field := func(name string) string { return strings.ReplaceAll(r.PostForm.Get(name), "\r\n", "\n") }
	return form{
		Version: field("version"), Outcome: field("outcome"), Reason: field("reason"), Step: field("step"),
		Status: strings.TrimSpace(field("status")), ContentType: strings.TrimSpace(field("content_type")), Body: field("body"),
	}, nil
}

// HasResponse reports whether any of a response was typed.
func (f form) HasResponse() bool { return f.Status != "" || strings.TrimSpace(f.Body) != "" }

func (f form) resolution(actor string, version uint64) (admin.Resolution, error) {
	outcome, err := admin.ParseOutcome(f.Outcome)
	given := admin.Resolution{Outcome: outcome, Version: version, Actor: actor, Reason: f.Reason}
	switch {
	case err != nil:
		return given, refuse(http.StatusBadRequest, "Choose what happened to the request.")
	case strings.TrimSpace(f.Reason) == "":
		return given, refuse(http.StatusBadRequest, "Give a reason: the audit trail says who decided, and why.")
	case outcome != record.OutcomeReleased && f.HasResponse():
		given.Response, err = f.response()
	}
	return given, cmp.Or(err, admin.CheckSignature(actor, f.Reason))
}

func (f form) response() (*admin.Response, error) {
	status, err := strconv.Atoi(f.Status)
	if err != nil || status < 200 || status > 599 {
		return nil, refuse(http.StatusBadRequest, "Give the response a status from 200 to 599, such as 201, or leave its status and body empty.")
	}
	answer := &admin.Response{Status: status}
	if strings.TrimSpace(f.Body) == "" {
		return answer, nil
	}
	contentType := cmp.Or(f.ContentType, "application/json")
	kind, _, err := mime.ParseMediaType(contentType)
	if err != nil || !strings.Contains(kind, "/") {
		return nil, refuse(http.StatusBadRequest, "Give the response a content type such as application/json or text/xml.")
	}
	// Every retry will get these bytes, and they cannot be corrected here afterwards.
	if strings.HasSuffix(kind, "/json") || strings.HasSuffix(kind, "+json") {
		if err := json.Unmarshal([]byte(f.Body), new(json.RawMessage)); err != nil {
			return nil, refuse(http.StatusBadRequest, "The response’s body is not valid JSON ("+err.Error()+"). Correct it, or change the content type.")
		}
	}
	answer.Headers, answer.Body = map[string]admin.Values{"Content-Type": {contentType}}, &f.Body
	return answer, nil
}
