package sheet

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/caddyidempotency/caddy-idempotency/internal/display"
)

// header is a row that names every wanted column.
type header struct {
	columns []string
	// index has the place of each wanted column.
	index []int
	// width counts all its cells, and named those that are not empty.
	width, named int
	// doubled is a wanted column that it names twice.
	doubled string
}

// Trim takes spaces and invisible characters off both ends of a cell.
func Trim(cell string) string {
	return strings.TrimFunc(cell, func(c rune) bool { return c == ' ' || display.Hidden(c) })
}

// foldName makes "Payment Ref.", "payment_ref" and "PaymentRef" equal.
func foldName(name string) string {
	return strings.Map(func(c rune) rune {
		if strings.ContainsRune(" _-.:", c) || display.Hidden(c) {
			return -1
		}
		return unicode.ToLower(c)
	}, norm.NFKC.String(name))
}

// SameName reports whether two spellings name one column.
func SameName(a, b string) bool { return foldName(a) == foldName(b) }

// Filled counts the cells that are not empty.
func Filled(cells []string) (count int) {
	for _, cell := range cells {
		if Trim(cell) != "" {
			count++
		}
	}
	return count
}

// asHeader returns nil unless the cells name every column.
func asHeader(cells, columns []string) *header {
	h := &header{columns: columns, width: len(cells), named: Filled(cells)}
	for _, column := range columns {
		matches := func(cell string) bool { return strings.EqualFold(Trim(cell), column) }
		if !slices.ContainsFunc(cells, matches) {
			matches = func(cell string) bool { return Trim(cell) != "" && SameName(cell, column) }
		}
		at := slices.IndexFunc(cells, matches)
		if at < 0 {
			return nil
		}
		if h.index = append(h.index, at); slices.ContainsFunc(cells[at+1:], matches) {
			h.doubled = column
		}
	}
	return h
}

// headerSearch picks the first row that names the columns. A title may name one too, as in
// "Reference;2027/03", so a row with digits or with one cell gives way to a wider one.
type headerSearch struct {
	columns    []string
	best       *header
	mayBeTitle bool
	// widest is shown to the user if no row fits.
	widest []string
}

// consider reports whether the row is the best so far.
func (s *headerSearch) consider(cells []string) bool {
	if Filled(cells) > Filled(s.widest) {
		s.widest = cells
	}
	h := asHeader(cells, s.columns)
	if h == nil || s.best != nil && (!s.mayBeTitle || h.named <= s.best.named) {
		return false
	}
	s.best, s.mayBeTitle = h, h.named == 1 || hasDigits(cells)
	return true
}

func hasDigits(cells []string) bool {
	return slices.ContainsFunc(cells, func(cell string) bool { return strings.ContainsFunc(cell, unicode.IsDigit) })
}

var errNoHeader = errors.New("no header")

// problem says why the search gave no header that can be used.
func (s *headerSearch) problem() error {
	switch {
	case s.widest == nil:
		return fmt.Errorf("%w: the file is empty", errNoHeader)
	case s.best == nil:
		return fmt.Errorf("%w in the first %d lines names %s. The widest line is %.300q. Check the names, and that the file is xlsx, or CSV in UTF-8",
			errNoHeader, maxTitleLines, strings.Join(s.columns, " and "), strings.Join(s.widest, " | "))
	case s.best.doubled != "":
		return fmt.Errorf("two columns are named %s: rename one", s.best.doubled)
	default:
		return nil
	}
}

// take fills in the row's values, and reports whether it holds data. Where
// tables were joined a header comes again, and it replaces this one.
func (h *header) take(row *Row) bool {
	row.Values, row.index = row.Values[:0], h.index
	for _, at := range h.index {
		row.Values = append(row.Values, valueAt(row.Cells, at))
	}
	if strings.EqualFold(row.Values[0], h.columns[0]) || !hasDigits(row.Cells) {
		if again := asHeader(row.Cells, h.columns); again != nil && again.named >= min(h.named, 2) && again.doubled == "" {
			*h = *again
			return false
		}
	}
	row.Overflows = len(row.Cells) > h.width && Filled(row.Cells[h.width:]) > 0
	return row.Values[0] != "" || Filled(row.Cells) > 0
}

// sameValues reports whether two rows agree in the wanted columns.
func (h *header) sameValues(a, b []string) bool {
	return !slices.ContainsFunc(h.index, func(at int) bool { return valueAt(a, at) != valueAt(b, at) })
}

func valueAt(cells []string, at int) string {
	if at < len(cells) {
		return Trim(cells[at])
	}
	return ""
}
