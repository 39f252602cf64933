package statement

import (
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/caddyidempotency/caddy-idempotency/internal/sheet"
)

// reading is the state of [Report.readStatement].
type reading struct {
	*Report
	// columns has the reference's column, and then those of the conditions. wanted has the values for each.
	columns []string
	wanted  [][]string
	// samples has a few of the values that conditions turned down.
	samples []string
	// fewestCells is the least number of filled cells in a row with a reference.
	fewestCells int
	// trailing has the number of filled cells of each row with no reference that no row with one follows.
	trailing    []int
	overflowing int
	// wordings has those of the rows with a reference.
	wordings map[uint32]bool
	// unknown has the references of the records that may be released, by their lower case.
	unknown map[string]string
}

func (r *Report) readStatement(ctx context.Context, file io.Reader, unknown map[string]string, progress *Progress) error {
	in := &reading{
		Report: r, columns: []string{r.query.Column}, wanted: [][]string{nil}, fewestCells: math.MaxInt, wordings: map[uint32]bool{}, unknown: unknown,
	}
	for _, condition := range r.query.Where {
		at := 1 + slices.IndexFunc(in.columns[1:], func(column string) bool { return sheet.SameName(column, condition.Column) })
		if at == 0 {
			at, in.columns, in.wanted = len(in.columns), append(in.columns, condition.Column), append(in.wanted, nil)
		}
		in.wanted[at] = append(in.wanted[at], clean(condition.Value))
	}
	skipped, err := sheet.Read(file, in.columns, func(row *sheet.Row) error {
		in.read(row)
		if progress.Rows.Add(1) > MaxRows || len(r.refs) > 2*MaxRows || r.bytes > maxReferenceBytes {
			return fmt.Errorf("the statement is over the limit of %d rows, or of %d MiB of references: match a shorter period", MaxRows, maxReferenceBytes>>20)
		}
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	if r.Rows == 0 && r.LeftOut > 0 {
		r.note("All %d rows were left out by where. The file has values such as %q.", r.LeftOut, in.samples)
	}
	in.dropFooter()
	in.judgeBlanks()
	if in.overflowing > 0 {
		r.note("Rows with more cells than the header: %d. Look for a separator in a cell that has no quotes.", in.overflowing)
	}
	for _, name := range skipped {
		r.note("Sheet %q has no such header, and was only searched for unknown records.", name)
	}
	return nil
}

func (in *reading) read(row *sheet.Row) {
	if row.Sheet != "" && !slices.Contains(in.sheets, row.Sheet) {
		in.sheets = append(in.sheets, row.Sheet)
	}
	here := place{int32(row.Line), uint8(len(in.sheets))}
	if row.Stray {
		in.doubtNamed(row, here)
		return
	}
	text := clean(row.Values[0])
	blank := isBlank(text)
	fits, unclear := in.fits(row)
	if stored := in.unknownLike(row.Stored); (fits || unclear) && !strings.EqualFold(stored, text) {
		in.mention(stored, here, reformatted)
	}
	// A quote that opens by mistake takes the next rows into its cell.
	if blank || row.Short && (fits || unclear) || slices.ContainsFunc(row.Cells, func(cell string) bool { return strings.Contains(cell, "\n") }) {
		defer in.doubtNamed(row, here)
	} else {
		defer in.noteNamed(row, text, here)
	}
	switch {
	case row.Overflows:
		in.overflowing++
		// Any of its cells may be the reference.
		for _, cell := range row.Cells {
			in.mention(clean(cell), here, cellsSlipped)
		}
		// A number may be an amount that has slipped into the reference's place.
		if _, isNumber := valueOf(text); fits && !blank && !isNumber {
			in.count(text, here, row)
		}
	case blank && isTotal(row):
	case !fits && blank:
		in.LeftOut++
	case !fits && unclear:
		in.LeftOut++
		in.mention(text, here, conditionUnclear)
	case !fits:
		in.LeftOut++
		in.mention(text, here, leftOut)
	case blank:
		in.addBlank(text, here, row)
	case hasTotalAsReference(row, text):
		in.mention(text, here, inTotals)
	default:
		in.count(text, here, row)
	}
}

// fits reports whether a row meets the conditions. If not, unclear says that
// it fails only on values that are empty, cut short or nearly as wanted, or that may have slipped.
func (in *reading) fits(row *sheet.Row) (fits, unclear bool) {
	for at := 1; at < len(in.columns); at++ {
		value := clean(row.Values[at])
		isWanted := func(cell string) bool {
			return slices.ContainsFunc(in.wanted[at], func(wanted string) bool { return strings.EqualFold(wanted, clean(cell)) })
		}
		if isWanted(value) {
			continue
		}
		if in.Rows == 0 && len(in.samples) < 5 {
			in.samples = append(in.samples, fmt.Sprintf("%s=%.40s", in.columns[at], value))
			slices.Sort(in.samples)
			in.samples = slices.Compact(in.samples)
		}
		// Only a record that could be released is held for a value in the wrong column.
		hasSlipped := in.unknownLike(row.Values[0]) != "" && slices.ContainsFunc(row.Cells, isWanted)
		unclear = value == "" || row.Cut(at) || hasSlipped ||
			slices.ContainsFunc(in.wanted[at], func(wanted string) bool { return nearlyEqual(wanted, value) })
		if !unclear {
			return false, false
		}
	}
	return !unclear, unclear
}

func (in *reading) count(text string, here place, row *sheet.Row) {
	in.Rows++
	ref := in.add(text)
	if ref.rows++; ref.rows == 1 {
		ref.place = here
	}
	if row.Cut(0) {
		in.unended = ref.text
	}
	in.wordings[in.wordingOf(row)] = true
	// A line of totals may have its word in the reference's column.
	ref.mayBeTotal = beginsAsTotal.MatchString(text) && isTotal(row)
	if filled := sheet.Filled(row.Cells); filled > 1 && (filled < in.fewestCells || len(in.trailing) > 0) && !ref.mayBeTotal {
		in.fewestCells, in.trailing = min(in.fewestCells, filled), in.trailing[:0]
	}
}

// mention notes a reference in a row that does not count for it.
func (r *Report) mention(text string, here place, why reason) {
	if text == "" {
		return
	}
	if ref := r.add(text); ref.doubt == noReason || ref.doubt == leftOut {
		if ref.doubt = why; ref.rows == 0 {
			ref.place = here
		}
	}
}
