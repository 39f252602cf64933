package fields

import (
	"bytes"
	"encoding/xml"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html/charset"
)

// newXMLDecoder picks the encoding as RFC 7303 does: the byte order mark, then
// the charset parameter, then the XML declaration.
func newXMLDecoder(body []byte, label string) (*xml.Decoder, error) {
	switch {
	case hasPrefix(body, utf8BOM):
		body, label = trimBOM(body), "utf-8"
	case hasPrefix(body, utf16LEBOM):
		body, label = body[len(utf16LEBOM):], "utf-16le"
	case hasPrefix(body, utf16BEBOM):
		body, label = body[len(utf16BEBOM):], "utf-16be"
	case label == "", strings.EqualFold(label, "utf-8") && !utf8.Valid(body):
		// HTTP libraries add charset=utf-8 without looking at the body.
		label = declaredEncoding(body)
	}

	var input io.Reader = bytes.NewReader(body)
	encoding, name := charset.Lookup(label)
	if encoding == nil {
		return nil, errCharset
	}
	if name != "utf-8" {
		input = encoding.NewDecoder().Reader(input)
	}
	decoder := xml.NewDecoder(input)
	// Left to itself, the decoder would switch again at every declaration it meets.
	decoder.CharsetReader = func(_ string, decoded io.Reader) (io.Reader, error) { return decoded, nil }
	return decoder, nil
}

func declaredEncoding(body []byte) string {
	label := "utf-8"
	body = bytes.TrimLeft(body, whitespace)
	if !hasPrefix(body, "<?xml") {
		return label
	}
	decoder := xml.NewDecoder(bytes.NewReader(body))
	decoder.CharsetReader = func(declared string, input io.Reader) (io.Reader, error) {
		// A declaration that reads as ASCII is not in UTF-16, though .NET writes so.
		if !strings.HasPrefix(strings.ToLower(declared), "utf-16") {
			label = declared
		}
		return input, nil
	}
	if _, err := decoder.RawToken(); err != nil {
		return "utf-8" // The reading proper reports the fault.
	}
	return label
}
