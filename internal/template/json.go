package template

import "github.com/caddyidempotency/caddy-idempotency/internal/fields"

type jsonEscaper struct {
	inString bool
}

func (e *jsonEscaper) skipLiteral(text string) {
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			e.inString = !e.inString
		}
	}
}

func (e *jsonEscaper) appendValue(dst []byte, value fields.Value) []byte {
	if !e.inString {
		return value.AppendJSON(dst)
	}
	quoted := fields.Value{Kind: fields.String, Text: textOf(value)}.AppendJSON(nil)
	return append(dst, quoted[1:len(quoted)-1]...)
}
