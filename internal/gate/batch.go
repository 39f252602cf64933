package gate

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/caddyidempotency/caddy-idempotency/internal/fields"
)

const (
	// SendGrid fills a batch up to 768 KB, which is some 3,000 of its smallest events.
	maxBatchElements = 4000
	// Each element is stored in its own copy of the envelope. Without this limit
	// on the copies, storage could grow with the square of a batch's size.
	maxEnvelopeCopies = 32 << 20
)

// batch is a request whose body holds an array of events.
type batch struct {
	request *exchange
	array   *fields.Array
}

// element is one event of a batch.
type element struct {
	documents
	text []byte
}

// batch reads the body, and splits it at the array that Each names.
func (x *exchange) batch() (*batch, *refusal) {
	if refused := x.load(); refused != nil {
		return nil, refused
	}
	var array *fields.Array
	var err error
	if refused := x.contentRefusal(x.withContent(func(body []byte) {
		array, err = fields.SplitArray(bytes.Clone(body), *x.Each, maxBatchElements)
	})); refused != nil {
		return nil, refused
	}
	switch {
	case errors.Is(err, fields.ErrTooManyElements):
		return nil, &refusal{code: RequestTooLarge, detail: fmt.Sprintf(
			"The array %s has more than %d elements. Send them in smaller batches.", x.Each, maxBatchElements)}
	case err != nil:
		return nil, invalidKey("the field "+x.Each.String(), err)
	case int64(len(array.Elements)-1)*int64(len(array.Before)+len(array.After)) > maxEnvelopeCopies:
		return nil, &refusal{code: RequestTooLarge, detail: fmt.Sprintf(
			"What surrounds the array %s is over %s once it is copied for each element. Send smaller batches.", x.Each, humanize.IBytes(maxEnvelopeCopies))}
	}
	return &batch{request: x, array: array}, nil
}

func (b *batch) len() int { return len(b.array.Elements) }

// item returns an exchange in which {item.*} and the fingerprint are those of one
// element. It shares the request's body and report.
func (b *batch) item(i int) *exchange {
	x, text := *b.request, b.array.Elements[i]
	x.element = &element{documents: x.readJSON(fields.Item, text), text: text}
	return &x
}

// envelope returns the decoded body as it would be with only this element in its array.
func (b *batch) envelope(i int) []byte {
	return slices.Concat(b.array.Before, b.array.Elements[i], b.array.After)
}

var noRules = fields.NewPlan(nil, &fields.Canonical{})

// sum stands in for the sum of a body's bytes. It does not depend on how the element
// is written, nor on `ignore` and `only`, so a change of those leaves it the same.
func (e *element) sum() [sha256.Size]byte {
	if sum, ok := noRules.ReadJSON(fields.Item, e.text).CanonicalBody(); ok {
		return sum
	}
	return sha256.Sum256(e.text)
}
