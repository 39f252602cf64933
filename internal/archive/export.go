package archive

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/seal"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
)

// Export writes one snapshot of a store. After an error the output has no end
// line, so no import takes it for whole.
func Export(ctx context.Context, from store.Store, keys seal.Keyring, to io.Writer) error {
	sink := &exporter{out: bufio.NewWriterSize(to, 256<<10), keys: keys}
	sink.encoder = json.NewEncoder(&sink.data)
	if err := from.Snapshot(ctx, sink); err != nil {
		return err
	}
	if err := writeLine(sink, endLine, &sink.totals); err != nil {
		return err
	}
	return sink.out.Flush()
}

type exporter struct {
	out     *bufio.Writer
	keys    seal.Keyring
	totals  Totals
	data    bytes.Buffer
	encoder *json.Encoder
}

func (e *exporter) Begin(revision uint64, records int64) error {
	return writeLine(e, headerLine, &Header{Format, time.Now().UTC().Truncate(time.Second), revision, records})
}

func (e *exporter) Record(r record.Record, response []byte) error {
	e.totals.Records++
	line := entry{r, response}
	line.reseal(e.keys)
	return writeLine(e, recordLine, &line)
}

func (e *exporter) Audit(audit record.Audit) error {
	e.totals.Audit++
	return writeLine(e, auditLine, &audit)
}

func writeLine[T Header | entry | record.Audit | Totals](e *exporter, kind string, value *T) error {
	e.data.Reset()
	if err := e.encoder.Encode(value); err != nil {
		return err
	}
	data := bytes.TrimSpace(e.data.Bytes())
	_, err := fmt.Fprintf(e.out, `{"type":"%s","crc32c":%d,"data":%s}`+"\n", kind, crc32.Checksum(data, castagnoli), data)
	return err
}
