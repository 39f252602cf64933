package fields

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Source is the kind of data that a path points into.
type Source uint8

// The sources. The zero Source belongs to the zero Path.
const (
	JSON Source = iota + 1
	XML
	Form
	Query
)

// The names are part of stored digests, so they never change.
var sourceNames = [...]string{JSON: "json", XML: "xml", Form: "form", Query: "query"}

// String returns the first part of the source's paths, such as "json".
func (s Source) String() string {
	if int(s) >= len(sourceNames) {
		return ""
	}
	return sourceNames[s]
}

// Path names one field of a message. Paths are comparable.
type Path struct {
	source Source
	text   string
}

// ParsePath reads a dotted path:
//
//	json.items.0.id           members by name, array elements by index from 0
//	xml.Envelope.Body.Ref     local names, starting with the root element
//	xml.Batch.Item.1.@id      the second Item, and its attribute
//	form.ref, query.ts        all that follows the first dot is the name
func ParsePath(s string) (Path, error) {
	prefix, name, _ := strings.Cut(s, ".")
	source := slices.Index(sourceNames[:], prefix)
	if source <= 0 || name == "" {
		return Path{}, fmt.Errorf("field %q: write json., xml., form. or query. and then a name, "+
			"as in json.items.0.id, xml.Envelope.Body.Ref, form.ref or query.ts", s)
	}
	path := Path{source: Source(source), text: s} //nolint:gosec // An index into sourceNames.
	parts := path.parts()
	if slices.Contains(parts, "") {
		return Path{}, fmt.Errorf("field %q: write a name or an index on both sides of every dot", s)
	}
	if path.source == XML {
		if advice := checkXMLParts(parts); advice != "" {
			return Path{}, fmt.Errorf("field %q: %s", s, advice)
		}
	}
	return path, nil
}

// String returns the path as it was written.
func (p Path) String() string { return p.text }

// Source returns the kind of data that the path points into.
func (p Path) Source() Source { return p.source }

func (p Path) parts() []string {
	_, name, _ := strings.Cut(p.text, ".")
	if p.source == Form || p.source == Query {
		return []string{name}
	}
	return strings.Split(name, ".")
}

// checkXMLParts returns advice for a path that no document could match.
func checkXMLParts(parts []string) string {
	for i, part := range parts {
		switch {
		case strings.ContainsAny(part, ":/[] "):
			return "write local names between dots, with no prefix, as in xml.Envelope.Body.Item.0.Ref"
		case strings.Contains(part, "@"):
			if i == 0 || i < len(parts)-1 || part == "@" || strings.Contains(part[1:], "@") {
				return "an attribute comes last, after its element, as in xml.Payment.@id"
			}
		case startsWithDigit(part):
			index, err := strconv.Atoi(part)
			if err != nil || strconv.Itoa(index) != part || i == 0 || startsWithDigit(parts[i-1]) {
				return "an index is a plain number after an element's name, as in xml.Batch.Item.0"
			}
		}
	}
	return ""
}

func startsWithDigit(part string) bool { return '0' <= part[0] && part[0] <= '9' }
