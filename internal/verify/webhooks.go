package verify

import (
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/caddyidempotency/caddy-idempotency/internal/template"
)

// Tolerance is how far a signed timestamp may be from the clock, either way.
const Tolerance = 5 * time.Minute

var (
	errBadTimestamp = errors.New("the signature's timestamp is not a number of seconds since 1970")
	errTooOld       = fmt.Errorf("the signature's timestamp is more than %.0f minutes old", Tolerance.Minutes())
	errTooNew       = fmt.Errorf("the signature's timestamp is more than %.0f minutes ahead", Tolerance.Minutes())
)

// readStandardWebhooksClaim reads "v1,<base64>" signatures of "<id>.<timestamp>.<body>".
func readStandardWebhooksClaim(r Request) (claim, error) {
	list, err := listHeader(r.Header, "Webhook-Signature")
	if err != nil {
		return claim{}, err
	}
	id, err := singleHeader(r.Header, "Webhook-Id")
	if err != nil {
		return claim{}, err
	}
	timestamp, err := singleHeader(r.Header, "Webhook-Timestamp")
	if err != nil {
		return claim{}, err
	}
	if err := checkTimestamp(timestamp, r.Now); err != nil {
		return claim{}, err
	}
	signatures := findSignatures(list, "v1,", decodeBase64)
	if len(signatures) == 0 {
		return claim{}, errors.New("the Webhook-Signature header has no signature of the form v1,<base64>")
	}
	return claim{message: beforeBody(id + "." + timestamp + "."), signatures: signatures}, nil
}

// readStripeClaim reads "t=<timestamp>,v1=<hex>" signatures of "<timestamp>.<body>".
func readStripeClaim(r Request) (claim, error) {
	list, err := listHeader(r.Header, "Stripe-Signature")
	if err != nil {
		return claim{}, err
	}
	timestamp, count := "", 0
	for item := range strings.SplitSeq(list, ",") {
		if value, ok := strings.CutPrefix(strings.TrimSpace(item), "t="); ok {
			timestamp = value
			count++
		}
	}
	if count != 1 {
		return claim{}, errors.New("the Stripe-Signature header needs exactly one t=<timestamp>")
	}
	if err := checkTimestamp(timestamp, r.Now); err != nil {
		return claim{}, err
	}
	signatures := findSignatures(list, "v1=", hex.DecodeString)
	if len(signatures) == 0 {
		return claim{}, errors.New("the Stripe-Signature header has no signature of the form v1=<hex>")
	}
	return claim{message: beforeBody(timestamp + "."), signatures: signatures}, nil
}

func beforeBody(text string) []template.Part { return []template.Part{{Text: text}, wholeBody} }

// checkTimestamp compares whole seconds, as time.Time would overflow on a wild value.
func checkTimestamp(text string, now time.Time) error {
	seconds, err := strconv.ParseInt(text, 10, 64)
	switch {
	case err != nil:
		return errBadTimestamp
	case seconds < now.Add(-Tolerance).Unix():
		return errTooOld
	case seconds > now.Add(Tolerance).Unix():
		return errTooNew
	default:
		return nil
	}
}
