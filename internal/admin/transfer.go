package admin

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/caddyidempotency/caddy-idempotency/internal/archive"
)

// A long call ends if its client is silent for this long.
const streamIdle = time.Minute

func exportAll(s Service, w http.ResponseWriter, r *http.Request, params url.Values) error {
	skip, err := oneOf("skip_damaged", params.Get("skip_damaged"), []string{"true", "false"})
	if err = cmp.Or(checkNames(params, "skip_damaged"), err); err != nil {
		return err
	}
	export := archive.Export
	if skip == "true" {
		export = archive.Salvage
	}
	w.Header().Set("Content-Type", "application/x-ndjson")
	out := &stream{w: w, control: http.NewResponseController(w)}
	// The endpoint's read deadline would cancel the request after ten seconds.
	_ = out.control.SetReadDeadline(time.Time{})
	err = export(r.Context(), s.Engine, out)
	if err != nil && out.begun {
		s.Engine.Log.Error("export failed", zap.Error(err))
		_ = out.control.Flush()
		panic(http.ErrAbortHandler) // too late for a status: the client must see it cut
	}
	return err
}

func importAll(s Service, w http.ResponseWriter, r *http.Request, _ url.Values) error {
	summary, err := archive.Import(r.Context(), s.Engine, &stream{r: r.Body, control: http.NewResponseController(w)})
	if err != nil {
		err = fmt.Errorf("%w (%d records were imported before this; importing again is safe, "+
			"and their deliveries and look-ups wait until an import ends well)", err, summary.Imported)
	}
	return reply(w, summary, err)
}

// stream swaps the admin endpoint's fixed deadline for one that moves with the data.
type stream struct {
	r       io.Reader
	w       io.Writer
	control *http.ResponseController
	// begun says that the answer has, and ended that the request's body has.
	begun bool
	ended atomic.Bool
}

func (s *stream) Read(p []byte) (int, error) {
	_ = s.control.SetReadDeadline(time.Now().Add(streamIdle))
	n, err := s.r.Read(p)
	if err != nil {
		// Once the body has ended, a read deadline would cancel the request.
		_ = s.control.SetReadDeadline(time.Time{})
		s.ended.Store(true)
	}
	return n, err
}

func (s *stream) Write(p []byte) (int, error) {
	s.begun = true
	_ = s.control.SetWriteDeadline(time.Now().Add(streamIdle))
	return s.w.Write(p)
}
