package gate

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/semaphore"
)

const (
	// A body up to this size is always kept in memory.
	smallBody = 64 << 10
	// Larger ones share this much, and go to disk when it is taken. Nobody
	// waits for it, so slow uploads hold up no one.
	memoryBudget = 64 << 20
	// Bodies read back from disk to be parsed share this much, and do wait:
	// parsing never depends on a client.
	parseBudget = 32 << 20
)

var (
	bodyMemory  = semaphore.NewWeighted(memoryBudget)
	parseMemory = semaphore.NewWeighted(parseBudget)
)

// body is a request body that has been read: its start in memory, and any rest in a file.
type body struct {
	started  bool
	head     []byte
	file     *os.File
	size     int64
	reserved int64
	sum      [sha256.Size]byte
	// whole says that nothing is left to read, and broken that some was lost.
	whole  bool
	broken error
}

func (b *body) read(r *http.Request, limit int64) *refusal {
	b.started = true
	if r.ContentLength > limit {
		return tooLarge(limit)
	}
	source := &faultReader{Reader: io.LimitReader(r.Body, limit+1)}
	err := b.fill(source, r.ContentLength)
	b.broken = cmp.Or(source.err, err)
	var capped *http.MaxBytesError
	switch {
	case errors.As(source.err, &capped):
		return tooLarge(capped.Limit)
	case source.err != nil, err == nil && b.size < r.ContentLength:
		return &refusal{code: KeyInvalid, detail: "The body cannot be read to its end. Send the whole request again."}
	case err != nil:
		return &refusal{code: StoreUnavailable, detail: storeDetail, cause: err}
	case b.size > limit:
		return tooLarge(limit)
	}
	b.whole = true
	return nil
}

func (b *body) fill(source io.Reader, declared int64) error {
	room := int64(smallBody)
	if declared >= 0 && declared <= smallBody {
		room = declared
	} else if declared > 0 && bodyMemory.TryAcquire(declared) {
		room, b.reserved = declared, declared
	}
	// One byte more shows whether that is all.
	b.head = make([]byte, room+1)
	n, err := io.ReadFull(source, b.head)
	b.head, b.size = b.head[:n], int64(n)
	if err != nil {
		b.sum = sha256.Sum256(b.head)
		return nil //nolint:nilerr // the end of the body, or a fault that the source has noted
	}

	if b.file, err = os.CreateTemp("", "caddy-idempotency-"); err != nil {
		return err
	}
	// With no name, the file goes when it is closed or the process dies.
	_ = os.Remove(b.file.Name())
	hash := sha256.New()
	hash.Write(b.head)
	rest, err := io.Copy(io.MultiWriter(b.file, hash), source)
	b.size += rest
	hash.Sum(b.sum[:0])
	return err
}

func (b *body) reader() io.Reader {
	if b.file == nil {
		return bytes.NewReader(b.head)
	}
	return io.MultiReader(bytes.NewReader(b.head), io.NewSectionReader(b.file, 0, b.size-int64(len(b.head))))
}

// restored returns the body as it came, given what is left of it.
func (b *body) restored(rest io.ReadCloser) io.ReadCloser {
	switch {
	case b.broken != nil:
		return io.NopCloser(&faultReader{err: b.broken}) // a part must not pass for the whole
	case b.whole:
		return io.NopCloser(b.reader())
	default:
		return io.NopCloser(io.MultiReader(b.reader(), rest))
	}
}

// withBytes lends the whole body to use.
func (b *body) withBytes(use func([]byte)) error {
	if b.file == nil {
		use(b.head)
		return nil
	}
	weight := min(b.size, parseBudget)
	if err := parseMemory.Acquire(context.Background(), weight); err != nil {
		return err
	}
	defer parseMemory.Release(weight)
	whole := make([]byte, b.size)
	if _, err := io.ReadFull(b.reader(), whole); err != nil {
		return err
	}
	use(whole)
	return nil
}

func (b *body) close() {
	if b.reserved > 0 {
		bodyMemory.Release(b.reserved)
	}
	if b.file != nil {
		_ = b.file.Close()
		if runtime.GOOS == "windows" {
			_ = os.Remove(b.file.Name()) // it could not be removed while open
		}
	}
}

func tooLarge(limit int64) *refusal {
	return &refusal{code: RequestTooLarge, detail: fmt.Sprintf("The body is over the limit of %s. Send a smaller one.", humanize.IBytes(uint64(limit)))}
}

// faultReader tells the client's faults from the disk's.
type faultReader struct {
	io.Reader
	err error
}

func (f *faultReader) Read(p []byte) (int, error) {
	if f.err != nil {
		return 0, f.err
	}
	n, err := f.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		f.err = err
	}
	return n, err
}
