package fields_test

import (
	"encoding/hex"
	"strings"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/internal/fields"
)

// These were computed apart from the code, from the grammar in canonical.go.
// Stores hold digests like them: if this test fails, fix the code.
func TestPinnedDigests(t *testing.T) {
	pinnedXML := asXML(`<p:R xmlns:p="urn:a" ` + xsi + ` xsi:type="p:T" k="v"> <B>2</B><B>1</B><A>x<I/></A></p:R>`)
	long := `"` + strings.Repeat("x", 200) + `"`
	tests := []struct {
		message            fields.Message
		ignore, only, want string
	}{
		{asJSON(""), "", "", "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"},
		{asJSON(`{"b":[1.0,"\u00e9",null,{},[]],"aa":true,"c":"\ud800"}`), "", "", "84c1b7cbaabdca79de6934f81b6885b307276fcd149007484b766cab7ef83fb8"},
		{asJSON("[" + strings.Repeat(long+",", 49) + long + "]"), "", "", "838859b96b3b841a38e0332b6ad1a2e577faba2abfb6a5e6520488336f306942"},
		{asJSON(`{"a":[1,2],"ts":3}`), "json.ts json.a.0", "", "bfeba21000519c906b16057bff430c6b987bb93b4138d6fd6862fabcd4c12e2b"},
		{asJSON(`{"b":{"c":"x"},"a":1,"d":2}`), "", "json.b json.z json.a", "ea16e17ccb702b51e106ebbfb4d9d6dc6ec973769ec723fd69739d713b0c365e"},
		{asForm("b=2&a=x+y&b=1"), "", "", "12b6daa7a84242c4747a1176e4af02fe5a26798533a74f411ee778d33d1a814d"},
		{asMultipart("b", textPart("ref", "r1"), filePart("a.pdf", "PDF")), "", "", "64afcbb0a3a58ab593a1702124ef4ac84f4de2208703e9d6ac2a0d712a3eb144"},
		{asXML("<R><B>2</B> <A>x</A><B>1</B></R>"), "", "", "d787058d8e980dccbba29f32e0379953714e38bb464d2fcda44518d7273f973b"},
		{asForm("i[][b]=1&z=3&i[][a]=2"), "", "", "c72465a64d4d45243e8a4445b65f7ab28c3164e00d4c15f0689fb55dbab297fc"},
		{pinnedXML, "", "", "d4a23fd64a73826df34552c995e05b6ac795f92c1bb55c5e1851bff96ca34d56"},
		{pinnedXML, "", "xml.R.B xml.R.@k", "c1e6ea07c5b917f3fc698dbe9b396f4c1dbead002c87b227e01bf70d8f76a093"},
	}
	for _, tt := range tests {
		if sum := bodySum(t, tt.message, rules(tt.ignore, tt.only)); hex.EncodeToString(sum[:]) != tt.want {
			t.Errorf("%.60q: got %x, want %s", tt.message.Body, sum, tt.want)
		}
	}
	const want = "dfb47e02beb8d21f0fb0c6c417738c0bccdc12cb7c863fea7093c266c67a05c0"
	if sum := querySum(t, "b=2&a=1", rules("", "")); hex.EncodeToString(sum[:]) != want {
		t.Errorf("query: got %x, want %s", sum, want)
	}
}

func querySum(t *testing.T, query string, canonical *fields.Canonical) [32]byte {
	t.Helper()
	sum, ok := fields.NewPlan(nil, canonical).Read(fields.Message{Query: query}).CanonicalQuery()
	if !ok {
		t.Fatalf("no digest for the query %q", query)
	}
	return sum
}

type pair struct {
	name         string
	a, b         fields.Message
	ignore, only string
}

