package fields_test

import (
	"strings"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/internal/fields"
)

func nested(open, end string, depth int) string {
	return strings.Repeat(open, depth) + strings.Repeat(end, depth)
}

func TestValue(t *testing.T) {
	const latin1 = "<?xml version='1.0' encoding='ISO-8859-1'?><A>\xe9</A>"
	absent, composite := fields.Value{}, fields.Value{Kind: fields.Composite}
	tests := []struct {
		name    string
		message fields.Message
		path    string
		want    fields.Value
	}{
		{"number past 2^53", asJSON(`{"id":9007199254740993}`), "json.id", number("9007199254740993")},
		{"number as written", asJSON(`{"id": -1.50E2 }`), "json.id", number("-1.50E2")},
		{"escapes", asJSON(`{"\u0069d":"\u00e9\ud83d\ude00"}`), "json.id", text("é😀")},
		{"NUL is kept for the caller to judge", asJSON(`{"id":"a\u0000"}`), "json.id", text("a\x00")},
		{"long value is kept whole", asJSON(`{"id":"` + strings.Repeat("x", 70000) + `"}`), "json.id", text(strings.Repeat("x", 70000))},
		{"index", asJSON(`{"a":[{"b":1},{"b":2}]}`), "json.a.1.b", number("2")},
		{"member named by digits", asJSON(`{"0":true}`), "json.0", fields.Value{Kind: fields.Bool, Text: "true"}},
		{"null", asJSON(`{"id":null}`), "json.id", fields.Value{Kind: fields.Null}},
		{"object", asJSON(`{"id": {"a": [1]} }`), "json.id", fields.Value{Kind: fields.Composite, Text: `{"a": [1]}`}},
		{"same name elsewhere", asJSON(`{"x":{"id":1},"ID":2}`), "json.id", absent},
		{"broken text elsewhere", asJSON("{\"a\":\"\\ud83d\",\"b\":\"\xe9\",\"id\":1}"), "json.id", number("1")},
		{"JSON at the depth limit", asJSON(nested("[", "]", fields.MaxDepth)), "json.id", absent},
		{"type in any case", message("Application/JSON; charset=UTF-8", `{"id":1}`), "json.id", number("1")},
		{"+json", message("application/vnd.x+json", `{"id":1}`), "json.id", number("1")},
		{"JSON as text", message("text/plain", `{"id":1}`), "json.id", number("1")},
		{"JSON as HTML", message("text/html", "\n"+`{"id":1}`), "json.id", number("1")},
		{"JSON with no type", message("", `{"id":1}`), "json.id", number("1")},
		{"JSON from curl -d", asForm(`{"id":"a+b%"}`), "json.id", text("a+b%")},
		{"JSON with a BOM", asJSON("\ufeff" + `{"id":1}`), "json.id", number("1")},
		{"empty body", asJSON(""), "json.id", absent},
		{"another format", asXML("<id>1</id>"), "json.id", absent},

		{"prefixes", asXML(`<s:E xmlns:s="urn:s"><s:B><Ref xmlns="urn:p">r</Ref></s:B></s:E>`), "xml.E.B.Ref", text("r")},
		{"pretty-printed", asXML("<A>\r\n  <B>\n  r 1\n  </B>\n</A>\n"), "xml.A.B", text("r 1")},
		{"CDATA, comments, references", asXML("<A>a<!-- b --><![CDATA[<]]>&amp;&#233;</A>"), "xml.A", text("a<&é")},
		{"attribute", asXML(`<A xmlns:id="urn:x" id:id="7"/>`), "xml.A.@id", text("7")},
		{"sibling by index", asXML(`<A><B n="1"/><C/><B n="2"/></A>`), "xml.A.B.1.@n", text("2")},
		{"element with children", asXML("<A><Fault><C/></Fault></A>"), "xml.A.Fault", composite},
		{"empty element", asXML("<A><B/></A>"), "xml.A.B", text("")},
		{"nil element", asXML(`<A ` + xsi + ` xsi:nil="true"/>`), "xml.A", fields.Value{Kind: fields.Null}},
		{"XML at the depth limit", asXML(nested("<A>", "</A>", fields.MaxDepth)), "xml.B", absent},
		{"XML from curl -d", asForm("<A>1</A>"), "xml.A", text("1")},
		{"XML with a BOM", asXML("\ufeff<?xml version='1.0'?><A>é</A>"), "xml.A", text("é")},
		{"Latin-1 by declaration", asXML(latin1), "xml.A", text("é")},
		{"Latin-1 by parameter", message("Text/XML; Charset=ISO-8859-1", "<A>\xe9</A>"), "xml.A", text("é")},
		{"Latin-1 by both", message("application/soap+xml; charset=iso-8859-1", latin1), "xml.A", text("é")},
		{"Latin-1 labelled UTF-8", message("text/xml; charset=utf-8", latin1), "xml.A", text("é")},
		{"UTF-16", message("", "\xff\xfe<\x00A\x00>\x00\xe9\x00<\x00/\x00A\x00>\x00"), "xml.A", text("é")},
		{"UTF-8 declared as UTF-16", asXML(`<?xml version="1.0" encoding="utf-16"?><A>é</A>`), "xml.A", text("é")},

		{"form", asForm("a=1&r%65f=x+%C3%A9"), "form.ref", text("x é")},
		{"form name with dots", asForm("a.b%5B0%5D=1"), "form.a.b[0]", text("1")},
		{"same value twice", asForm("ref=1&ref=%31"), "form.ref", text("1")},
		{"stray characters elsewhere", asForm("off=5%&a=b;c&ref=1"), "form.ref", text("1")},
		{"form as text", message("text/plain", "status=OK"), "form.status", text("OK")},
		{"multipart", asMultipart("b", filePart("a.pdf", "PDF"), textPart("ref", "r")), "form.ref", text("r")},
		{"line break before the first part", message("multipart/form-data; boundary=b", "\r\n--b\r\n"+textPart("ref", "r")+"\r\n--b--"), "form.ref", text("r")},
		{"no parts", asMultipart("b"), "form.ref", absent},
		{"typed part", asMultipart("b", textPart("ref", "{}", "Content-Type: application/json")), "form.ref", text("{}")},
		{"file", asMultipart("b", filePart("a.pdf", "PDF")), "form.doc", composite},
		{"query beside a broken body", fields.Message{Query: "ts=1", Body: []byte("{")}, "query.ts", text("1")},
		{"query is not the form", fields.Message{Query: "ref=1"}, "form.ref", absent},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			for _, canonical := range []*fields.Canonical{nil, rules("", ""), rules(tt.path, "")} {
				got, err := fields.NewPlan(paths(tt.path), canonical).Read(tt.message).Value(path(tt.path))
				if err != nil || got != tt.want {
					t.Errorf("canonical %v: got %+v, %v; want %+v", canonical, got, err, tt.want)
				}
			}
		})
	}
}

