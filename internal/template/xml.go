package template

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/caddyidempotency/caddy-idempotency/internal/fields"
)

const (
	cdataStart, cdataEnd     = "<![CDATA[", "]]>"
	commentStart, commentEnd = "<!--", "-->"
)

// White space is escaped because parsers would normalize it.
var xmlEscapes = map[rune]string{
	'<': "&lt;", '>': "&gt;", '&': "&amp;", '"': "&#34;", '\'': "&#39;",
	'\t': "&#x9;", '\n': "&#xA;", '\r': "&#xD;",
}

type xmlEscaper struct {
	asciiOnly bool   // the document is not in UTF-8
	awaited   string // what ends the CDATA section or comment that is open
}

func (e *xmlEscaper) skipLiteral(text string) {
	for i := range len(text) {
		switch rest := text[i:]; {
		case e.awaited != "":
			if strings.HasPrefix(rest, e.awaited) {
				e.awaited = ""
			}
		case strings.HasPrefix(rest, cdataStart):
			e.awaited = cdataEnd
		case strings.HasPrefix(rest, commentStart):
			e.awaited = commentEnd
		}
	}
}

func (e *xmlEscaper) appendValue(dst []byte, value fields.Value) []byte {
	if e.awaited != cdataEnd {
		return e.appendText(dst, textOf(value))
	}
	// CDATA has no escapes, so the value goes between two sections.
	return append(e.appendText(append(dst, cdataEnd...), textOf(value)), cdataStart...)
}

func (e *xmlEscaper) appendText(dst []byte, text string) []byte {
	for _, r := range text {
		if escape, ok := xmlEscapes[r]; ok {
			dst = append(dst, escape...)
			continue
		}
		if r < ' ' || r == 0xFFFE || r == 0xFFFF {
			r = utf8.RuneError
		}
		if e.asciiOnly && r >= utf8.RuneSelf || e.awaited == commentEnd && r == '-' {
			dst = fmt.Appendf(dst, "&#x%X;", r)
		} else {
			dst = utf8.AppendRune(dst, r)
		}
	}
	return dst
}

// xmlDeclaration returns the template's leading <?xml ...?>, if any, in lower case.
func (t Template) xmlDeclaration() string {
	if len(t.parts) == 0 || !strings.HasPrefix(t.parts[0].Text, "<?xml") {
		return ""
	}
	declaration, _, _ := strings.Cut(t.parts[0].Text, "?>")
	return strings.ToLower(declaration)
}

// namesLegacyEncoding may err towards true: character references are always right.
func namesLegacyEncoding(settings string) bool {
	named := strings.Contains(settings, "charset") || strings.Contains(settings, "encoding")
	return named && !strings.Contains(settings, "utf-8")
}
