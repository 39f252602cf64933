// Package sheet reads tables as people and their programs save them, in CSV or
// xlsx, and writes cells that a spreadsheet leaves as they are.
package sheet

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
)

// The limits of a file.
const (
	MaxBytes = 1 << 30
	// maxTitleLines is how far down the header may be.
	maxTitleLines = 100
	maxColumns    = 1000
	maxRowBytes   = 1 << 20
)

// Row is a row that is not empty, and not a header or a title. It is valid only during the call that gets it.
type Row struct {
	// Sheet is the name of a workbook's sheet, or "" in CSV.
	Sheet string
	Line  int
	// Values has the cells of the wanted columns, trimmed, and Cells has all of them.
	Values, Cells []string
	// Stored is the first of Values without its format, in a workbook whose cells are read as they are shown.
	Stored string
	// Stray says that the row is of a sheet with no such header. It has no Values.
	Stray bool
	// Overflows says that the row has more cells than the header, so its cells may be in the wrong columns.
	Overflows bool
	// Short says that a row of CSV has fewer cells than the header names. It may lack others than its last.
	Short bool
	// Unended says that the file stops in this row's last cell, with no line end or closing quote.
	Unended bool

	index []int
}

// Cut reports whether the file stops in one of Values, which may then be only the start of a value.
func (r *Row) Cut(value int) bool { return r.Unended && r.index[value] == len(r.Cells)-1 }

// Place returns where one of Values is among Cells.
func (r *Row) Place(value int) int { return r.index[value] }

// Read calls visit for each row of the table whose header names the columns, which must not be none.
// It reads every sheet of a workbook, and returns the names of those that have no such header, whose rows come last.
func Read(input io.Reader, columns []string, visit func(*Row) error) (skipped []string, err error) {
	buffered := bufio.NewReader(&limited{input, MaxBytes})
	switch start, _ := buffered.Peek(4); {
	case bytes.Equal(start, []byte("PK\x03\x04")):
		return readWorkbook(buffered, columns, visit)
	case bytes.Equal(start, []byte("\xd0\xcf\x11\xe0")):
		return nil, errors.New("the file is an old .xls workbook, or has a password: save it as xlsx or CSV, with no password")
	default:
		return nil, readCSV(buffered, columns, visit)
	}
}

// limited fails at its limit, where [io.LimitReader] would pass the start of a file for all of it.
type limited struct {
	input io.Reader
	left  int64
}

func (l *limited) Read(p []byte) (int, error) {
	n, err := l.input.Read(p)
	if l.left -= int64(n); l.left < 0 {
		return 0, fmt.Errorf("the file is over the limit of %d GiB: split it", MaxBytes>>30)
	}
	return n, err
}
