package archive

import "io"

// Check reads an export to its end, and fails unless it is whole and undamaged.
// After each record it calls progress, with the number that the header expects.
func Check(from io.Reader, progress func(done, expected int64)) (Totals, error) {
	r := newReader(from)
	header, err := r.header()
	if err != nil {
		return Totals{}, err
	}
	err = r.each(func(l line) error {
		if l.Type == recordLine {
			progress(r.seen.Records, header.Records)
		}
		return nil
	})
	return r.seen, err
}
