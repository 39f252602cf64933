package fields_test

import (
	"flag"
	"log"
	"strings"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/internal/fields"
)

const (
	jsonType = "application/json"
	xmlType  = "text/xml"
	formType = "application/x-www-form-urlencoded"
	xsi      = `xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"`
)

// TestMain fixes the seed of the property tests. -rapid.seed=0 picks a random one.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

func path(text string) fields.Path {
	parsed, err := fields.ParsePath(text)
	if err != nil {
		panic(err)
	}
	return parsed
}

// paths parses a list that is separated by spaces.
func paths(list string) []fields.Path {
	var parsed []fields.Path
	for text := range strings.FieldsSeq(list) {
		parsed = append(parsed, path(text))
	}
	return parsed
}

func message(contentType, body string) fields.Message {
	return fields.Message{ContentType: contentType, Body: []byte(body)}
}

func asJSON(body string) fields.Message { return message(jsonType, body) }
func asXML(body string) fields.Message  { return message(xmlType, body) }
func asForm(body string) fields.Message { return message(formType, body) }

func asMultipart(boundary string, parts ...string) fields.Message {
	var body strings.Builder
	for _, part := range parts {
		body.WriteString("--" + boundary + "\r\n" + part + "\r\n")
	}
	return message("multipart/form-data; boundary="+boundary, body.String()+"--"+boundary+"--\r\n")
}

func textPart(name, text string, headers ...string) string {
	disposition := `Content-Disposition: form-data; name="` + name + `"`
	return strings.Join(append([]string{disposition}, headers...), "\r\n") + "\r\n\r\n" + text
}

func filePart(fileName, content string) string {
	return `Content-Disposition: form-data; name="doc"; filename="` + fileName + "\"\r\n" +
		"Content-Type: application/pdf\r\n\r\n" + content
}

func text(s string) fields.Value   { return fields.Value{Kind: fields.String, Text: s} }
func number(s string) fields.Value { return fields.Value{Kind: fields.Number, Text: s} }

func valueOf(m fields.Message, field string) (fields.Value, error) {
	return fields.NewPlan(paths(field), nil).Read(m).Value(path(field))
}

func rules(ignore, only string) *fields.Canonical {
	return &fields.Canonical{Ignore: paths(ignore), Only: paths(only)}
}

type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

func bodySum(t fataler, m fields.Message, canonical *fields.Canonical) [32]byte {
	t.Helper()
	sum, ok := fields.NewPlan(nil, canonical).Read(m).CanonicalBody()
	if !ok {
		t.Fatalf("no digest for %q", m.Body)
	}
	return sum
}
