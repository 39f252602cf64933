// Package console is the web page on which people without a shell read records
// and settle unknown ones. It needs no script, and loads nothing from outside.
//
// A page is chosen by its query alone, and every link is only a query, so the
// console works under any path without knowing it.
package console

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/caddyidempotency/caddy-idempotency/internal/admin"
	"github.com/caddyidempotency/caddy-idempotency/internal/engine"
)

// Names is a list of actors, in which "*" stands for anyone with a name.
type Names []string

func (n Names) admit(actor string) bool {
	return strings.TrimSpace(actor) != "" && (slices.Contains(n, actor) || slices.Contains(n, "*"))
}

// Console serves the pages.
type Console struct {
	Engine engine.Source
	// Viewers may read. Resolvers may read, and settle unknown records.
	Viewers, Resolvers Names
}

// visit is one request, and what every page knows of it.
type visit struct {
	Actor      string
	MayResolve bool
	Now        time.Time

	w       http.ResponseWriter
	r       *http.Request
	service admin.Service
}

var crossOrigin = http.NewCrossOriginProtection()

// Serve answers a request from an actor, whom the caller has authenticated.
func (c *Console) Serve(w http.ResponseWriter, r *http.Request, actor string) {
	protect(w.Header())
	v := &visit{Actor: actor, MayResolve: c.Resolvers.admit(actor), Now: time.Now(), w: w, r: unescort(r)}
	if !v.MayResolve && !c.Viewers.admit(actor) {
		v.turnAway()
	} else if err := v.serve(c.Engine); err != nil {
		v.fail(err)
	}
}

func (v *visit) serve(source engine.Source) error {
	posts := v.r.Method == http.MethodPost
	switch {
	case !posts && v.r.Method != http.MethodGet && v.r.Method != http.MethodHead:
		v.w.Header().Set("Allow", "GET, HEAD, POST")
		return refuse(http.StatusMethodNotAllowed, "The console takes only GET, HEAD and POST.")
	case crossOrigin.Check(v.r) != nil:
		return refuse(http.StatusForbidden, "This form came from another site, so nothing was changed. Open the record in the console, and decide there.")
	case posts && !v.MayResolve:
		return refuse(http.StatusForbidden, "You may read records, but not settle them. Nothing was changed.")
	}
	params, err := url.ParseQuery(v.r.URL.RawQuery)
	if err != nil {
		return refuse(http.StatusBadRequest, "The address cannot be read. Check that it was copied whole.")
	}
	held, err := source(v.r.Context())
	if err != nil {
		return err
	}
	defer held.Release()
	v.service = admin.Service{Engine: held}
	if posts {
		return v.settle(params.Get(settleParam))
	}
	return v.show(params)
}

func (v *visit) show(params url.Values) error {
	if id := cmp.Or(params.Get("record"), params.Get(settleParam)); id != "" {
		return v.record(id, params.Has("saved"))
	}
	switch params.Get("page") {
	case "", "overview":
		return v.overview()
	case "search":
		return v.search(params)
	case "audit":
		return v.audit(params)
	case "icon":
		v.w.Header().Set("Content-Type", "image/svg+xml")
		_, _ = v.w.Write(icon)
		return nil
	default:
		return refuse(http.StatusNotFound, "The console has no such page.")
	}
}

// redirect leaves the query for the browser to resolve. [http.Redirect] would
// add the path, from which a prefix may have been stripped.
func (v *visit) redirect(query string) {
	v.w.Header().Set("Location", query)
	v.w.WriteHeader(http.StatusSeeOther)
}

func refuse(status int, message string) error { return &admin.Error{Status: status, Message: message} }
