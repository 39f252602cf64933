package sheet

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// noSeparator reads each line as one cell, which keeps 1,23457E+11 whole in a file of one column.
const noSeparator = '\x1f'

var separators = []rune{',', ';', '\t', '|', noSeparator}

func readCSV(input io.Reader, columns []string, visit func(*Row) error) error {
	text := bufio.NewReaderSize(&lineEnds{input: transform.NewReader(input, unicode.BOMOverride(transform.Nop))}, maxRowBytes)
	start, err := text.Peek(maxRowBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	search := headerSearch{columns: columns}
	var separator rune
	var above, titleBytes int
	for line, rest := 0, start; line <= maxTitleLines && len(rest) > 0; line++ {
		for _, candidate := range separators {
			cells, err := newReader(bytes.NewReader(rest), candidate).Read()
			if err == nil && rest[0] != '\n' && (len(cells) > 1 || candidate == noSeparator) && search.consider(cells) {
				separator, above, titleBytes = candidate, line, len(start)-len(rest)
			}
		}
		_, rest, _ = bytes.Cut(rest, []byte("\n"))
	}
	if err := search.problem(); err != nil {
		return err
	}
	_, _ = text.Discard(titleBytes)
	return readRows(&recorder{input: text}, separator, above, search.best, visit)
}

// readRows reads from the header on, which has the given number of lines above it.
func readRows(text *recorder, separator rune, above int, h *header, visit func(*Row) error) error {
	reader := newReader(text, separator)
	reader.ReuseRecord = true
	var row Row
	sawFullRow := false
	for isHeader := true; ; isHeader = false {
		cells, err := reader.Read()
		raw := text.takeUpTo(reader.InputOffset())
		if broken, ok := errors.AsType[*csv.ParseError](err); ok {
			// A quote inside a cell, as in 5" disk, is plain text. One that is never closed would swallow rows.
			if row.Line = above + broken.StartLine; !errors.Is(err, csv.ErrBareQuote) {
				return fmt.Errorf("line %d: a quote is not closed where its cell ends: save the file as CSV again", row.Line)
			}
			lenient := newReader(bytes.NewReader(raw), separator)
			lenient.LazyQuotes = true
			cells, err = lenient.Read()
		} else if err == nil {
			line, _ := reader.FieldPos(0)
			row.Line = above + line
		}
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("after line %d: %w", row.Line, err)
		case len(cells) > maxColumns:
			return fmt.Errorf("line %d has over %d cells, which is the limit", row.Line, maxColumns)
		}
		row.Cells, row.Short = cells, len(cells) < h.named
		row.Unended = !bytes.HasSuffix(raw, []byte("\n")) && !bytes.HasSuffix(raw, []byte(`"`))
		if isHeader || !h.take(&row) {
			sawFullRow = sawFullRow && Filled(cells) == 0 // a header begins another table
			continue
		}
		// An empty cell too many means nothing only where all rows end in a separator. A line such as the balance need not.
		row.Overflows = row.Overflows || sawFullRow && len(cells) > h.width
		sawFullRow = sawFullRow || len(cells) == h.width && hasDigits(row.Values[:1])
		if err := visit(&row); err != nil {
			return err
		}
	}
}

func newReader(text io.Reader, separator rune) *csv.Reader {
	reader := csv.NewReader(text)
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = separator, -1, separator != '\t'
	return reader
}

// recorder keeps the text of the row that is being read, and bounds its size.
type recorder struct {
	input io.Reader
	kept  []byte
	// offset is the place of kept in the input.
	offset int64
}

func (r *recorder) Read(p []byte) (int, error) {
	if len(r.kept) > maxRowBytes {
		return 0, fmt.Errorf("a row is over the limit of %d MiB: look for a quote that is never closed", maxRowBytes>>20)
	}
	n, err := r.input.Read(p)
	r.kept = append(r.kept, p[:n]...)
	return n, err
}

func (r *recorder) takeUpTo(offset int64) []byte {
	taken := r.kept[:offset-r.offset]
	r.kept, r.offset = r.kept[len(taken):], offset
	return taken
}

// lineEnds turns CRLF and CR into LF.
type lineEnds struct {
	input   io.Reader
	afterCR bool
}

func (l *lineEnds) Read(p []byte) (int, error) {
	n, err := l.input.Read(p)
	out := p[:0]
	for _, c := range p[:n] {
		if c == '\r' {
			out = append(out, '\n')
		} else if c != '\n' || !l.afterCR {
			out = append(out, c)
		}
		l.afterCR = c == '\r'
	}
	return len(out), err
}
