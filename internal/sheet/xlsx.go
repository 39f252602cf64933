package sheet

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/xuri/excelize/v2"
)

func readWorkbook(input io.Reader, columns []string, visit func(*Row) error) (skipped []string, err error) {
	// A zip file is read from its end, and excelize unpacks large parts beside it.
	directory, err := os.MkdirTemp("", "idempotency-workbook-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(directory) }()
	path := filepath.Join(directory, "upload.xlsx")
	if err := save(input, path); err != nil {
		return nil, err
	}
	if err := checkWorkbook(path); err != nil {
		return nil, err
	}
	book, err := excelize.OpenFile(path, excelize.Options{UnzipSizeLimit: maxUnpacked, UnzipXMLSizeLimit: maxRowBytes, TmpDir: directory})
	if err != nil {
		return nil, unreadable(err)
	}
	defer func() { _ = book.Close() }()

	noHeader := unreadable(errors.New("it has no sheets"))
	names := book.GetSheetList()
	if len(names) > maxSheets {
		return nil, fmt.Errorf("the workbook has over %d sheets, which is the limit", maxSheets)
	}
	for _, name := range names {
		if err := readWorksheet(book, name, columns, visit); errors.Is(err, errNoHeader) {
			if skipped = append(skipped, name); len(skipped) == 1 {
				noHeader = err
			}
		} else if err != nil {
			return nil, fmt.Errorf("sheet %.80q: %w", name, err)
		}
	}
	if len(skipped) == len(names) {
		return nil, noHeader
	}
	for _, name := range skipped {
		if err := readStrays(book, name, visit); err != nil {
			return nil, fmt.Errorf("sheet %.80q: %w", name, err)
		}
	}
	return skipped, nil
}

func readStrays(book *excelize.File, name string, visit func(*Row) error) error {
	rows, err := book.Rows(name)
	if err != nil {
		return unreadable(err)
	}
	defer func() { _ = rows.Close() }()
	c, row := &cursor{rows: rows, raw: true}, Row{Sheet: name, Stray: true}
	for err == nil && c.next() {
		if row.Cells, row.Line = c.cells, row.Line+1; Filled(row.Cells) > 0 {
			err = visit(&row)
		}
	}
	return cmp.Or(err, c.err)
}

func save(input io.Reader, path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, input)
	return cmp.Or(err, file.Close())
}

func unreadable(cause error) error {
	return fmt.Errorf("the workbook cannot be read (%w): save it as xlsx or CSV again", cause)
}

// readWorksheet reads cells as they are shown, so a format such as 00000 gives a number its zeros back.
// Formatting takes three quarters of the time, so it ends after the first rows if it changed no wanted cell there.
func readWorksheet(book *excelize.File, name string, columns []string, visit func(*Row) error) error {
	shown, stored := &cursor{}, &cursor{raw: true}
	for _, c := range []*cursor{shown, stored} {
		var err error
		if c.rows, err = book.Rows(name); err != nil {
			return unreadable(err)
		}
		defer func() { _ = c.rows.Close() }()
	}
	search := headerSearch{columns: columns}
	type line struct{ shown, stored []string }
	var belowHeader []line
	row, formatted := Row{Sheet: name}, false
	for number := 1; number <= maxTitleLines+1 && shown.next() && stored.next(); number++ {
		if belowHeader = append(belowHeader, line{shown.cells, stored.cells}); search.consider(shown.cells) {
			belowHeader, row.Line = nil, number
		} else if search.best != nil && !search.best.sameValues(shown.cells, stored.cells) {
			formatted = true
		}
	}
	if err := cmp.Or(shown.err, stored.err, search.problem()); err != nil {
		return err
	}
	search.best.width = maxColumns // A workbook's cells cannot slip into other columns.
	for len(belowHeader) > 0 || !shown.ended && stored.next() && (!formatted || shown.next()) {
		next := line{stored.cells, stored.cells}
		if len(belowHeader) > 0 {
			next, belowHeader = belowHeader[0], belowHeader[1:]
		} else if formatted {
			next.shown = shown.cells
		}
		row.Cells, row.Stored = next.shown, valueAt(next.stored, search.best.index[0])
		if row.Line++; search.best.take(&row) {
			if err := visit(&row); err != nil {
				return err
			}
		}
	}
	return cmp.Or(shown.err, stored.err)
}

// cursor goes through the rows of a sheet, the empty ones too.
type cursor struct {
	rows *excelize.Rows
	// raw leaves the cells' formats out.
	raw   bool
	cells []string
	ended bool
	err   error
}

func (c *cursor) next() bool {
	if !c.rows.Next() {
		c.ended, c.err = true, c.rows.Error()
		return false
	}
	if c.cells, c.err = c.rows.Columns(excelize.Options{RawCellValue: c.raw}); c.err != nil {
		c.err = unreadable(c.err)
	} else if len(c.cells) > maxColumns {
		c.err = fmt.Errorf("a row has over %d cells, which is the limit", maxColumns)
	}
	return c.err == nil
}
