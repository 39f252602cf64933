package console

import (
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// stamp lets a line break only between the date and the time.
func stamp(at time.Time) string {
	return at.UTC().Format("2\u00a0Jan\u00a02006, 15:04:05\u00a0UTC")
}

// span is the time from one moment to a later one, in its largest unit.
func span(from, to time.Time) string {
	const day = 24 * time.Hour
	switch d := to.Sub(from); {
	case d >= 2*day:
		return fmt.Sprintf("%d days", d/day)
	case d >= time.Hour:
		return fmt.Sprintf("%d h", d/time.Hour)
	case d >= time.Minute:
		return fmt.Sprintf("%d min", d/time.Minute)
	default:
		return "under 1 min"
	}
}

// visible spells out the characters that hide or reorder text, so that one
// key or amount cannot pass for another.
func visible(text string) string {
	var shown strings.Builder
	for _, c := range text {
		if unicode.Is(unicode.Bidi_Control, c) || unicode.IsControl(c) && !unicode.IsSpace(c) {
			fmt.Fprintf(&shown, `\u%04x`, c)
		} else {
			shown.WriteRune(c)
		}
	}
	return shown.String()
}

// sentence gives an error's text a capital and a full stop.
func sentence(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(text[size:], ".") + "."
}