func checkPairs(t *testing.T, wantEqual bool, pairs []pair) {
	t.Helper()
	for _, p := range pairs {
		t.Run(p.name, func(t *testing.T) {
			canonical := rules(p.ignore, p.only)
			if equal := bodySum(t, p.a, canonical) == bodySum(t, p.b, canonical); equal != wantEqual {
				t.Errorf("equal is %v for\n%q\n%q", equal, p.a.Body, p.b.Body)
			}
		})
	}
}

func TestEqualMeaningHasEqualDigests(t *testing.T) {
	checkPairs(t, true, []pair{
		{"order, spacing, escapes", asJSON(`{"a":"é/","b":{"c":1,"d":2}}`), asJSON("{\r\n\t\"b\": {\"d\":2, \"c\":1},\r\n\"\\u0061\": \"\\u00e9\\/\"}\r\n"), "", ""},
		{"label and BOM", asJSON(`{"a":1}`), message("TEXT/plain", "\ufeff"+`{"a":1}`), "", ""},
		{"curl -d", asJSON(`{"a":1}`), asForm(`{"a": 1}`), "", ""},
		{"ignored member", asJSON(`{"a":1,"ts":{"x":1}}`), asJSON(`{"a":1}`), "json.ts", ""},
		{"only", asJSON(`{"a":1,"b":1}`), asJSON(`{"a":1,"b":2}`), "", "json.a json.z"},
		{"ignored inside only", asJSON(`{"a":{"n":1,"ts":1}}`), asJSON(`{"a":{"n":1,"ts":2},"b":1}`), "json.a.ts", "json.a"},

		{"prefixes", asXML(`<a:R xmlns:a="urn:x"><a:B>1</a:B></a:R>`), asXML(`<R xmlns="urn:x"><B>1</B></R>`), "", ""},
		{"prefix in xsi:type", asXML(`<R ` + xsi + ` xmlns:a="urn:x" xsi:type="a:T"/>`), asXML(`<R ` + xsi + ` xmlns:b="urn:x" xsi:type="b:T"/>`), "", ""},
		{"XML layout", asXML(`<R a="1" b="2"><A/><B>&lt;</B></R>`), asXML("<?xml version='1.0'?>\r\n<R b='2' a='1'>\r\n <B><![CDATA[<]]></B><!-- c -->\r\n <A></A></R>"), "", ""},
		{"XML encoding", asXML("<R>é</R>"), message("text/xml; charset=ISO-8859-1", "<R>\xe9</R>"), "", ""},
		{"a list moves whole", asXML("<R><I>1</I> <I>2</I><A/></R>"), asXML("<R><A/><I>1</I><I>2</I></R>"), "", ""},
		{"interleaved, indented", asXML("<R><I/><A/><I/></R>"), asXML("<R> <I/> <A/> <I/> </R>"), "", ""},
		{"interleaved with the ignored", asXML("<R><I/><T/><I/></R>"), asXML("<R><I/><I/></R>"), "xml.R.T", ""},
		{"ignored element", asXML("<E><H>\n<Sec><N>1</N></Sec>\n</H><B/></E>"), asXML("<E><H/><B/></E>"), "xml.E.H.Sec", ""},
		{"ignored in every sibling", asXML(`<R><I ts="1"/><I ts="2"/></R>`), asXML(`<R><I ts="3"/><I/></R>`), "xml.R.I.@ts", ""},
		{"only the SOAP body", asXML("<E><H>1</H><B>x</B></E>"), asXML("<E><H>2</H><B>x</B></E>"), "", "xml.E.B"},

		{"field order and escapes", asForm("a=x+y&b=%c3%a9"), asForm("b=é&&a=x%20y"), "", ""},
		{"fields around Rails items", asForm("a[]=1&i[][x]=1&b=1&i[][y]=2&a[]=2"), asForm("b=1&a[]=1&a[]=2&i[][x]=1&i[][y]=2"), "", ""},
		{"ignored field", asForm("a=1&ts=1&ts=2"), asForm("a=1"), "form.ts", ""},
		{"form as text", message("text/plain", "a=1&ts=1"), asForm("a=1"), "form.ts", ""},
		{"boundary and part order", asMultipart("one", textPart("a", "1"), filePart("f", "x")), asMultipart("two", filePart("f", "x"), textPart("a", "1")), "", ""},
		{"default part headers", asMultipart("b", textPart("a", "1", "Content-Type: text/plain; charset=UTF-8", "Content-Transfer-Encoding: 8bit")), asForm("a=1"), "", ""},
	})
}

