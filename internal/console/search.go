package console

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/caddyidempotency/caddy-idempotency/internal/admin"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
)

type searchPage struct {
	frame
	Params     url.Values
	Namespaces []string
	Found      admin.Page
	Problem    string
}

func (searchPage) file() string { return "search.html" }

// At is the address of the same search from a cursor.
func (p searchPage) At(cursor string) string {
	params := maps.Clone(p.Params)
	params.Set("cursor", cursor)
	return "?" + params.Encode()
}

func (v *visit) search(params url.Values) error {
	p := searchPage{
		frame: frame{visit: v, Title: "Search", Tab: "search"}, Params: params,
		Namespaces: slices.Sorted(maps.Keys(v.service.Engine.Namespaces)),
	}
	key := params.Get("key")
	found, err := v.find(params, key)
	if trimmed := strings.TrimSpace(key); err == nil && len(found.Records) == 0 {
		// Pasted text often has spaces around it, or is the id from an error.
		if id, invalid := record.ParseID(trimmed); invalid == nil {
			v.redirect("?record=" + id.String())
			return nil
		} else if trimmed != key {
			found, err = v.find(params, trimmed)
		}
	}
	status := http.StatusOK
	if p.Found = found; err != nil {
		status, p.Problem = admin.StatusOf(err), v.explain(err)
	}
	v.render(status, p)
	return nil
}

func (v *visit) find(params url.Values, key string) (admin.Page, error) {
	filters := url.Values{
		"key": {key}, "limit": {strconv.Itoa(pageSize)},
		"since": {midnight(params.Get("since"), 0)}, "until": {midnight(params.Get("until"), 1)},
	}
	for _, name := range []string{"label", "state", "cause", "namespace", "cursor"} {
		filters.Set(name, strings.TrimSpace(params.Get(name)))
	}
	query, err := admin.ParseQuery(filters, v.Now)
	if err != nil {
		return admin.Page{}, err
	}
	return v.service.List(v.r.Context(), query)
}

// midnight is the start of a date, or of some days after it. Other text is
// left for the admin API's rules, which take times and ages.
func midnight(text string, daysAfter int) string {
	day, err := time.Parse(time.DateOnly, text)
	if err != nil {
		return text
	}
	return day.AddDate(0, 0, daysAfter).Format(time.RFC3339)
}
