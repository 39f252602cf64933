package cli

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"strconv"

	"github.com/caddyidempotency/caddy-idempotency/internal/sheet"

	"github.com/caddyidempotency/caddy-idempotency/internal/admin"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
)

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

// decisions is what a sheet asks for.
type decisions struct {
	rows []row
	// blank counts the records with no outcome.
	blank    int
	problems []problem
}

// columns names the ones that are read. Any others are the operator's own.
var columns = []string{"id", "version", "outcome"}

// readSheet reads what list --csv wrote, as a spreadsheet has saved it again.
func readSheet(file io.Reader) (*decisions, error) {
	s, first := new(decisions), map[record.ID]row{}
	_, err := sheet.Read(file, columns, func(r *sheet.Row) error {
		if r.Stray {
			return nil
		}
		if err := s.add(r.Line, r.Values, first); err != nil {
			s.problems = append(s.problems, problem{r.Line, err.Error()})
		}
		if len(s.rows)+len(s.problems) > maxSheetRows {
			return fmt.Errorf("over %d rows have an outcome, which is the limit: split the file", maxSheetRows)
		}
		return nil
	})
	return s, err
}

func (s *decisions) add(line int, cells []string, first map[record.ID]row) error {
	id, idErr := record.ParseID(cells[0])
	version, versionErr := parseVersion(cells[1])
	outcome, outcomeErr := admin.ParseOutcome(cells[2])
	if cells[2] == "" {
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
