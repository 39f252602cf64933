package fields

import "fmt"

// Message is a request or a response.
type Message struct {
	ContentType string
	Body        []byte
	Query       string // as sent, without the "?"
}

// Document is what a plan found in one message. It is safe for concurrent use.
type Document struct {
	plan        *Plan
	findings    []finding
	bodyErr     error
	bodyFormat  format
	plainText   bool
	body, query digest
}

// finding is what was seen at one wanted path.
type finding struct {
	value      Value
	err        error
	start, end int64 // where a JSON value lies in the body, after any byte order mark
}

type digest struct {
	sum [32]byte
	ok  bool
}

// Read parses what the plan needs of m, once. It does not change m.Body, and
// the Document keeps no reference to it.
func (p *Plan) Read(m Message) *Document {
	d := &Document{plan: p, findings: make([]finding, len(p.slots))}
	if p.canonical || p.roots[Query] != nil {
		d.query = readURLEncoded([]byte(m.Query), d.newPass(Query, p.canonical))
	}
	if p.NeedsBody() {
		d.body, d.bodyErr = d.readBody(m)
		d.plainText = d.bodyErr != nil && d.bodyFormat != multipartFormat && isPlainText(m.Body)
	}
	return d
}

func (d *Document) readBody(m Message) (digest, error) {
	if len(m.Body) == 0 {
		return digest{sum: emptyBodySum, ok: d.plan.canonical}, nil
	}
	media := parseMediaType(m.ContentType)
	canonical := d.plan.canonical && media.mayBeReserialized()
	d.bodyFormat = media.formatOf(m.Body)
	switch d.bodyFormat {
	case jsonFormat:
		return readJSON(m.Body, d.newPass(JSON, canonical))
	case xmlFormat:
		return readXML(m.Body, media.params["charset"], d.newPass(XML, canonical))
	case multipartFormat:
		return readMultipart(m.Body, media.params["boundary"], d.newPass(Form, canonical))
	case urlEncodedFormat:
		return readFormBody(m.Body, d.newPass(Form, canonical))
	default:
		if d.plan.roots[Form] == nil {
			return digest{}, errUnknownFormat
		}
		// Any text parses as a form, so it takes a form path to say that it is
		// one. A wanted path must not decide what the digest is.
		return readFormBody(m.Body, d.newPass(Form, canonical && d.plan.canonicalForms))
	}
}

// Value returns the field at a path that the plan wants. The field is absent if
// the body is empty or well formed in another format. The error names the path
// and the cause, and quotes nothing from the message.
func (d *Document) Value(path Path) (Value, error) {
	slot, planned := d.plan.slots[path]
	switch {
	case !planned:
		return Value{}, fmt.Errorf("%s: %w", path, errNotPlanned)
	case path.source != Query && d.bodyErr != nil:
		return Value{}, fmt.Errorf("%s: %w", path, d.bodyErr)
	case d.findings[slot].err != nil:
		return Value{}, fmt.Errorf("%s: %w", path, d.findings[slot].err)
	default:
		return d.findings[slot].value, nil
	}
}

// IsPlainText reports whether the body did not parse because it is mere words,
// such as OK, with no trace of a document in which a field could lie.
func (d *Document) IsPlainText() bool { return d.plainText }

// ReadAs reports whether the body, sound or broken, was taken for this source's format.
func (d *Document) ReadAs(source Source) bool { return d.bodyFormat.source() == source }

// CanonicalBody returns the digest of what the body means. If ok is false, none
// was asked for or the body cannot be parsed without loss: compare its bytes.
func (d *Document) CanonicalBody() (sum [32]byte, ok bool) { return d.body.sum, d.body.ok }

// CanonicalQuery is [Document.CanonicalBody] for the query string.
func (d *Document) CanonicalQuery() (sum [32]byte, ok bool) { return d.query.sum, d.query.ok }
