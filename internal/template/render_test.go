package template_test

import (
	"encoding/json"
	"encoding/xml"
	"net/url"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/caddyidempotency/caddy-idempotency/internal/fields"
	"github.com/caddyidempotency/caddy-idempotency/internal/template"
)

func TestRender(t *testing.T) {
	tests := []struct{ contentType, template, want string }{
		{"application/json", `{"a":"{id}","b":{id}}`, `{"a":"\"<{env.HOME}&","b":"\"<{env.HOME}&"}`},
		{"Application/Problem+JSON ; charset=utf-8", `[{n},{ok},{null},{absent},{object},{element},{empty}]`, `[9007199254740993,true,null,null,{"a":1},null,""]`},
		{"application/json", `"{n}|{null}|{absent}|{object}"`, `"9007199254740993|||{\"a\":1}"`},
		{"application/json", `["\"{ok}\\",{empty}]`, `["\"true\\",""]`},
		{"text/xml", `<a b="{id}">{name}{absent}</a>`, `<a b="&#34;&lt;{env.HOME}&amp;">é--</a>`},
		{"text/html", `<p>{id}</p>`, `<p>&#34;&lt;{env.HOME}&amp;</p>`},
		{"application/soap+xml; charset=ISO-8859-1", `<a>{name}</a>`, `<a>&#xE9;--</a>`},
		{"text/xml", `<?xml version="1.0" encoding="latin1"?><a>{name}</a>`, `<?xml version="1.0" encoding="latin1"?><a>&#xE9;--</a>`},
		{"application/x-www-form-urlencoded", `a={id}&b=1`, `a=%22%3C%7Benv.HOME%7D%26&b=1`},
		{"text/plain", `ERR {id}`, `ERR "<{env.HOME}&`},
	}
	for _, tt := range tests {
		if got := template.Parse(tt.template).Render(tt.contentType, lookup); string(got) != tt.want {
			t.Errorf("%s as %s:\n got %s\nwant %s", tt.template, tt.contentType, got, tt.want)
		}
	}
}

func render(contentType, text, value string) []byte {
	return template.Parse(text).Render(contentType, func(string) fields.Value {
		return fields.Value{Kind: fields.String, Text: value}
	})
}

// checkReadsBack has the standard parsers read a value from every position.
func checkReadsBack(t rapid.TB, value string) {
	t.Helper()
	var inJSON struct{ Inside, Outside string }
	body := render("application/json", `{"Inside":"{v}","Outside":{v}}`, value)
	want := string([]rune(value))
	if err := json.Unmarshal(body, &inJSON); err != nil || inJSON.Inside != want || inJSON.Outside != want {
		t.Errorf("%s: got %+v, %v", body, inJSON, err)
	}

	var inXML struct {
		Attribute   string `xml:",attr"`
		Text, CDATA string
	}
	body = render("text/xml", `<r Attribute='{v}'><!-- {v} --><CDATA><![CDATA[{v}]]></CDATA><Text>{v}</Text></r>`, value)
	want = strings.Map(func(r rune) rune {
		if r < ' ' && !strings.ContainsRune("\t\r\n", r) || r == 0xFFFE || r == 0xFFFF {
			return '\ufffd'
		}
		return r
	}, want)
	if err := xml.Unmarshal(body, &inXML); err != nil || inXML.Attribute != want || inXML.Text != want || inXML.CDATA != want {
		t.Errorf("%s: got %+v, %v", body, inXML, err)
	}

	body = render("application/x-www-form-urlencoded", "v={v}", value)
	if form, err := url.ParseQuery(string(body)); err != nil || form.Get("v") != value {
		t.Errorf("%s: got %v, %v", body, form, err)
	}
}

func TestRenderedTextReadsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { checkReadsBack(t, rapid.String().Draw(t, "value")) })
}

func FuzzRender(f *testing.F) {
	for _, seed := range []string{`"`, "<", "{env.HOME}", "{v}", `\`, "]]>", "-->", "'&\r\n", "\x00\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) { checkReadsBack(t, value) })
}

func FuzzParse(f *testing.F) {
	f.Add(`{"a":{b.c},"d":"{{e}}{"}`)
	f.Fuzz(func(t *testing.T, text string) {
		got, _ := template.Parse(text).Text(func(name string) fields.Value {
			return fields.Value{Kind: fields.String, Text: "{" + name + "}"}
		})
		if want := strings.NewReplacer(`\{`, "{", `\}`, "}").Replace(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
