package statement

import (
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

// unknownLike returns the reference of an unknown record that text spells in any letter case, or "".
func (in *reading) unknownLike(text string) string { return in.unknown[strings.ToLower(clean(text))] }

// eachNamed visits the references of unknown records that are anywhere in a row, except in one cell.
func (in *reading) eachNamed(row *sheet.Row, except int, visit func(text string)) {
	if len(in.unknown) == 0 {
		return
	}
	try := func(text string) {
		if found := in.unknownLike(text); found != "" {
			visit(found)
		}
	}
	for at, cell := range row.Cells {
		if at == except {
			continue
		}
		try(cell)
		if _, isNumber := valueOf(cell); isNumber {
			continue
		}
		for word := range words(cell) {
			if word = strings.TrimRight(word, "."); word != cell {
				try(word)
			}
		}
	}
}

// doubtNamed is for a row whose columns cannot be trusted.
func (in *reading) doubtNamed(row *sheet.Row, here place) {
	in.eachNamed(row, none, func(text string) { in.mention(text, here, otherColumn) })
}

// noteNamed is for a row whose columns can be trusted if its reference has a record, which is not yet known.
func (in *reading) noteNamed(row *sheet.Row, reference string, here place) {
	in.eachNamed(row, row.Place(0), func(text string) {
		switch own := in.find(reference); {
		case strings.EqualFold(text, reference):
		case own == nil || len(in.namings) >= MaxRows:
			in.mention(text, here, otherColumn)
		default:
			in.namings = append(in.namings, naming{text, here, own.at})
		}
	})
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
