package statement

import (
	"iter"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/caddyidempotency/caddy-idempotency/internal/display"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/sheet"
)

// clean removes what never tells two references apart: spaces around them, the apostrophe
// or ="…" that keeps a cell text, stray quotes, and the letter case of UUIDs.
func clean(text string) string {
	if text = sheet.Trim(text); strings.HasPrefix(text, `="`) {
		text = text[1:]
	}
	return record.FoldKey(sheet.Trim(strings.Trim(text, "'\"`‘’")))
}

var (
	scientific = regexp.MustCompile(`^[-+]?\d(?:[.,](\d+))?[eE]([-+]?\d{1,3})$`)
	// emptyFraction ends a number that was given decimal places.
	emptyFraction = regexp.MustCompile(`(\d)[.,]0+$`)
)

// likenesses returns the forms that stay the same when a spreadsheet or a ledger changes a reference's letter
// case or spacing, or reformats it as a number. Two references with a form in common may have been one.
func likenesses(text string) []string {
	text = strings.Map(func(c rune) rune {
		if c == ' ' || c == '\'' || display.Hidden(c) {
			return -1
		}
		return unicode.ToLower(c)
	}, norm.NFKC.String(text))
	if strings.Trim(text, "+-.,0123456789") != "" || strings.LastIndexAny(text, "+-") > 0 {
		return []string{text}
	}
	// 0042, 42.00 and 42 are one number. So are 1.10 and 1.1, and 1,000 and 1000.
	digits := func(number string) string { return strings.TrimLeft(keep(number, unicode.IsDigit), "0") }
	forms := []string{digits(text)}
	if at := strings.LastIndexAny(text, ".,"); at >= 0 {
		forms = append(forms, digits(text[:at]+strings.TrimRight(text[at:], "0")))
	}
	return forms
}

// nearlyEqual reports whether a cell differs from a value only as "Booked." does from "booked", or 1.00 from 1, or by its code page.
func nearlyEqual(wanted, cell string) bool {
	if mayBeMisread(wanted, cell) {
		return true
	}
	const marks = ".,;:!*"
	forms := likenesses(strings.Trim(wanted, marks))
	return slices.ContainsFunc(likenesses(strings.Trim(cell, marks)), func(form string) bool { return slices.Contains(forms, form) })
}

// mayBeMisread reports whether a cell may be a value whose letters beyond ASCII were lost, changed by a code page, or stripped of accents.
func mayBeMisread(wanted, cell string) bool {
	if !strings.ContainsFunc(wanted, func(c rune) bool { return c > unicode.MaxASCII }) {
		return false
	}
	inASCII := func(text string) string {
		return strings.ToLower(keep(text, func(c rune) bool { return c <= unicode.MaxASCII && (unicode.IsLetter(c) || unicode.IsDigit(c)) }))
	}
	if inASCII(wanted) == "" {
		// Another word in the same script is another value.
		isScript := func(c rune) bool { return unicode.IsLetter(c) && !unicode.In(c, unicode.Latin, unicode.Common) }
		return inASCII(cell) == "" && (!utf8.ValidString(cell) || !strings.ContainsFunc(cell, isScript))
	}
	return inASCII(wanted) == inASCII(cell) || inASCII(norm.NFD.String(wanted)) == inASCII(norm.NFD.String(cell))
}

// outline is a looser likeness: only the letters and digits of ASCII, with no zeros at the start of a number.
// It survives lost punctuation, and a wrong code page.
func outline(text string) string {
	var out []byte
	inNumber := false
	for _, c := range []byte(strings.ToLower(norm.NFKC.String(text))) {
		if isDigit := '0' <= c && c <= '9'; 'a' <= c && c <= 'z' || isDigit && (inNumber || c != '0') {
			out, inNumber = append(out, c), isDigit
		}
	}
	return string(out)
}

func words(text string) iter.Seq[string] {
	return strings.FieldsFuncSeq(text, func(c rune) bool { return unicode.IsSpace(c) || strings.ContainsRune(`,;/|:=()<>[]{}"#`, c) })
}

func keep(text string, wanted func(rune) bool) string {
	return strings.Map(func(c rune) rune {
		if wanted(c) {
			return c
		}
		return -1
	}, text)
}

// A spreadsheet keeps 15 digits of a number, and writes one of 12 or more in scientific form.
const (
	spreadsheetDigits = 15
	scientificDigits  = 12
)

// valueOf returns the size of the number that a spreadsheet would read in text.
func valueOf(text string) (value float64, isNumber bool) {
	if text = strings.ReplaceAll(text, " ", ""); strings.Trim(text, "+-.,0123456789eE") != "" {
		return 0, false
	}
	value, err := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
	return math.Abs(value), err == nil
}

// rounding returns the range of numbers that text may stand for, if it has lost digits.
// Orphan says that no record has the text.
func rounding(text string, orphan bool) (low, high float64, found bool) {
	if parts := scientific.FindStringSubmatch(text); parts != nil {
		value, isNumber := valueOf(text)
		exponent, _ := strconv.Atoi(parts[2])
		lastDigit := math.Pow10(exponent - min(len(parts[1]), spreadsheetDigits-2))
		return value - lastDigit, value + lastDigit, isNumber
	}
	if len(text) < scientificDigits || strings.Trim(text, "+., 0123456789") != "" {
		return 0, 0, false
	}
	// Its zeros may be all that is left of its last digits: 1.23457E+11 is saved again as 123457000000.
	digits := strings.TrimLeft(keep(emptyFraction.ReplaceAllString(text, "$1"), unicode.IsDigit), "0")
	value, isNumber := valueOf(digits)
	lost := len(digits) - spreadsheetDigits
	if zeros := len(digits) - len(strings.TrimRight(digits, "0")); zeros >= 3 && orphan {
		lost = max(lost, zeros)
	}
	lastDigit := 2 * math.Pow10(lost)
	return value - lastDigit, value + lastDigit, isNumber && len(digits) >= scientificDigits && lost > 0
}

// hasLostDigits reports whether text is a number in scientific form. A hex key such as 1e5 has neither a fraction nor a plus.
func hasLostDigits(text string) bool {
	return strings.ContainsAny(text, ".,+") && scientific.MatchString(text)
}

// hasZeroTail reports whether a long number ends as a spreadsheet would have left it.
func hasZeroTail(text string) bool {
	return len(text) > spreadsheetDigits && len(strings.Trim(text, "0")) <= spreadsheetDigits
}
