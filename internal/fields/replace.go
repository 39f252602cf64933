package fields

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"unicode/utf8"
)

// Replace returns m's body with new values at those JSON or XML paths that exist
// in it, and every other byte as it was. Absent values change nothing. If one JSON
// path lies inside another, the outer one wins. In XML, only attributes and elements
// with no children are replaced. A body that cannot be read is returned as it is,
// and the input is never modified.
func Replace(m Message, values map[Path]Value) []byte {
	return slices.Concat(ReplaceInPieces(m, values)...)
}

// ReplaceInPieces is Replace with no copy. It returns slices of m's body with
// the new values between them, or only the body if nothing changes.
func ReplaceInPieces(m Message, values map[Path]Value) (pieces [][]byte) {
	defer reserveMemory(m.Body).release()
	var kept int64
	for _, e := range editsOfMessage(m, values) {
		if !bytes.Equal(m.Body[e.start:e.end], e.text) {
			pieces, kept = append(pieces, m.Body[kept:e.start], e.text), e.end
		}
	}
	return append(pieces, m.Body[kept:])
}

// edit is new text for a part of a body. Those of one body are in order, and do not overlap.
type edit struct {
	start, end int64
	text       []byte
}

// appendUnlessInside drops an edit that begins inside the one before it.
func appendUnlessInside(edits []edit, next edit) []edit {
	if len(edits) > 0 && next.start < edits[len(edits)-1].end {
		return edits
	}
	return append(edits, next)
}

func shifted(edits []edit, by int) []edit {
	for i := range edits {
		edits[i].start += int64(by)
		edits[i].end += int64(by)
	}
	return edits
}

func editsOfMessage(m Message, values map[Path]Value) []edit {
	media := parseMediaType(m.ContentType)
	if media.formatOf(m.Body) != relatedFormat {
		return editsOfBody(m.Body, media, values)
	}
	root, _, err := splitRelated(m.Body, media)
	at := bytes.Index(m.Body, root.content)
	if err != nil || at < 0 {
		return nil
	}
	return shifted(editsOfBody(root.content, parseMediaType(root.contentType), values), at)
}

func editsOfBody(body []byte, media mediaType, values map[Path]Value) (edits []edit) {
	d := NewPlan(slices.Collect(maps.Keys(values)), nil).newDocument()
	if media.formatOf(body) == xmlFormat {
		return d.editsOfXML(body, media.params["charset"], values)
	}
	if _, err := readJSON(body, d.newPass(JSON, false)); err != nil {
		return nil
	}
	for _, place := range d.places(values) {
		edits = appendUnlessInside(edits, edit{place.start, place.end, place.value.AppendJSON(nil)})
	}
	return shifted(edits, len(body)-len(trimBOM(body)))
}

func (d *Document) editsOfXML(body []byte, charsetLabel string, values map[Path]Value) (edits []edit) {
	d.locates = true
	decoded, err := decodeXML(body, charsetLabel)
	if err != nil {
		return nil
	}
	if _, err := readDecodedXML(decoded.text, d.newPass(XML, false)); err != nil {
		return nil
	}
	for _, place := range d.places(values) {
		if place.value.Kind != Composite && place.value.Kind != Null {
			edits = appendUnlessInside(edits, editOfXML(decoded.text, place))
		}
	}
	return decoded.encodeEdits(body, edits)
}

// places returns those that were found, in order, each with its new value.
func (d *Document) places(values map[Path]Value) (places []finding) {
	for path, value := range values {
		if found := d.findings[d.plan.slots[path]]; found.end > 0 && found.err == nil && value.Kind != Absent {
			places = append(places, finding{value: value, start: found.start, end: found.end})
		}
	}
	slices.SortFunc(places, func(a, b finding) int { return cmp.Compare(a.start, b.start) })
	return places
}

// editOfXML writes over a place, which is an attribute's value with its quotes, an element's
// content after the ">" of its start tag, or the "/>" of an empty element. The edit starts
// and ends before an ASCII character, where an encoding with shift states is in its first.
func editOfXML(text []byte, place finding) edit {
	switch first := text[place.start]; first {
	case '>':
		return edit{place.start, place.end, appendXMLText([]byte{first}, place.value.Text)}
	case '/':
		name := text[bytes.LastIndexByte(text[:place.start], '<')+1 : place.start]
		if end := bytes.IndexAny(name, whitespace); end >= 0 {
			name = name[:end]
		}
		return edit{place.start, place.end - 1, fmt.Appendf(appendXMLText([]byte{'>'}, place.value.Text), "</%s", name)}
	default:
		return edit{place.start, place.end - 1, appendXMLText([]byte{first}, place.value.Text)}
	}
}

// appendXMLText writes only ASCII, which is right in every encoding.
func appendXMLText(dst []byte, text string) []byte {
	var escaped bytes.Buffer
	_ = xml.EscapeText(&escaped, []byte(text)) // A bytes.Buffer does not fail.
	for _, r := range escaped.String() {
		if r < utf8.RuneSelf {
			dst = utf8.AppendRune(dst, r)
		} else {
			dst = fmt.Appendf(dst, "&#x%X;", r)
		}
	}
	return dst
}

var quotedValue = regexp.MustCompile(`"[^"]*"|'[^']*'`)

// attributeSpan returns where the value of an attribute of the latest start tag lies.
func (r *xmlReader) attributeSpan(index int) (start, end int64) {
	if !r.locates {
		return 0, 0
	}
	at := quotedValue.FindAllIndex(r.input[r.tagStart:r.decoder.InputOffset()], index+1)[index]
	return r.tagStart + int64(at[0]), r.tagStart + int64(at[1])
}

// contentSpan returns where the content lies of the element that has just ended.
func (r *xmlReader) contentSpan(startTagEnd int64) (start, end int64) {
	if r.decoder.InputOffset() == startTagEnd {
		return startTagEnd - int64(len("/>")), startTagEnd
	}
	return startTagEnd - int64(len(">")), r.tagStart
}