func TestDifferentValuesHaveDifferentDigests(t *testing.T) {
	checkPairs(t, false, []pair{
		{"past 2^53", asJSON(`{"n":9007199254740992}`), asJSON(`{"n":9007199254740993}`), "", ""},
		{"numbers as written", asJSON(`[1.0]`), asJSON(`[1]`), "", ""},
		{"number and string", asJSON(`[12]`), asJSON(`["12"]`), "", ""},
		{"null and absent", asJSON(`{"a":null}`), asJSON(`{}`), "", ""},
		{"object and array", asJSON(`{}`), asJSON(`[]`), "", ""},
		{"array order", asJSON(`[1,2]`), asJSON(`[2,1]`), "", ""},
		{"where a string ends", asJSON(`["as","b"]`), asJSON(`["a","sb"]`), "", ""},
		{"lone surrogates", asJSON(`["\ud800"]`), asJSON(`["\ud801"]`), "", ""},
		{"invalid UTF-8", asJSON("[\"\xff\"]"), asJSON("[\"\ufffd\"]"), "", ""},
		{"same name, not ignored", asJSON(`{"a":{"ts":1}}`), asJSON(`{"a":{"ts":2}}`), "json.ts", ""},
		{"only field differs", asJSON(`{"a":1}`), asJSON(`{"a":2}`), "", "json.a"},
		{"which only field", asJSON(`{"a":1}`), asJSON(`{"b":1}`), "", "json.a json.b"},
		{"typo in only", asJSON(`{"amount":1}`), asJSON(`{"amount":2}`), "", "json.amuont"},
		{"only inside ignored", asJSON(`{"a":{"n":1}}`), asJSON(`{"a":{"n":2}}`), "json.a", "json.a.n"},
		{"only for another source", asXML("<a>1</a>"), asXML("<a>2</a>"), "", "json.a query.a"},

		{"namespace", asXML(`<p:R xmlns:p="urn:a"/>`), asXML(`<p:R xmlns:p="urn:b"/>`), "", ""},
		{"namespace of xsi:type", asXML(`<R ` + xsi + ` xmlns:a="urn:x" xsi:type="a:T"/>`), asXML(`<R ` + xsi + ` xmlns:a="urn:y" xsi:type="a:T"/>`), "", ""},
		{"attribute", asXML(`<R ccy="EUR">1</R>`), asXML(`<R ccy="USD">1</R>`), "", ""},
		{"attribute and child", asXML(`<R a="1"/>`), asXML(`<R><a>1</a></R>`), "", ""},
		{"sibling order", asXML("<R><I>1</I><I>2</I></R>"), asXML("<R><I>2</I><I>1</I></R>"), "", ""},
		{"whose fee", asXML("<P><To>A</To><Amt>5</Amt><Fee>1</Fee><To>B</To><Amt>7</Amt></P>"), asXML("<P><To>A</To><Amt>5</Amt><To>B</To><Amt>7</Amt><Fee>1</Fee></P>"), "", ""},
		{"space in a leaf", asXML("<R>a </R>"), asXML("<R>a</R>"), "", ""},
		{"mixed content", asXML("<R>a<I/></R>"), asXML("<R><I/>a</R>"), "", ""},
		{"sibling that is not ignored", asXML("<R><I>1</I><I>1</I></R>"), asXML("<R><I>1</I><I>2</I></R>"), "xml.R.I.0", ""},
		{"only takes every sibling", asXML("<R><I>1</I><I>9</I></R>"), asXML("<R><I>2</I><I>9</I></R>"), "", "xml.R.I"},

		{"repeated values", asForm("a=1&a=2"), asForm("a=2&a=1"), "", ""},
		{"Rails items", asForm("i[][to]=A&i[][amt]=5&i[][to]=B"), asForm("i[][to]=A&i[][to]=B&i[][amt]=5"), "", ""},
		{"Rails items in parts", asMultipart("b", textPart("i[][a]", "1"), textPart("i[][b]", "2")), asMultipart("b", textPart("i[][b]", "2"), textPart("i[][a]", "1")), "", ""},
		{"escaped separator", asForm("a=1&b=2"), asForm("a=1%26b=2"), "", ""},
		{"bytes that are not UTF-8", asForm("a=%ff"), asForm("a=%fe"), "", ""},
		{"file content", asMultipart("b", filePart("f", "1")), asMultipart("b", filePart("f", "2")), "", ""},
		{"file name", asMultipart("b", filePart("a/f", "1")), asMultipart("b", filePart("b/f", "1")), "", ""},
		{"typed part", asMultipart("b", textPart("a", "1", "Content-Type: a/b")), asMultipart("b", textPart("a", "2", "Content-Type: a/b")), "", ""},
		{"transfer encoding", asMultipart("b", textPart("a", "MTIz")), asMultipart("b", textPart("a", "MTIz", "Content-Transfer-Encoding: base64")), "", ""},
	})
}

