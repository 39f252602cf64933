package archive

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	json "github.com/go-json-experiment/json/v1"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/caddyidempotency/caddy-idempotency/internal/identity"
	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
)

// MaxLine has room for the largest response that can be stored, in base64.
const MaxLine = 384 << 20

// LineError is a fault in an export, as against one in the store.
type LineError struct {
	Line int
	Err  error
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }
func (e *LineError) Unwrap() error { return e.Err }

type line struct {
	Type   string         `json:"type"`
	CRC32C uint32         `json:"crc32c"`
	Data   jsontext.Value `json:"data"`
}

// reader yields an export's lines, checked, past blank ones.
type reader struct {
	scanner *bufio.Scanner
	number  int
	seen    Totals
	// lost, if set, is told what the export leaves out.
	lost func(store.Loss)
}

func newReader(from io.Reader) *reader {
	scanner := bufio.NewScanner(transform.NewReader(from, unicode.BOMOverride(transform.Nop)))
	scanner.Buffer(make([]byte, 256<<10), MaxLine)
	return &reader{scanner: scanner}
}

func (r *reader) header() (header Header, err error) {
	l, err := r.next()
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return header, err
	case l.Type != headerLine || json.Unmarshal(l.Data, &header) != nil:
		return header, r.fault(errors.New("an export begins with a header line, and this has none"))
	case header.Format != Format:
		return header, r.fault(fmt.Errorf("the export is in format %d, and this build reads format %d: run a newer build", header.Format, Format))
	default:
		return header, nil
	}
}

// each visits the record and audit lines after the header, and checks the end line.
func (r *reader) each(visit func(line) error) error {
	for {
		l, err := r.next()
		switch {
		case errors.Is(err, io.EOF):
			return r.fault(errors.New("the export is cut short after this line: it has no end line"))
		case err != nil:
			return err
		case l.Type == recordLine:
			r.seen.Records++
		case l.Type == auditLine:
			r.seen.Audit++
		case l.Type == damagedLine:
			if err := r.damaged(l); err != nil {
				return err
			}
			continue
		case l.Type == failedLine:
			var failed failure
			return r.fault(cmp.Or(json.Unmarshal(l.Data, &failed), fmt.Errorf("the export failed here: %.1000s", failed.Error)))
		case l.Type == endLine:
			return r.end(l)
		default:
			return r.fault(fmt.Errorf("a line of type %.20q does not belong here", l.Type))
		}
		if err := visit(l); err != nil {
			return err
		}
	}
}

func (r *reader) damaged(l line) error {
	var loss store.Loss
	if err := json.Unmarshal(l.Data, &loss); err != nil {
		return r.fault(err)
	}
	if r.seen.Damaged++; r.lost != nil {
		r.lost(loss)
	}
	return nil
}

func (r *reader) end(l line) error {
	var want Totals
	if err := json.Unmarshal(l.Data, &want); err != nil {
		return r.fault(err)
	}
	if want.Damaged != r.seen.Damaged {
		return r.fault(fmt.Errorf("lines are missing or doubled: the export should have %d damaged lines, and has %d", want.Damaged, r.seen.Damaged))
	}
	if want != r.seen {
		return r.fault(fmt.Errorf("lines are missing or doubled: the export should have %d records and %d audit entries, and has %d and %d",
			want.Records, want.Audit, r.seen.Records, r.seen.Audit))
	}
	if _, err := r.next(); !errors.Is(err, io.EOF) {
		return r.fault(errors.New("there is more after the end line: import one export at a time"))
	}
	return nil
}

// next returns io.EOF after the last line.
func (r *reader) next() (line, error) {
	for r.scanner.Scan() {
		r.number++
		text := bytes.TrimSpace(r.scanner.Bytes())
		if len(text) == 0 {
			continue
		}
		var l line
		if err := json.Unmarshal(text, &l); err != nil || l.Type == "" {
			if err := r.scanner.Err(); err != nil {
				return l, r.broken(err) // a failed read yields the part of a line before it
			}
			return l, r.fault(errors.New("it is cut short or damaged, or not from an export"))
		}
		if !l.sound() && (l.Data.Compact() != nil || !l.sound()) {
			return l, r.fault(errors.New("it is damaged: its checksum does not match"))
		}
		return l, nil
	}
	if err := r.scanner.Err(); err != nil {
		r.number++
		return line{}, r.broken(err)
	}
	return line{}, io.EOF
}

func (l *line) sound() bool { return crc32.Checksum(l.Data, castagnoli) == l.CRC32C }

func (r *reader) fault(err error) error { return &LineError{max(r.number, 1), err} }

func (r *reader) broken(err error) error {
	return r.fault(fmt.Errorf("the stream is cut short or unreadable: %w", err))
}

// check refuses what this module could not have written.
func (e *entry) check() error {
	err := identity.CheckName(e.Namespace)
	for _, label := range e.Labels {
		err = errors.Join(err, identity.CheckName(label.Name), identity.CheckText(label.Value))
	}
	switch {
	case err != nil:
		return err
	case record.KeyHash(e.ID[:]) != record.HashKey(e.Key):
		return errors.New("the id does not belong to the key")
	case !slices.Contains(record.States, e.State), e.Cause != "" && !slices.Contains(record.Causes, e.Cause):
		return errors.New("the state or its cause is not one that this build knows")
	case e.CreatedAt.IsZero(), e.State.Settled() && e.SettledAt.IsZero(), e.State == record.Pending && !e.Running():
		return errors.New("a time is missing")
	case e.HasResponse != (len(e.Response) > 0):
		return errors.New("the response is missing")
	default:
		return nil
	}
}
