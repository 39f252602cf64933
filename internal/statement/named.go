package statement

import (
	"iter"
	"slices"
	"strings"

	"github.com/caddyidempotency/caddy-idempotency/internal/sheet"
)

// naming is an unknown record's reference, found outside the reference's column.
type naming struct {
	text string
	place
	// row is the reference that the row has in that column.
	row int32
}

// named yields the references of unknown records that are anywhere in some cells.
func (in *reading) named(cells []string) iter.Seq[string] {
	return func(yield func(string) bool) {
		try := func(text string) bool {
			found := in.unknown[strings.ToLower(clean(text))]
			return found == "" || yield(found)
		}
		for i := 0; i < len(cells) && len(in.unknown) > 0; i++ {
			cell := cells[i]
			if !try(cell) {
				return
			} else if _, isNumber := valueOf(cell); isNumber {
				continue
			}
			for word := range words(cell) {
				if word = strings.TrimRight(word, "."); word != cell && !try(word) {
					return
				}
			}
		}
	}
}

// doubtNamed is for a row whose columns cannot be trusted.
func (in *reading) doubtNamed(row *sheet.Row, here place) {
	for text := range in.named(row.Cells) {
		in.mention(text, here, otherColumn)
	}
}

// noteNamed is for a row whose columns can be trusted if its reference has a record, which is not yet known.
func (in *reading) noteNamed(row *sheet.Row, reference string, here place) {
	at := min(row.Place(0), len(row.Cells))
	for text := range in.named(slices.Concat(row.Cells[:at], row.Cells[min(at+1, len(row.Cells)):])) {
		switch own := in.find(reference); {
		case strings.EqualFold(text, reference):
		case own == nil || len(in.namings) >= MaxRows:
			in.mention(text, here, otherColumn)
		default:
			in.namings = append(in.namings, naming{text, here, own.at})
		}
	}
}

// doubtNamings distrusts the rows whose own reference has no record. Their cells may have slipped, or be of another table.
func (r *Report) doubtNamings() {
	for _, named := range r.namings {
		if r.refs[named.row].records == 0 {
			r.mention(named.text, named.place, otherColumn)
		}
	}
	r.namings = nil
}
