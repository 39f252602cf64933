package gate

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"go.uber.org/zap"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/response"
)

// Code names an error for programs.
type Code string

// The codes.
const (
	KeyMissing        Code = "IDEMPOTENCY_KEY_MISSING"
	KeyInvalid        Code = "IDEMPOTENCY_KEY_INVALID"
	CredentialMissing Code = "IDEMPOTENCY_CREDENTIAL_MISSING" //nolint:gosec // a code, not a secret
	SignatureInvalid  Code = "IDEMPOTENCY_SIGNATURE_INVALID"
	InProgress        Code = "IDEMPOTENCY_IN_PROGRESS"
	RequestTooLarge   Code = "IDEMPOTENCY_REQUEST_TOO_LARGE"
	Conflict          Code = "IDEMPOTENCY_CONFLICT"
	ResultUnavailable Code = "IDEMPOTENCY_RESULT_UNAVAILABLE"
	Rejected          Code = "IDEMPOTENCY_REJECTED"
	NotForwarded      Code = "IDEMPOTENCY_NOT_FORWARDED"
	StoreUnavailable  Code = "IDEMPOTENCY_STORE_UNAVAILABLE"
	OutcomeUnknown    Code = "IDEMPOTENCY_OUTCOME_UNKNOWN"

	// AnyCode selects the reply for codes that have none of their own.
	AnyCode Code = "*"
)

// Problem is what a code always says.
type Problem struct {
	Status int
	Title  string
	// RetryAfter is in seconds, and empty if a retry cannot help.
	RetryAfter string
}

// Problems describes every code.
var Problems = map[Code]Problem{
	KeyMissing:        {http.StatusBadRequest, "The idempotency key is missing", ""},
	KeyInvalid:        {http.StatusBadRequest, "The idempotency key is not valid", ""},
	CredentialMissing: {http.StatusUnauthorized, "The credential is missing", ""},
	SignatureInvalid:  {http.StatusUnauthorized, "The signature is not valid", ""},
	InProgress:        {http.StatusConflict, "The request is still running", "1"},
	RequestTooLarge:   {http.StatusRequestEntityTooLarge, "The request is too large", ""},
	Conflict:          {http.StatusUnprocessableEntity, "The key belongs to another request", ""},
	ResultUnavailable: {http.StatusUnprocessableEntity, "The response is not kept", ""},
	Rejected:          {http.StatusUnprocessableEntity, "The request was rejected", ""},
	NotForwarded:      {http.StatusBadGateway, "The backend could not be reached", "1"},
	StoreUnavailable:  {http.StatusServiceUnavailable, "The idempotency store is unavailable", "1"},
	OutcomeUnknown:    {http.StatusGatewayTimeout, "The outcome is unknown", "5"},
}

func (c Code) decision() Decision {
	return Decision(strings.ToLower(strings.TrimPrefix(string(c), "IDEMPOTENCY_")))
}

// refusal is an answer of the gate's own.
type refusal struct {
	code   Code
	detail string

	differs        []string
	originalStatus int
	// cause is for the log, never for the client.
	cause error
}

const storeDetail = "This try was not forwarded. Retry later with the same key."

var (
	unknownOutcome = &refusal{code: OutcomeUnknown, detail: "The request may have run. Retry later with the same key, never with a new one."}
	notForwarded   = &refusal{code: NotForwarded, detail: "The request was not sent, so nothing ran. Retry with the same key."}
)

func missingKey(where string) *refusal {
	return &refusal{code: KeyMissing, detail: "Send a unique key in " + where + ", and the same key with every retry."}
}

func invalidKey(where string, cause error) *refusal {
	return &refusal{code: KeyInvalid, detail: fmt.Sprintf("Cannot use %s: %v. Correct it, and send the request again.", where, cause)}
}

func (x *exchange) storeFailed(err error) *refusal {
	x.Log.Error("the store is unavailable", zap.String("namespace", x.Namespace), zap.String("key", x.report.Key), zap.Error(err))
	return &refusal{code: StoreUnavailable, detail: storeDetail}
}

func refusalFor(result *record.Result) *refusal {
	switch result.Verdict {
	case record.Conflict:
		return &refusal{code: Conflict, differs: result.Differs, detail: "This key was first used with another " +
			strings.Join(result.Differs, " and ") + ". Retry the first request unchanged, or use a new key for a new request."}
	case record.InProgress:
		return &refusal{code: InProgress, detail: "The first request with this key has not ended. Retry shortly with the same key."}
	case record.ResultUnavailable:
		return &refusal{code: ResultUnavailable, originalStatus: result.Record.Status, detail: "The request was " +
			string(result.Record.State) + ", but its response is not kept. Look the result up; do not send it again under a new key."}
	case record.RejectedUnanswered:
		return &refusal{code: Rejected, detail: "The request was found to have failed, and had no effect. To try again, use a new key."}
	default:
		return unknownOutcome
	}
}

// refuse answers in the backend's place, except in a dry run.
func (x *exchange) refuse(r *refusal) error {
	if x.Observe {
		x.report.Code = r.code
		return x.observe(r.code.decision())
	}
	x.decide(r.code.decision())
	x.send(x.problem(r))
	return nil
}

// problemBody is RFC 9457's object.
type problemBody struct {
	Title          string       `json:"title"`
	Status         int          `json:"status"`
	Detail         string       `json:"detail"`
	Code           Code         `json:"code"`
	Retryable      bool         `json:"retryable"`
	ID             string       `json:"id,omitempty"`
	State          record.State `json:"state,omitempty"`
	Differs        []string     `json:"differs,omitempty"`
	OriginalStatus int          `json:"original_status,omitempty"`
	// Some payment clients take any JSON without this member for a success.
	Error struct {
		Code    Code   `json:"code"`
		Message string `json:"message"`
	} `json:"error"`
}

func (x *exchange) problem(r *refusal) *response.Response {
	x.report.Code = r.code
	problem := Problems[r.code]
	answer := &response.Response{Status: problem.Status, Header: http.Header{"Cache-Control": {"no-store"}}}
	if problem.RetryAfter != "" {
		answer.Header.Set("Retry-After", problem.RetryAfter)
	}

	if x.r.ProtoMajor == 1 && !x.body.whole && x.r.Header["Expect"] != nil {
		// Or the server would wait for a body that the client is waiting to be asked for.
		answer.Header.Set("Connection", "close")
	}

	reply, custom := x.Replies[r.code]
	if !custom {
		reply, custom = x.Replies[AnyCode]
	}
	if custom {
		answer.Status, answer.Body = reply.Status, reply.Body.Render(reply.ContentType, x.lookup)
		answer.Header.Set("Content-Type", reply.ContentType)
		return answer
	}

	body := problemBody{
		Title: problem.Title, Status: problem.Status, Detail: r.detail, Code: r.code, Retryable: problem.RetryAfter != "",
		ID: x.report.idText(), State: x.report.State, Differs: r.differs, OriginalStatus: r.originalStatus,
	}
	body.Error.Code, body.Error.Message = r.code, r.detail
	encoded, _ := json.Marshal(body) //nolint:errchkjson // strings and numbers cannot fail
	encoded = append(encoded, '\n')
	answer.Body = encoded
	answer.Header.Set("Content-Type", "application/problem+json")
	return answer
}
