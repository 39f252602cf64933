package console

import (
	"cmp"

	"github.com/caddyidempotency/caddy-idempotency/internal/admin"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
)

// stateOrder puts first what needs a person.
var stateOrder = []record.State{record.Unknown, record.Pending, record.Confirmed, record.Rejected}

type words struct{ Name, Meaning string }

var states = map[record.State]words{
	record.Unknown:   {"Unknown", "May have gone through"},
	record.Pending:   {"Pending", "Waiting for an answer"},
	record.Confirmed: {"Confirmed", "Went through"},
	record.Rejected:  {"Rejected", "Was declined or failed"},
}

func stateWords(state record.State) words { return states[state] }

var causes = map[record.Cause]string{
	record.CauseTimeout:    "No answer came in time",
	record.CauseConnection: "The connection broke before an answer",
	record.CauseCutBody:    "The answer was cut off",
	record.CauseStatus:     "The answer did not say what happened",
	record.CauseReplaced:   "The proxy replaced the backend’s answer",
	record.CauseHandler:    "A step in the proxy failed",
	record.CauseCrash:      "The proxy stopped during the call",
	record.CauseImported:   "It was running when records were moved",
}

func causeWords(cause record.Cause) string { return cmp.Or(causes[cause], string(cause)) }

// retryWords says what the caller's next retry gets.
func retryWords(r *admin.Record) string {
	switch {
	case !r.Deadline.IsZero():
		return "The request is running. A retry is told to wait."
	case r.State == record.Unknown:
		return "The request was sent, and its result is not known. It stays that way until it is settled."
	case r.HasResponse:
		return "A retry gets the stored response. The request does not run again."
	case r.State == record.Rejected && r.Status == 0:
		return "A retry is told that the request failed. To try again, the caller needs a new key."
	default:
		return "A retry is told that the request was " + string(r.State) + ", with no response. It does not run again."
	}
}

var deciders = map[record.Source]string{record.ByBackend: "the backend", record.ByReconcile: "an automatic look-up"}

func eventWords(entry record.Entry) words {
	by := " by " + cmp.Or(entry.Actor, deciders[entry.By], string(entry.By))
	switch entry.Event {
	case "claimed":
		return words{"Received, and sent to the backend", ""}
	case "resent":
		return words{"Retried, and sent to the backend again", ""}
	case "erased":
		return words{"Response and labels erased" + by, entry.Detail}
	case string(record.Unknown):
		return words{"Became unknown", causeWords(record.Cause(entry.Detail))}
	default:
		return words{cmp.Or(states[record.State(entry.Event)].Name, entry.Event) + by, entry.Detail}
	}
}

func auditWords(entry record.Audit) string {
	switch {
	case entry.Action == record.ActionErase:
		return "Erased the response"
	case entry.Action == record.ActionLateResult:
		return "A late answer contradicts a decision"
	case entry.Outcome != record.OutcomeReleased:
		return states[record.State(entry.Outcome)].Name
	case entry.Force:
		return "Released by force"
	default:
		return "Released"
	}
}

// decision describes a request that a dry run let through.
type decision struct {
	What      string
	Duplicate bool
	Refused   bool
}

var decisions = map[string]decision{
	"replayed":           {"Repeat of a finished request", true, false},
	"in_progress":        {"Repeat while the first was running", true, true},
	"outcome_unknown":    {"Repeat of a request with an unknown result", true, true},
	"result_unavailable": {"Repeat of a request whose response is not kept", true, true},
	"rejected":           {"Repeat of a rejected request", true, true},
	"conflict":           {"Same key, different request", false, true},
	"key_missing":        {"No key", false, true},
	"key_invalid":        {"A key that is not valid", false, true},
	"credential_missing": {"Did not say who is calling", false, true},
	"request_too_large":  {"Too large", false, true},
	"store_unavailable":  {"Came while the store was unavailable", false, true},
}

func decisionWords(name string) decision {
	return cmp.Or(decisions[name], decision{What: name, Refused: true})
}
