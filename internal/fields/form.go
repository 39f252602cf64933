package fields

import (
	"bytes"
	"net/url"
)

// readFormBody refuses a multipart body under another label, which would find
// other fields in the same bytes.
func readFormBody(body []byte, p *pass) (digest, error) {
	if _, isMultipart := openingDelimiter(body); isMultipart {
		return digest{}, errBoundary
	}
	return readURLEncoded(body, p), nil
}

// readURLEncoded reads a form body or a query. It does without url.ParseQuery,
// which holds every field in a map and fails them all for one stray "%" or ";".
func readURLEncoded(encoded []byte, p *pass) digest {
	for pair := range bytes.SplitSeq(encoded, []byte("&")) {
		if len(pair) == 0 {
			continue
		}
		rawName, rawValue, _ := bytes.Cut(pair, []byte("="))
		name, nameOK := unescape(rawName)
		value, valueOK := unescape(rawValue)
		if nameOK && valueOK {
			p.addTextField(name, value)
			continue
		}
		p.canonical = false
		if field := p.root.child(name); nameOK && field.isWanted() {
			p.findings[field.slot].err = errBadEscape
		}
	}
	return p.formDigest()
}

func unescape(escaped []byte) (text []byte, ok bool) {
	if !bytes.ContainsAny(escaped, "%+") {
		return escaped, true
	}
	decoded, err := url.QueryUnescape(string(escaped))
	return []byte(decoded), err == nil
}

func (p *pass) addTextField(name, text []byte) {
	field := p.root.child(name)
	if field.isWanted() {
		p.recordField(field, Value{Kind: String, Text: string(text)})
	}
	if p.canonical {
		start := len(p.buf)
		p.pushText(name)
		valueStart := len(p.buf)
		p.pushScalar(tagString, text)
		p.finishEntry(start, p.applyRules(field, valueStart))
	}
}

// recordField refuses to choose between two values, as backends differ on
// whether the first or the last one counts.
func (p *pass) recordField(field *selector, value Value) {
	found := &p.findings[field.slot]
	if found.value.Kind != Absent && found.value != value {
		found.err = errFieldTwice
	}
	found.value = value
}

func (p *pass) formDigest() digest {
	if p.canonical {
		p.sortFields()
		p.collapse(mark{}, tagObject)
	}
	return p.digest()
}

// sortFields leaves names such as items[][to] last and in the message's order,
// from which Rails tells which item each belongs to.
func (p *pass) sortFields() {
	isPositional := func(entry span) bool { return bytes.Contains(p.name(entry), []byte("[][")) }
	var positional []span
	for _, entry := range p.entries {
		if isPositional(entry) {
			positional = append(reserve(positional, 1), entry)
		}
	}
	p.dropEntries(mark{}, isPositional)
	p.sortEntries(mark{})
	p.entries = append(p.entries, positional...)
}
