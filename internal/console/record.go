package console

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/caddyidempotency/caddy-idempotency/internal/admin"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
)

// maxShown is the most bytes of a stored body on a page, and of its headers.
const maxShown = 64 << 10

type recordPage struct {
	frame
	// Record is nil if a form was posted for one that is gone or cannot be read.
	Record *admin.Record
	Saved  bool
	// Form is what was typed, and Problem why it was not saved.
	Form    form
	Problem string
}

func (recordPage) file() string { return "record.html" }

// Settles reports whether the page offers the form.
func (p recordPage) Settles() bool {
	return p.MayResolve && p.Record != nil && p.Record.State == record.Unknown
}

// Observed reports whether the record's namespace is in a dry run.
func (p recordPage) Observed() bool {
	namespace := p.service.Engine.Namespaces[p.Record.Namespace]
	return namespace != nil && namespace.Observes
}

func (v *visit) record(idText string, saved bool) error {
	id, err := admin.ParseID(idText)
	if err != nil {
		return err
	}
	found, err := v.service.Get(v.r.Context(), id)
	if admin.StatusOf(err) == http.StatusNotFound {
		return refuse(http.StatusNotFound, "There is no such record now. It may have been released or have expired. The audit trail lists releases that were decided.")
	} else if err != nil {
		return err
	}
	v.render(http.StatusOK, recordPage{
		frame: frame{visit: v, Title: "Record " + visible(found.Key)}, Record: &found,
		Saved: saved && found.SettledBy == record.ByOperator,
	})
	return nil
}

// excerpt is the start of a text.
type excerpt struct {
	Text string
	// Cut says how much is shown, if that is not all.
	Cut string
}

func excerptOf(text string) excerpt {
	if len(text) <= maxShown {
		return excerpt{Text: text}
	}
	return excerpt{
		strings.ToValidUTF8(text[:maxShown], ""),
		"the first " + humanize.IBytes(maxShown) + " of " + humanize.IBytes(uint64(len(text))),
	}
}

// Body is the stored body, in base64 if it is not text.
func (p recordPage) Body() excerpt {
	if text := p.Record.Response.Body; text != nil {
		return excerptOf(*text)
	}
	return excerptOf(p.Record.Response.BodyBase64)
}

// Headers is the stored headers and then trailers, a line for each value.
func (p recordPage) Headers() excerpt {
	var lines strings.Builder
	for _, fields := range []map[string]admin.Values{p.Record.Response.Headers, p.Record.Response.Trailers} {
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			for _, value := range fields[name] {
				lines.WriteString(name + ": " + value + "\n")
			}
		}
	}
	return excerptOf(lines.String())
}
