package fields_test

import "testing"

// No signature covers Content-Type. It may make a body unreadable, but never
// give it another key, nor none, which `missing_key pass` would forward.
func TestContentTypeCannotChangeAValue(t *testing.T) {
	labels := []string{"", jsonType, xmlType, formType, "text/plain", "image/png", "multipart/form-data; boundary=outer", "multipart/form-data; boundary=inner"}
	for _, name := range []string{"utf-8", "ISO-8859-1", "windows-1252", "koi8-r", "windows-1251", "gbk", "utf-16", "nonsense"} {
		labels = append(labels, xmlType+"; charset="+name, formType+"; charset="+name, jsonType+"; charset="+name)
	}
	smuggled := "\r\n" + string(asMultipart("inner", textPart("ref", "other")).Body)
	declare := func(name string) string { return "<?xml version='1.0' encoding='" + name + "'?>" }
	for _, tt := range []struct{ body, path, want string }{
		{"<A>é</A>", "xml.A", "é"},
		{"<A>\xe9</A>", "xml.A", "é"},
		{declare("UTF-8") + "<A>é</A>", "xml.A", "é"},
		{declare("UTF-8") + "<A>\xe9</A>", "xml.A", "é"},
		{declare("utf-16") + "<A>é</A>", "xml.A", "é"},
		{declare("koi8-r") + "<A>\xc1</A>", "xml.A", "а"},
		{declare("euc-kr") + "<A>€</A>", "xml.A", "€"},
		{"\ufeff" + declare("koi8-r") + "<A>é</A>", "xml.A", "é"},
		{"\xff\xfe\n\x00<\x00A\x00>\x00\xe9\x00<\x00/\x00A\x00>\x00", "xml.A", "é"},
		{"<A><B>é</B><C>" + smuggled + "</C></A>", "xml.A.B", "é"},
		{`{"ref":"é"}`, "json.ref", "é"},
		{"ref=%C3%A9&memo=" + smuggled, "form.ref", "é"},
		{string(asMultipart("outer", textPart("ref", "é"), textPart("memo", "&ref=other&"+smuggled)).Body), "form.ref", "é"},
	} {
		readable := false
		for _, label := range labels {
			got, err := valueOf(message(label, tt.body), tt.path)
			if err == nil && got != text(tt.want) {
				t.Errorf("%q as %q: got %+v, want %q", tt.body, label, got, tt.want)
			}
			readable = readable || err == nil
		}
		if !readable {
			t.Errorf("%q cannot be read under any label", tt.body)
		}
	}
}
