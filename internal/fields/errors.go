package fields

import (
	"errors"
	"fmt"
)

// MaxDepth is how deep JSON objects and arrays, or XML elements, may nest.
// Reading stops at the first level past it.
const MaxDepth = 200

// Callers show these to the sender and log them. The parsers' own errors quote
// the body, so they are never wrapped.
var (
	errCut           = errors.New("the body is cut short")
	errTooDeep       = fmt.Errorf("the body is nested too deep: the limit is %d levels", MaxDepth)
	errTrailing      = errors.New("the body has trailing data after its end")
	errUnknownFormat = errors.New("the body is not JSON, XML or a form")
	errNotUnicode    = errors.New("the value is not valid Unicode text")

	errJSONSyntax  = errors.New("the body is not valid JSON")
	errMemberTwice = errors.New("the body has a duplicate member: one name appears twice in a JSON object")

	errXMLSyntax    = errors.New("the body is not well-formed XML")
	errDoctype      = errors.New("the body has a DOCTYPE: XML entities are not allowed")
	errEntity       = errors.New("the body uses an XML entity that is not built in")
	errCharset      = errors.New("the body names an unknown character encoding")
	errElementTwice = errors.New("the XML element or attribute appears twice or more")

	errUndeclaredCharset = errors.New("the body's encoding is unclear: send UTF-8, or declare the true encoding in the XML declaration")

	errBoundary        = errors.New("a multipart form must start with the boundary that its Content-Type names")
	errMultipartSyntax = errors.New("the body is not a valid multipart form")
	errBadEscape       = errors.New("the value has an invalid percent escape")
	errFieldTwice      = errors.New("the field appears twice with different values")

	errNotPlanned = errors.New("the field is not among those that the plan reads")
)
