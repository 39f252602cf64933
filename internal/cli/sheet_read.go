package cli

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/caddyidempotency/caddy-idempotency/internal/admin"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
)

// maxTitleLines is how far down the header may be.
const maxTitleLines = 100

// row is a line of a sheet that has an outcome.
type row struct {
	line    int
	id      record.ID
	version uint64
	outcome record.Outcome
}

// problem is why a row cannot be settled.
type problem struct {
	Line  int    `json:"line"`
	Error string `json:"error"`
}

type sheet struct {
	rows []row
	// blank counts the records with no outcome.
	blank    int
	problems []problem
}

// columns names the ones that are read. Any others are the operator's own.
var columns = [...]string{"id", "version", "outcome"}

// layout is what the header says of the rows below it.
type layout struct {
	reader *csv.Reader
	// above is the number of lines before the header.
	above int
	index [len(columns)]int
}

// readSheet reads what list --csv wrote, as a spreadsheet has saved it again.
func readSheet(text string) (*sheet, error) {
	l, err := findHeader(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text))
	if err != nil {
		return nil, err
	}
	s, first := new(sheet), map[record.ID]row{}
	for len(s.rows)+len(s.problems) <= maxSheetRows {
		cells, err := l.reader.Read()
		if errors.Is(err, io.EOF) {
			return s, nil
		} else if broken, ok := errors.AsType[*csv.ParseError](err); ok {
			s.problems = append(s.problems, problem{l.above + broken.StartLine, broken.Err.Error() + ": save the file as CSV again"})
			continue
		}
		line, _ := l.reader.FieldPos(0)
		if err := s.add(l.above+line, l.pick(cells), first); err != nil {
			s.problems = append(s.problems, problem{l.above + line, err.Error()})
		}
	}
	return nil, fmt.Errorf("over %d rows have an outcome, which is the limit: split the file", maxSheetRows)
}

func (s *sheet) add(line int, cells [len(columns)]string, first map[record.ID]row) error {
	id, idErr := record.ParseID(cells[0])
	version, versionErr := parseVersion(cells[1])
	outcome, outcomeErr := admin.ParseOutcome(cells[2])
	if cells[2] == "" || strings.EqualFold(cells[0], columns[0]) { // or the header again, where two lists were joined
		if idErr == nil {
			s.blank++
		}
		return nil
	}
	if err := cmp.Or(idErr, versionErr, outcomeErr); err != nil {
		return err
	}
	earlier, doubled := first[id]
	if !doubled {
		first[id] = row{line, id, version, outcome}
		s.rows = append(s.rows, first[id])
	} else if earlier.version != version || earlier.outcome != outcome {
		return fmt.Errorf("line %d has the same id, and says %s at version %d: keep one of the two", earlier.line, earlier.outcome, earlier.version)
	}
	return nil
}

// findHeader takes the first line that names every column, under any separator.
func findHeader(text string) (*layout, error) {
	for above := 0; above <= maxTitleLines && text != ""; above++ {
		for _, separator := range ",;\t|" {
			l := &layout{reader: csv.NewReader(strings.NewReader(text)), above: above}
			l.reader.Comma, l.reader.FieldsPerRecord, l.reader.TrimLeadingSpace = separator, -1, separator != '\t'
			names, _ := l.reader.Read()
			if found, err := l.locate(names); found {
				return l, err
			}
		}
		_, text, _ = strings.Cut(text, "\n")
	}
	return nil, errors.New("no header names the columns id, version and outcome: start from list --csv, and save the sheet as CSV")
}

func (l *layout) locate(names []string) (found bool, err error) {
	for i, column := range columns {
		matches := func(name string) bool { return strings.EqualFold(strings.TrimSpace(name), column) }
		if l.index[i] = slices.IndexFunc(names, matches); l.index[i] < 0 {
			return false, nil
		}
		if slices.ContainsFunc(names[l.index[i]+1:], matches) {
			line, _ := l.reader.FieldPos(0)
			err = fmt.Errorf("line %d: two columns are named %s: rename one", l.above+line, column)
		}
	}
	return true, err
}

func (l *layout) pick(cells []string) (picked [len(columns)]string) {
	for i, at := range l.index {
		if at < len(cells) {
			picked[i] = strings.TrimSpace(cells[at])
		}
	}
	return picked
}

// Three zeros after the mark could be thousands, so they are not a fraction.
var wholeNumber = regexp.MustCompile(`^'?(\d+)(?:[.,]00?)?$`)

func parseVersion(text string) (uint64, error) {
	if match := wholeNumber.FindStringSubmatch(text); match != nil {
		if version, err := strconv.ParseUint(match[1], 10, 64); err == nil && version > 0 {
			return version, nil
		}
	}
	return 0, fmt.Errorf("version is %.80q: write the digits that list printed; a spreadsheet may have reformatted them", text)
}
