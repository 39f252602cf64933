package cli

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/caddyidempotency/caddy-idempotency/internal/archive"
)

func importCommand(o *options) *cobra.Command {
	return &cobra.Command{
		Use:   "import [<file>|-]",
		Short: "Adds an export's records to the store",
		Long: "Adds the records and audit entries of an export, from a file or standard input, to a running proxy's store.\n" +
			"It overwrites nothing, and records that were pending become unknown. After a failure, importing again is safe.",
		Example: "  caddy idempotency import backup.ndjson\n" +
			"  gunzip -c backup.ndjson.gz | caddy idempotency import -",
		Args: takes(0, "one file"),
		RunE: o.run(func(s *session, cmd *cobra.Command, args []string) error {
			if len(args) == 0 && term.IsTerminal(int(os.Stdin.Fd())) {
				return errors.New("give the file to import, or pipe it in")
			}
			path := append(args, "-")[0]
			file, err := openInput(cmd, path)
			if err != nil {
				return err
			}
			defer func() { _ = file.Close() }()

			bar := s.progress("Importing", sizeOf(path), progressbar.OptionShowBytes(true))
			summary, err := call[archive.Summary](cmd.Context(), s.client, http.MethodPost, "import", io.TeeReader(file, ignoringErrors{bar}))
			_ = bar.Clear()
			if err != nil {
				return err
			}
			if err = s.printSummary(summary); err == nil && summary.Outdated > 0 {
				err = fmt.Errorf("the store keeps an earlier copy of %d of the skipped records, as from an earlier import, and could deliver "+
					"their events again or give old answers: if this is a move to a new store, import into an empty one", summary.Outdated)
			}
			return err
		}),
	}
}

// ignoringErrors keeps a bar that overflows, as for a file that grew, from failing the work.
type ignoringErrors struct{ bar *progressbar.ProgressBar }

func (w ignoringErrors) Write(p []byte) (int, error) {
	_ = w.bar.Add(len(p))
	return len(p), nil
}

func sizeOf(path string) int64 {
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
		return info.Size()
	}
	return -1
}

func (o output) printSummary(summary archive.Summary) error {
	if summary.Undecryptable > 0 {
		o.note(fmt.Sprintf("No configured encryption_key opens %d records. Their keys stay spent, "+
			"and their retries get 503 until you add the key that sealed them.", summary.Undecryptable))
	}
	if o.json {
		return printJSON(o, summary, "\n")
	}
	o.line(fmt.Sprintf("Imported %d records and %d audit entries; skipped %d records that were there already or have expired.",
		summary.Imported, summary.Audit, summary.Skipped))
	for _, id := range summary.SkippedIDs {
		o.line("skipped " + id.String())
	}
	if more := summary.Skipped - int64(len(summary.SkippedIDs)); more > 0 {
		o.line(fmt.Sprintf("and %d more", more))
	}
	return nil
}
