package fields

import (
	"bytes"
	"encoding/xml"
	"io"
	"unicode/utf8"

	"golang.org/x/net/html/charset"
)

func newXMLDecoder(body []byte, headerLabel string) (*xml.Decoder, error) {
	text, err := xmlAsUTF8(body, headerLabel)
	if err != nil {
		return nil, err
	}
	decoder := xml.NewDecoder(bytes.NewReader(text))
	// Left to itself, the decoder would switch again at every declaration it meets.
	decoder.CharsetReader = func(_ string, decoded io.Reader) (io.Reader, error) { return decoded, nil }
	return decoder, nil
}

// xmlAsUTF8 lets the bytes decide, against RFC 7303: no signature covers the
// header, so it must never choose between two readings, and so two keys.
func xmlAsUTF8(body []byte, headerLabel string) ([]byte, error) {
	switch {
	case hasPrefix(body, utf8BOM):
		return trimBOM(body), nil
	case hasPrefix(body, utf16LEBOM):
		return decode(body[len(utf16LEBOM):], "utf-16le")
	case hasPrefix(body, utf16BEBOM):
		return decode(body[len(utf16BEBOM):], "utf-16be")
	}
	switch _, declared := charset.Lookup(declaredEncoding(body)); declared {
	case "":
		return nil, errCharset
	case "utf-8", "utf-16le", "utf-16be":
		// A declaration that reads as ASCII is not in UTF-16, though .NET writes so.
	default:
		if text, err := decode(body, declared); err == nil && !bytes.ContainsRune(text, utf8.RuneError) {
			return text, nil
		}
	}
	if utf8.Valid(body) {
		return body, nil
	}
	// Lookup gives this name for ISO-8859-1 too.
	if _, name := charset.Lookup(headerLabel); name == "windows-1252" {
		return decode(body, name)
	}
	return nil, errUndeclaredCharset
}

func decode(body []byte, label string) ([]byte, error) {
	encoding, _ := charset.Lookup(label)
	if encoding == nil {
		return nil, errCharset
	}
	text, err := encoding.NewDecoder().Bytes(body)
	if err != nil {
		return nil, errUndeclaredCharset
	}
	return text, nil
}

func declaredEncoding(body []byte) string {
	label := "utf-8"
	body = bytes.TrimLeft(body, whitespace)
	if !hasPrefix(body, "<?xml") {
		return label
	}
	decoder := xml.NewDecoder(bytes.NewReader(body))
	decoder.CharsetReader = func(declared string, input io.Reader) (io.Reader, error) {
		label = declared
		return input, nil
	}
	if _, err := decoder.RawToken(); err != nil {
		return "utf-8" // The reading proper reports the fault.
	}
	return label
}
