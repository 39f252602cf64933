package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	json "github.com/go-json-experiment/json/v1"
	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/caddyidempotency/caddy-idempotency/internal/admin"
)

const resolveHelp = `Settles or releases a record, or each row of a file that has an outcome.

  confirmed  it ran; the key stays spent
  rejected   it was refused; the key stays spent
  released   it certainly did nothing; the next retry is forwarded

A decision holds only for the version that you looked at, and goes into the audit trail.
A file comes from list --csv. All of it is checked before anything changes, and running it again is safe.`

func resolveCommand(o *options) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resolve (<id> --outcome <outcome> --version <n> | --from <file>) --actor <name> --reason <text>",
		Short: "Settles or releases records",
		Long:  resolveHelp,
		Example: `  caddy idempotency resolve "$id" --outcome confirmed --version 7 --actor "$USER" --reason "ledger entry 5512"` + "\n" +
			`  caddy idempotency resolve --from unknown.csv --actor "$USER" --reason "statement of 3 March" --dry-run`,
		Args: takes(0, "one record's id, or --from <file>"),
	}
	var decision admin.Resolution
	var work bulk
	flags := cmd.Flags()
	outcome := flags.String("outcome", "", "confirmed, rejected or released")
	version := flags.String("version", "", "the record's version, from list or show")
	flags.BoolVar(&decision.Force, "force", false, "release a confirmed record, so that a retry runs it again")
	response := flags.String("response", "", `what retries get: JSON such as {"status":201,"headers":{},"body":"…"}, or a file that holds it`)
	from := flags.String("from", "", "a file from list --csv with outcomes filled in, or - for standard input")
	flags.BoolVar(&work.dryRun, "dry-run", false, "with --from: check the file, and change nothing")
	flags.BoolVar(&work.skipStale, "skip-stale", false, "with --from: settle the other rows even if some records have changed")
	signatureFlags(cmd, &decision.Actor, &decision.Reason)

	cmd.RunE = o.run(func(s *session, cmd *cobra.Command, args []string) error {
		signature := admin.CheckSignature(decision.Actor, decision.Reason)
		if (len(args) == 1) == (*from != "") {
			return errors.New("give one record's id, or --from <file>: see --help")
		}
		if *from != "" {
			if err := cmp.Or(onlyWith(cmd, "an id", "outcome", "version", "force", "response"), signature); err != nil {
				return err
			}
			work.session, work.signed = s, decision
			return work.run(cmd, *from)
		}
		id, err := parseID(args[0])
		if err = cmp.Or(onlyWith(cmd, "--from", "dry-run", "skip-stale"), err, signature); err != nil {
			return err
		}
		if err := complete(cmd, &decision, *outcome, *version, *response); err != nil {
			return err
		}
		resolved, err := s.resolve(cmd.Context(), id, decision)
		return s.printChange(resolved, "is now "+string(resolved.State), err)
	})
	return cmd
}

func onlyWith(cmd *cobra.Command, other string, names ...string) error {
	for _, name := range names {
		if cmd.Flags().Changed(name) {
			return fmt.Errorf("--%s goes only with %s: see --help", name, other)
		}
	}
	return nil
}

// complete reads the flags of a single decision.
func complete(cmd *cobra.Command, decision *admin.Resolution, outcome, version, response string) (err error) {
	if decision.Outcome, err = admin.ParseOutcome(outcome); err != nil {
		return err
	}
	if version == "" {
		return errors.New("--version is required: give the version that list or show printed when you looked at the record")
	}
	if decision.Version, err = parseVersion(version); err != nil || response == "" {
		return err
	}
	if !strings.HasPrefix(strings.TrimSpace(response), "{") {
		if response, err = readText(cmd, response, admin.MaxResolution); err != nil {
			return err
		}
	}
	decoder := json.NewDecoder(strings.NewReader(response))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&decision.Response); err != nil {
		return fmt.Errorf(`--response must be JSON such as {"status":201,"headers":{},"body":"…"}: %w`, err)
	}
	return nil
}

func eraseCommand(o *options) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "erase <id> --actor <name> --reason <text>",
		Short:   "Erases a settled record's response and labels",
		Long:    "Erases a settled record's response and labels. The key stays spent: a retry gets IDEMPOTENCY_RESULT_UNAVAILABLE.",
		Example: `  caddy idempotency erase "$id" --actor "$USER" --reason "erasure request 88"`,
		Args:    takes(1, "one record's id"),
	}
	var actor, reason string
	signatureFlags(cmd, &actor, &reason)
	cmd.RunE = o.run(func(s *session, cmd *cobra.Command, args []string) error {
		id, err := parseID(args[0])
		if err = cmp.Or(err, admin.CheckSignature(actor, reason)); err != nil {
			return err
		}
		target := "records/" + id.String() + "/response?" + url.Values{"actor": {actor}, "reason": {reason}}.Encode()
		erased, err := call[admin.Record](cmd.Context(), s.client, http.MethodDelete, target, nil)
		return s.printChange(erased, "has no response or labels now; its key stays spent", err)
	})
	return cmd
}

func signatureFlags(cmd *cobra.Command, actor, reason *string) {
	cmd.Flags().StringVar(actor, "actor", "", "who decides, for the audit trail (required)")
	cmd.Flags().StringVar(reason, "reason", "", "why, for the audit trail (required)")
}

// printChange prints a call's result, unless it failed.
func (o output) printChange(changed admin.Record, what string, err error) error {
	if err != nil {
		return err
	}
	if o.json {
		return printJSON(o, changed, "\n")
	}
	o.line(fmt.Sprintf("%s (key %s) %s.", changed.ID, changed.Key, what))
	return nil
}

// openInput opens a file, or standard input for "-".
func openInput(cmd *cobra.Command, path string) (io.ReadCloser, error) {
	if path == "-" {
		return io.NopCloser(cmd.InOrStdin()), nil
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, errors.New(path + " is a directory: give a file")
	}
	return os.Open(path)
}

// readText reads UTF-8, or UTF-16 with a byte order mark.
func readText(cmd *cobra.Command, path string, limit int) (string, error) {
	file, err := openInput(cmd, path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), int64(limit)+1))
	if len(text) > limit {
		return "", fmt.Errorf("%s is over the limit of %d MiB", path, limit>>20)
	}
	return string(text), err
}
