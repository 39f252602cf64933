package admin

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	json "github.com/go-json-experiment/json/v1"
	"golang.org/x/net/http/httpguts"

	"github.com/caddyidempotency/caddy-idempotency/internal/response"
)

// Response is a stored response, or one that an operator gives. It has Body,
// or BodyBase64 if the body is not UTF-8.
type Response struct {
	Status     int               `json:"status"`
	Headers    map[string]Values `json:"headers"`
	Trailers   map[string]Values `json:"trailers,omitempty"`
	Body       *string           `json:"body,omitempty"`
	BodyBase64 string            `json:"body_base64,omitzero"`
}

// Values is a header's values. People write a single one without the brackets.
type Values []string

// UnmarshalJSON implements [json.Unmarshaler].
func (v *Values) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		*v = Values{""}
		return json.Unmarshal(data, &(*v)[0])
	}
	return json.Unmarshal(data, (*[]string)(v))
}

// Request is the request that an inbox stored. Its body is given as in a [Response].
type Request struct {
	Method string `json:"method"`
	// Target is the path with its query.
	Target     string            `json:"target"`
	Host       string            `json:"host"`
	Headers    map[string]Values `json:"headers"`
	Body       *string           `json:"body,omitempty"`
	BodyBase64 string            `json:"body_base64,omitzero"`
}

func showResponse(stored []byte) (*Response, error) {
	answer, err := response.Decode(stored)
	if err != nil {
		return nil, err
	}
	shown := &Response{Status: answer.Status, Headers: showFields(answer.Header), Trailers: showFields(answer.Trailer)}
	shown.Body, shown.BodyBase64 = showBody(answer.Body)
	return shown, nil
}

// secretName fits the names of headers and parameters that may authenticate a sender.
var secretName = regexp.MustCompile(`(?i)key|token|secret|password|auth|hmac`)

var parameter = regexp.MustCompile(`[?&][^?&=]*=[^&]*`)

// showRequest hides the values of the headers and parameters that hold the credential, or may hold a secret.
func showRequest(stored []byte, credentialFields []string) (*Request, error) {
	request, err := response.DecodeRequest(stored)
	if err != nil {
		return nil, err
	}
	isSecret := func(name string) bool {
		isCredential := slices.ContainsFunc(credentialFields, func(field string) bool { return strings.EqualFold(field, name) })
		return isCredential || secretName.MatchString(name) && !strings.EqualFold(name, "Idempotency-Key")
	}
	shown := &Request{Method: request.Method, Host: request.Host, Headers: showFields(request.Header)}
	shown.Target = parameter.ReplaceAllStringFunc(request.Target, func(pair string) string {
		escaped, _, _ := strings.Cut(pair, "=")
		if name, _ := url.QueryUnescape(escaped[1:]); isSecret(name) {
			return escaped + "=[hidden]"
		}
		return pair
	})
	for name := range shown.Headers {
		if isSecret(name) {
			shown.Headers[name] = Values{"[hidden]"}
		}
	}
	shown.Body, shown.BodyBase64 = showBody(request.Body)
	return shown, nil
}

func showBody(body []byte) (text *string, inBase64 string) {
	if utf8.Valid(body) {
		return new(string(body)), ""
	}
	return nil, base64.StdEncoding.EncodeToString(body)
}

func showFields(fields http.Header) map[string]Values {
	shown := make(map[string]Values, len(fields))
	for name, values := range fields {
		shown[name] = values
	}
	return shown
}

func (r *Response) parse() (*response.Response, error) {
	if r.Status < 200 || r.Status > 599 {
		return nil, badRequest("response.status is %d: use 200 to 599", r.Status)
	}
	body, err := base64.StdEncoding.DecodeString(r.BodyBase64)
	if err != nil || r.Body != nil && len(body) > 0 {
		return nil, badRequest("give the response's body as text in body, or as base64 in body_base64, not both")
	} else if r.Body != nil {
		body = []byte(*r.Body)
	}
	if len(body) > 0 && !response.AllowsBody(r.Status) {
		return nil, badRequest("a response with status %d cannot have a body", r.Status)
	}
	answer := &response.Response{Status: r.Status, Body: body}
	if answer.Header, err = parseFields(r.Headers); err != nil {
		return nil, err
	}
	answer.Trailer, err = parseFields(r.Trailers)
	return answer, err
}

func parseFields(given map[string]Values) (http.Header, error) {
	fields := http.Header{}
	for name, values := range given {
		for _, value := range values {
			if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
				return nil, badRequest("the response's header %.80q has a name or value that HTTP does not allow", name)
			}
			fields.Add(name, value)
		}
	}
	return fields, nil
}
