package admin

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/caddyserver/caddy/v2"

	"github.com/caddyidempotency/caddy-idempotency/internal/identity"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
)

// The size of a page. A larger limit gets MaxLimit, and a cursor for the rest.
const (
	DefaultLimit = 100
	MaxLimit     = 10000
)

// ParseQuery reads the filters of a list. An empty value is no filter.
func ParseQuery(params url.Values, now time.Time) (query store.Query, err error) {
	if err := checkNames(params, "key", "state", "namespace", "cause", "label", "since", "until", "limit", "cursor"); err != nil {
		return query, err
	}
	query.Key, query.Namespace = params.Get("key"), strings.TrimSpace(params.Get("namespace"))
	if query.State, err = oneOf("state", params.Get("state"), record.States); err != nil {
		return query, err
	}
	if query.Cause, err = oneOf("cause", params.Get("cause"), record.Causes); err != nil {
		return query, err
	}
	if label := params.Get("label"); label != "" {
		query.Label.Name, query.Label.Value, _ = strings.Cut(label, ":")
		if identity.CheckName(query.Label.Name) != nil || query.Label.Value == "" {
			return query, badRequest("label is %.80q: write name:value", label)
		}
	}
	if query.Since, err = parseTime("since", params.Get("since"), now); err != nil {
		return query, err
	}
	if query.Until, err = parseTime("until", params.Get("until"), now); err != nil {
		return query, err
	}
	var from cursor
	query.Limit, from, err = parsePaging(params)
	query.After = from.Position
	return query, err
}

// checkNames refuses a misspelt filter, which would otherwise select everything.
func checkNames(params url.Values, allowed ...string) error {
	for name, values := range params {
		switch {
		case !slices.Contains(allowed, name):
			return badRequest("unknown parameter %.80q: use %s", name, strings.Join(allowed, ", "))
		case len(values) > 1:
			return badRequest("%s is given more than once: give it once", name)
		case !utf8.ValidString(values[0]) || strings.ContainsRune(values[0], 0):
			return badRequest("%s is not UTF-8 text", name)
		}
	}
	return nil
}

func oneOf[T ~string](name, text string, allowed []T) (T, error) {
	value := T(strings.ToLower(strings.TrimSpace(text)))
	if value != "" && !slices.Contains(allowed, value) {
		return "", badRequest("%s is %.80q: use one of %v", name, text, allowed)
	}
	return value, nil
}

func parseTime(name, text string, now time.Time) (time.Time, error) {
	if text = strings.TrimSpace(text); text == "" {
		return time.Time{}, nil
	}
	if age, err := caddy.ParseDuration(text); err == nil && age >= 0 {
		return now.Add(-age).Truncate(time.Microsecond), nil
	}
	// A + that was not escaped arrives as a space.
	at, err := time.Parse(time.RFC3339, strings.ToUpper(strings.ReplaceAll(text, " ", "+")))
	if err != nil {
		return at, badRequest("%s is %.80q: write a time such as 2027-01-31T09:00:00Z, or an age such as 90m or 2d", name, text)
	}
	return at.Truncate(time.Microsecond), nil
}

func parsePaging(params url.Values) (limit int, from cursor, err error) {
	limit = DefaultLimit
	if text := strings.TrimSpace(params.Get("limit")); text != "" {
		if limit, err = strconv.Atoi(text); err != nil || limit < 1 {
			return 0, from, badRequest("limit is %.80q: use a number from 1 to %d", text, MaxLimit)
		}
	}
	if text := params.Get("cursor"); text != "" {
		if from, err = parseCursor(text); err != nil {
			return 0, from, badRequest("the cursor is not valid: pass the next of the page before, unchanged")
		}
	}
	return min(limit, MaxLimit), from, nil
}

// cursor is the last item of a page.
type cursor struct {
	store.Position
	action record.Action
}

func (c cursor) String() string {
	return base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, "%d %s :%s", c.CreatedAt.UnixMicro(), c.ID, c.action))
}

func parseCursor(text string) (c cursor, err error) {
	plain, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil {
		return c, err
	}
	var micros int64
	var id, action string
	if _, err := fmt.Sscan(string(plain), &micros, &id, &action); err != nil {
		return c, err
	}
	c.CreatedAt, c.action = time.UnixMicro(micros).UTC(), record.Action(action[1:])
	c.ID, err = record.ParseID(id)
	return c, err
}

// checkWords bounds the text that an operator leaves in the audit trail.
func checkWords(name, text string, limit int) error {
	control := func(c rune) bool { return unicode.IsControl(c) && !unicode.IsSpace(c) }
	switch {
	case text == "":
		return badRequest("%s is required: the audit trail says who decided, and why", name)
	case len(text) > limit:
		return badRequest("%s is %d bytes long, and the limit is %d", name, len(text), limit)
	case !utf8.ValidString(text) || strings.ContainsFunc(text, control):
		return badRequest("%s must be UTF-8 text with no control characters", name)
	default:
		return nil
	}
}
