package statement

import (
	"fmt"
	"strings"
)

// reason is why an entry is ambiguous, or what is to be said of an absent one.
type reason uint8

const (
	noReason reason = iota
	leftOut
	conditionUnclear
	cellsSlipped
	otherColumn
	reformatted
	inTotals
	rowBlank
	paymentBlank
	recordBlank
	shared
	sharedWithRelated
	mayBeErased
	changed
	rounded
	cut
	unended
	resembles
	lostDigits
	running
	oneOfSeveral
	notWhole
	tooFewRows
	mayBeBlank
	unproven
)

// explanations may quote the row's reference.
var explanations = [...]string{
	leftOut:           "only a row that where leaves out has it",
	conditionUnclear:  "in a column that where reads, its row has a value that is empty, cut short, only nearly equal or out of its place",
	cellsSlipped:      "it is in a row with more cells than the header, so the columns cannot be trusted",
	rowBlank:          "the row has no reference",
	paymentBlank:      "the row has no reference, and may be a payment that has lost it",
	otherColumn:       "a row has it outside the reference's column",
	reformatted:       "a cell holds it, but is shown in a format such as a date or a sum of money",
	inTotals:          "its row looks like a line of totals",
	tooFewRows:        "the statement has too few changed references to stand for the confirmed records that are ambiguous, so it is not whole",
	recordBlank:       "the record has no such label",
	shared:            "several records have this reference",
	sharedWithRelated: "a related operation has this reference too, so the row may be that one's",
	mayBeErased:       "the row may be that of a confirmed record whose label was erased",
	changed:           "the statement has %.80q, which may be this reference with its case, spacing, zeros or format changed",
	rounded:           "the statement has %.80q, which may be this reference rounded",
	cut:               "the statement has %.80q, which may be this reference cut short",
	unended:           "the file stops at %.80q with no line end, which may be this reference cut short",
	resembles:         "the row may stand for a record with a similar reference",
	lostDigits:        "a spreadsheet has turned the reference into a number: export the column as text",
	running:           "it is being sent again",
	oneOfSeveral:      "its label is from one answer, and it was sent more than once",
	notWhole:          "the statement lacks confirmed records, so it is not whole",
	mayBeBlank:        "it may be one of the payments that have lost their reference",
	unproven:          "the statement has no confirmed record that was made after this one was last sent, so it may end too early",
}

func (why reason) explain(row string) string {
	if text := explanations[why]; strings.Contains(text, "%") {
		return fmt.Sprintf(text, row)
	}
	return explanations[why]
}

func (why reason) allowsRelease() bool { return why == noReason || why == leftOut }
