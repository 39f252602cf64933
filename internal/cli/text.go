package cli

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

// visible spells out what a terminal would obey or hide: escape sequences,
// line breaks, bidi controls and characters of no width.
func visible(text string) string {
	return spell(text, func(c rune) string { return strings.Trim(strconv.QuoteRuneToASCII(c), "'") })
}

// visibleJSON does the same in JSON's escapes, so the values stay as they are.
func visibleJSON(text string) string {
	return spell(text, func(c rune) (escaped string) {
		for _, unit := range utf16.AppendRune(nil, c) {
			escaped += fmt.Sprintf(`\u%04x`, unit)
		}
		return escaped
	})
}

func spell(text string, escape func(rune) string) string {
	var out strings.Builder
	for _, c := range text {
		if unicode.IsPrint(c) {
			out.WriteRune(c)
		} else {
			out.WriteString(escape(c))
		}
	}
	return out.String()
}

const (
	formula = `[ "]*[-=+@＝＋－＠]`
	month   = `(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*`
)

var (
	// A spreadsheet writes a longer number as 1.23457E+11.
	survives    = regexp.MustCompile(`^(0|[1-9]\d{0,10})$`)
	interpreted = regexp.MustCompile(`(?i)^(` + formula + `|'|#|(true|false)$|` +
		`[\p{Sc}( .,]*\d[-\d\p{Sc}.,:/%()+ etz]*([ap]m)?$|\d*[-/. ]?` + month + `[-/., \d]*$)`)
	// Where lists are separated by semicolons, a spreadsheet starts a new cell at each.
	innerFormula = regexp.MustCompile(`;(` + formula + `)`)
)

// cell keeps a spreadsheet from running text, or turning it into a number or a date.
func cell(text string) string {
	text = innerFormula.ReplaceAllString(visible(text), ";'$1")
	if interpreted.MatchString(text) && !survives.MatchString(text) {
		return "'" + text
	}
	return text
}