func TestValueNamesTheCause(t *testing.T) {
	const multipartType = "multipart/form-data; boundary=b"
	firstPart := "--b\r\n" + textPart("ref", "SECRET") + "\r\n"
	tests := []struct {
		name        string
		message     fields.Message
		path, cause string
	}{
		{"member twice", asJSON(`{"id":"SECRET","id":"b"}`), "json.id", "twice"},
		{"member twice, escaped", asJSON(`{"id":1,"\u0069d":1}`), "json.id", "twice"},
		{"another member twice", asJSON(`{"id":1,"SECRET":1,"SECRET":2}`), "json.id", "twice"},
		{"cut after the id", asJSON(`{"id":"SECRET","amount":1`), "json.id", "cut"},
		{"cut in an array", asJSON(`{"id":1,"a":[1,`), "json.id", "cut"},
		{"only white space", asJSON(" "), "json.id", "cut"},
		{"two documents", asJSON(`{"id":1}{"id":2}`), "json.id", "trailing"},
		{"syntax", asJSON(`{"id":SECRET}`), "json.id", "not valid JSON"},
		{"trailing comma", asJSON(`{"id":1,}`), "json.id", "not valid JSON"},
		{"JSON too deep", asJSON(nested("[", "]", fields.MaxDepth+1)), "json.id", "too deep"},
		{"JSON stops at the limit", asJSON(strings.Repeat(`{"a":`, 1<<20)), "json.id", "too deep"},
		{"lone surrogate", asJSON(`{"id":"SECRET\ud800"}`), "json.id", "Unicode"},
		{"invalid UTF-8", asJSON("{\"id\":\"SECRET\xff\"}"), "json.id", "Unicode"},
		{"plain text", message("text/plain", "SECRET"), "json.id", "not JSON"},

		{"element twice", asXML("<A><B>SECRET</B><B>2</B></A>"), "xml.A.B", "twice"},
		{"parent twice", asXML("<A><P><B>1</B></P><P><B>2</B></P></A>"), "xml.A.P.B", "twice"},
		{"attribute twice", asXML(`<A id="1" id="2"/>`), "xml.A.@id", "twice"},
		{"internal entity", asXML(`<!DOCTYPE A [<!ENTITY e "SECRET">]><A>&e;</A>`), "xml.A", "DOCTYPE"},
		{"external entity", asXML(`<!DOCTYPE A [<!ENTITY e SYSTEM "SECRET.txt">]><A>&e;</A>`), "xml.A", "entities"},
		{"undeclared entity", asXML("<A>&SECRET;</A>"), "xml.A", "entity"},
		{"cut XML", asXML("<A><B>SECRET</B>"), "xml.A.B", "cut"},
		{"no root", asXML("<?xml version='1.0'?>"), "xml.A", "cut"},
		{"wrong end tag", asXML("<A></SECRET>"), "xml.A", "well-formed"},
		{"text before the root", asXML("SECRET<A/>"), "xml.A", "well-formed"},
		{"two roots", asXML("<A>1</A><A>2</A>"), "xml.A", "trailing"},
		{"text after the root", asXML("<A/>SECRET"), "xml.A", "trailing"},
		{"XML too deep", asXML(nested("<A>", "</A>", fields.MaxDepth+1)), "xml.A", "too deep"},
		{"XML stops at the limit", asXML(strings.Repeat("<A>", 1<<20)), "xml.A", "too deep"},
		{"unknown encoding", asXML("<?xml version='1.0' encoding='SECRET'?><A/>"), "xml.A", "encoding"},
		{"encoding in the header alone", message("text/xml; charset=koi8-r", "<A>\xe9</A>"), "xml.A", "declare"},
		{"surrogate reference", asXML("<A>&#xD800;</A>"), "xml.A", "Unicode"},

		{"form field twice", asForm("ref=SECRET&ref=2&ref=2"), "form.ref", "twice"},
		{"query field twice", fields.Message{Query: "ts=1&ts"}, "query.ts", "twice"},
		{"bad escape", asForm("ref=SECRET%zz"), "form.ref", "escape"},
		{"part twice", asMultipart("b", textPart("ref", "1"), textPart("ref", "2")), "form.ref", "twice"},
		{"cut in a part", message(multipartType, firstPart), "form.ref", "cut"},
		{"cut in a part's headers", message(multipartType, firstPart+"--b\r\n"), "form.ref", "cut"},
		{"cut after text like the end", message(multipartType, firstPart+"x--b--\r\n--b\r\n"), "form.ref", "cut"},
		{"no boundary", message("multipart/form-data", firstPart), "form.ref", "multipart"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			got, err := valueOf(tt.message, tt.path)
			if err == nil || got != (fields.Value{}) {
				t.Fatalf("got %+v, %v; want only an error", got, err)
			}
			if !strings.Contains(err.Error(), tt.cause) || strings.Contains(err.Error(), "SECRET") {
				t.Errorf("got %q; want %q and nothing from the body", err, tt.cause)
			}
		})
	}
}

func TestNeedsBody(t *testing.T) {
	for wanted, want := range map[string]bool{"": false, "query.a": false, "json.a": true, "xml.A": true, "form.a": true} {
		if got := fields.NewPlan(paths(wanted), nil).NeedsBody(); got != want {
			t.Errorf("%q: got %v", wanted, got)
		}
	}
	if !fields.NewPlan(nil, rules("", "")).NeedsBody() {
		t.Error("a canonical plan needs the body")
	}
}

func TestUnplannedPathIsAnError(t *testing.T) {
	if _, err := fields.NewPlan(nil, nil).Read(asJSON(`{"id":1}`)).Value(path("json.id")); err == nil {
		t.Error("got no error")
	}
}

func TestDocumentOutlivesTheBody(t *testing.T) {
	for field, m := range map[string]fields.Message{
		"json.a": asJSON(`{"a":"x"}`), "xml.a": asXML("<a>x</a>"), "form.a": asForm("a=x"),
	} {
		document := fields.NewPlan(paths(field), nil).Read(m)
		clear(m.Body)
		if got, err := document.Value(path(field)); err != nil || got != text("x") {
			t.Errorf("%s: got %+v, %v", field, got, err)
		}
	}
}
