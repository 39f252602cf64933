package gate

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/caddyidempotency/caddy-idempotency/internal/response"
)

// capture holds the backend's answer back until it is recorded. Unlike Caddy's
// recorder it has its own headers and a size limit, and cannot be hijacked.
type capture struct {
	answer response.Response
	// live is the map that handlers write to. Trailers arrive in it after the body.
	live  http.Header
	limit int64
	// overflow is called once if the body passes the limit, and returns where
	// to send all that follows.
	overflow func() (http.ResponseWriter, error)
	stream   http.ResponseWriter
}

func (c *capture) Header() http.Header { return c.live }

func (c *capture) WriteHeader(status int) {
	if c.answer.Status != 0 || status < http.StatusOK {
		return
	}
	c.answer.Status, c.answer.Header = status, c.live.Clone()
	if types := c.answer.Header["Content-Type"]; len(types) > 1 {
		c.answer.Header["Content-Type"] = types[len(types)-1:] // the backend's, after an outer handler's
	}
	if declared := c.declaredLength(); declared > 0 && declared <= c.limit {
		c.answer.Body = make([]byte, 0, declared)
	}
}

func (c *capture) Write(p []byte) (n int, err error) {
	c.WriteHeader(http.StatusOK)
	if c.stream == nil && int64(len(c.answer.Body)+len(p)) > c.limit {
		if c.stream, err = c.overflow(); err != nil {
			return 0, err
		}
	}
	if c.stream != nil {
		return c.stream.Write(p)
	}
	c.answer.Body = append(c.answer.Body, p...)
	return len(p), nil
}

// FlushError serves [http.ResponseController].
func (c *capture) FlushError() error {
	if c.stream == nil {
		return nil
	}
	return http.NewResponseController(c.stream).Flush()
}

func (c *capture) declaredLength() int64 {
	values := c.answer.Header["Content-Length"]
	if len(values) == 0 {
		return -1
	}
	length, err := strconv.ParseInt(values[0], 10, 64)
	if err != nil {
		return -1
	}
	return length
}

// trailer returns the fields that came after the body, announced or not.
func (c *capture) trailer() http.Header {
	var trailer http.Header
	add := func(name string, values []string) {
		if trailer == nil {
			trailer = http.Header{}
		}
		trailer[name] = values
	}
	for _, line := range c.answer.Header["Trailer"] {
		for name := range strings.SplitSeq(line, ",") {
			name = http.CanonicalHeaderKey(strings.TrimSpace(name))
			values, early := c.live[name], c.answer.Header[name]
			if len(values) >= len(early) && slices.Equal(values[:len(early)], early) {
				values = values[len(early):]
			}
			if len(values) > 0 {
				add(name, values)
			}
		}
	}
	for name, values := range c.live {
		if name, unannounced := strings.CutPrefix(name, http.TrailerPrefix); unannounced {
			add(http.CanonicalHeaderKey(name), values)
		}
	}
	return trailer
}

var errTooLarge = errors.New("the decoded body is over the limit")

// gunzip decodes a gzipped answer in place, so that any client can read its replay.
func gunzip(answer *response.Response, limit int64) error {
	encodings := answer.Header["Content-Encoding"]
	if len(encodings) != 1 || len(answer.Body) == 0 {
		return nil
	}
	if encoding := strings.ToLower(strings.TrimSpace(encodings[0])); encoding != "gzip" && encoding != "x-gzip" {
		return nil
	}
	reader, err := gzip.NewReader(bytes.NewReader(answer.Body))
	if err != nil {
		return err
	}
	plain, err := io.ReadAll(io.LimitReader(reader, limit+1))
	if err != nil {
		return err
	}
	if int64(len(plain)) > limit {
		return errTooLarge
	}
	answer.Body = plain
	delete(answer.Header, "Content-Encoding")
	return nil
}