func TestNoDigestWhereValuesCouldMerge(t *testing.T) {
	plan := fields.NewPlan(paths("json.a xml.A form.a"), rules("xml.Root", ""))
	for name, m := range map[string]fields.Message{
		"member twice":        asJSON(`{"a":1,"a":2}`),
		"cut":                 asJSON(`{"a":1`),
		"broken member name":  asJSON(`{"\ud800":1}`),
		"surrogate reference": asXML("<A><B>&#xD800;</B><C/></A>"),
		"disguised attribute": asXML(`<A xmlns:p="xmlns" p:n="1"/>`),
		"ignored root":        asXML("<Root>1</Root>"),
		"bad escape":          asForm("a=%zz"),
		"plain text":          message("text/plain", "a+b"),
		"opaque upload":       message("application/octet-stream", `{"a": 1}`),
	} {
		if _, ok := plan.Read(m).CanonicalBody(); ok {
			t.Errorf("%s: got a digest", name)
		}
	}
}

func TestNoDigestUnlessAskedFor(t *testing.T) {
	document := fields.NewPlan(paths("json.a query.a"), nil).Read(asJSON("{}"))
	_, bodyOK := document.CanonicalBody()
	_, queryOK := document.CanonicalQuery()
	if bodyOK || queryOK {
		t.Errorf("got digests: body %v, query %v", bodyOK, queryOK)
	}
}

func TestCanonicalQuery(t *testing.T) {
	tests := []struct {
		a, b, ignore, only string
		equal              bool
	}{
		{"a=1&b=%32", "b=2&a=1", "", "", true},
		{"ts=1", "", "query.ts", "", true},
		{"a=1&b=1", "a=1&b=2", "", "query.a", true},
		{"i[][a]=1&i[][b]=2&i[][a]=3", "i[][a]=1&i[][a]=3&i[][b]=2", "", "", false},
		{"ts=1", "ts=2", "form.ts", "", false},
		{"a=1&b=1", "a=1&b=2", "", "json.a", false},
		{"a=1", "a=2", "", "query.typo", false},
	}
	for _, tt := range tests {
		canonical := rules(tt.ignore, tt.only)
		if equal := querySum(t, tt.a, canonical) == querySum(t, tt.b, canonical); equal != tt.equal {
			t.Errorf("%+v: equal is %v", tt, equal)
		}
	}
}
