package archive

import (
	"bufio"
	"bytes"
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
}

func newReader(from io.Reader) *reader {
	scanner := bufio.NewScanner(transform.NewReader(from, unicode.BOMOverride(transform.Nop)))
	scanner.Buffer(make([]byte, 256<<10), MaxLine)
	return &reader{scanner: scanner}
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
			return l, r.fault(errors.New("it is cut short or damaged, or not from an export"))
		}
		if !l.sound() && (l.Data.Compact() != nil || !l.sound()) {
			return l, r.fault(errors.New("it is damaged: its checksum does not match"))
		}
		return l, nil
	}
	if err := r.scanner.Err(); err != nil {
		r.number++
		return line{}, r.fault(fmt.Errorf("the stream is cut short or unreadable: %w", err))
	}
	return line{}, io.EOF
}

func (l *line) sound() bool { return crc32.Checksum(l.Data, castagnoli) == l.CRC32C }

func (r *reader) fault(err error) error { return &LineError{max(r.number, 1), err} }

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
